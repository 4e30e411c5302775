// SPDX-License-Identifier: MIT
/* What the same lifetimes would need if the planner chose their addresses. */
#include "base/numbers.h"
#include "tools/peak/analysis.h"

#define MOST_ALIGNMENT 512 /* PyTorch's, and the largest of the allocators read here */
#define MOST_QUICK_BUFFERS 250000
#define QUICK_WORK 300000000

struct problem {
	LIST(struct vramp_buffer) buffers;
	struct vramp_gap *gaps;
	uint64_t alignment;
	uint64_t lasting_bytes; /* live throughout, so simply stacked */
};

static bool is_whole_run(const struct dump *dump, const struct vramp_heap_buffer *buffer)
{
	struct vramp_allocation allocation = { .size = sizeof(allocation) };

	vramp_heap_allocation(dump->heap, buffer->allocation, &allocation);
	return allocation.flags & VRAMP_ALLOCATION_WHOLE_RUN;
}

static bool lasts(const struct analysis *analysis, const struct span *span)
{
	return !span->from && span->to > analysis->heap.events;
}

/* The planner must keep the alignment that the file's own offsets have. */
static uint64_t alignment_of(const struct analysis *analysis)
{
	uint64_t bits = 0;

	for (size_t i = 0; i < analysis->spans.count; i++)
		bits |= dump_buffer(&analysis->dump, analysis->spans.at[i].group).offset;
	return bits ? min_u64(bits & -bits, MOST_ALIGNMENT) : 1;
}

static int compare_spans(const void *a, const void *b)
{
	const struct span *x = a, *y = b;

	return compare_u64(x->group, y->group) ?: compare_u64(x->from, y->from);
}

/* A group's spans must lie at one offset, so they are one buffer with gaps. */
static void pose(struct problem *problem, const struct analysis *analysis)
{
	size_t count = analysis->spans.count;
	struct span *spans = must(calloc(count + 1, sizeof(*spans)));
	struct vramp_buffer *last = NULL;
	struct vramp_gap *gap = problem->gaps = must(calloc(count + 1, sizeof(*gap)));

	for (size_t i = 0; i < count; i++)
		spans[i] = analysis->spans.at[i];
	qsort(spans, count, sizeof(*spans), compare_spans);
	for (size_t i = 0; i < count; i++) {
		struct vramp_heap_buffer first = dump_buffer(&analysis->dump, spans[i].group);

		if (lasts(analysis, &spans[i])) {
			problem->lasting_bytes +=
				is_whole_run(&analysis->dump, &first)
					? first.bytes
					: align_up(first.bytes, problem->alignment);
		} else if (last && spans[i].group == spans[i - 1].group) {
			*gap++ = (struct vramp_gap){ .lower = last->upper, .upper = spans[i].from };
			last->gap_count++;
			last->upper = spans[i].to;
		} else {
			last = list_add(problem->buffers);
			*last = (struct vramp_buffer){
				.lower = spans[i].from,
				.upper = spans[i].to,
				.bytes = (int64_t)first.bytes,
				.alignment = (int64_t)problem->alignment,
				.gaps = gap,
			};
		}
	}
	free(spans);
}

/* The file's own layout is a packing of these lifetimes too. This is its height, if known. */
static uint64_t own_height(const struct analysis *analysis)
{
	uint64_t low = UINT64_MAX, high = 0;

	if (!analysis->dump.format->addresses)
		return analysis->dump.partial ? UINT64_MAX : analysis->info.allocated_bytes;
	for (size_t i = 0; i < analysis->spans.count; i++) {
		struct vramp_heap_buffer buffer =
			dump_buffer(&analysis->dump, analysis->spans.at[i].group);

		low = min_u64(low, buffer.offset);
		high = max_u64(high,
			       buffer.offset + min_u64(buffer.bytes, UINT64_MAX - buffer.offset));
	}
	return high - low;
}

/* A layout below the peak has buffers that overlap, so it is no packing. */
static uint64_t lowest_height(const struct analysis *analysis, uint64_t planned)
{
	uint64_t own = own_height(analysis);

	return own < analysis->info.bytes ? planned : min_u64(planned, own);
}

void repack(struct analysis *analysis)
{
	bool quick = analysis->dump.options->pack == PACK_IF_QUICK;
	struct vramp_pack_options options = {
		.size = sizeof(options),
		.work_limit = quick ? QUICK_WORK : 0,
	};
	struct vramp_packing_info info = { .size = sizeof(info) };
	struct problem problem = { .alignment = alignment_of(analysis) };
	struct vramp_packing *packing = NULL;
	size_t count = 0;

	for (size_t i = 0; i < analysis->spans.count; i++)
		count += !lasts(analysis, &analysis->spans.at[i]);
	if (count > (quick ? MOST_QUICK_BUFFERS : VRAMP_MAX_BUFFERS)) {
		dump_note(&analysis->dump, "The %zu buffers were not packed: %s.", count,
			  count > VRAMP_MAX_BUFFERS ? "the planner takes a million at most"
						    : "that takes a while, and --pack does it");
		return;
	}
	pose(&problem, analysis);
	if (vramp_pack(problem.buffers.at, problem.buffers.count, sizeof(*problem.buffers.at),
		       &options, &packing)) {
		dump_note(&analysis->dump, "The buffers were not packed: %s.",
			  vramp_error_message());
	} else {
		vramp_packing_info(packing, VRAMP_ALL_COLOURS, &info);
		analysis->is_packed = true;
		analysis->packed_bytes =
			lowest_height(analysis, problem.lasting_bytes + info.arena_bytes);
	}
	vramp_packing_close(packing);
	free(problem.buffers.at);
	free(problem.gaps);
}
