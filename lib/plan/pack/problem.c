// SPDX-License-Identifier: MIT
#include "plan/pack/problem.h"

struct vramp_gap stretch_of(const struct vramp_buffer *buffer, uint32_t index)
{
	uint32_t gap = index / 2;

	if (index % 2)
		return buffer->gaps[gap];
	return (struct vramp_gap){
		.lower = gap ? buffer->gaps[gap - 1].upper : buffer->lower,
		.upper = gap < buffer->gap_count ? buffer->gaps[gap].lower : buffer->upper,
		.to = buffer->bytes,
	};
}

bool takes_room(const struct vramp_buffer *buffer)
{
	for (uint32_t i = 0; i <= 2 * buffer->gap_count; i++) {
		if (!is_empty(stretch_of(buffer, i)))
			return true;
	}
	return false;
}

static void add_item(struct problem *problem, const struct vramp_buffer *buffer, uint32_t index,
		     struct keyed *edges)
{
	struct item *item = &problem->items[problem->count++];

	*item = (struct item){
		.size = buffer->bytes,
		.alignment = buffer->alignment,
		.fixed = buffer->flags & VRAMP_BUFFER_FIXED ? (uint64_t)buffer->offset : NOT_FIXED,
		.lower = order_time(buffer->lower),
		.upper = order_time(buffer->upper),
		.pieces = &problem->pieces[problem->piece_count],
		.buffer = index,
	};
	for (uint32_t i = 0; i <= 2 * buffer->gap_count; i++) {
		struct vramp_gap stretch = stretch_of(buffer, i);
		size_t piece = problem->piece_count;

		if (is_empty(stretch))
			continue;
		problem->pieces[piece] = (struct piece){ .from = stretch.from, .to = stretch.to };
		edges[2 * piece] = (struct keyed){ order_time(stretch.lower), EDGE_START, piece };
		edges[2 * piece + 1] = (struct keyed){ order_time(stretch.upper), EDGE_END, piece };
		problem->piece_count++;
		item->piece_count++;
		problem->has_overhangs |= stretch.from > 0;
	}
	problem->has_fixed |= item->fixed != NOT_FIXED;
	problem->has_gaps |= has_gaps(item);
}

/* A section closes at each end that follows a start. */
static void cut_sections(struct problem *problem, struct keyed *edges)
{
	size_t count = 2 * (size_t)problem->piece_count;
	uint64_t live = 0;

	order_sort(edges, count);
	for (size_t i = 0; i < count; i++) {
		struct piece *piece = &problem->pieces[edges[i].index];

		if (edges[i].minor == EDGE_START) {
			piece->first = problem->sections;
			live += piece->to - piece->from;
			continue;
		}
		if (edges[i - 1].minor == EDGE_START) {
			if (live > problem->bound) {
				problem->bound = live;
				problem->fullest = problem->sections;
			}
			problem->load[problem->sections++] = live;
		}
		piece->end = problem->sections;
		live -= piece->to - piece->from;
	}
}

int problem_init(struct problem *problem, struct arrays *arrays, const struct vramp_buffer *buffers,
		 const uint32_t *members, uint32_t count)
{
	SCOPED_ARRAYS(scratch);
	size_t pieces = count;
	struct keyed *edges;

	for (uint32_t i = 0; i < count; i++)
		pieces += 2 * (size_t)buffers[members[i]].gap_count;
	*problem = (struct problem){
		.buffers = buffers,
		.items = arrays_add(arrays, count, sizeof(*problem->items)),
		.pieces = arrays_add(arrays, pieces, sizeof(*problem->pieces)),
		.load = arrays_add(arrays, pieces, sizeof(*problem->load)),
	};
	edges = arrays_add(&scratch, 2 * pieces, sizeof(*edges));
	if (arrays->error || scratch.error)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++)
		add_item(problem, &buffers[members[i]], members[i], edges);
	cut_sections(problem, edges);

	for (struct item *item = problem->items; item < problem->items + count; item++) {
		item->first = item->pieces[0].first;
		item->end = item->pieces[item->piece_count - 1].end;
		problem->bound = max_u64(problem->bound,
					 item->size + (item->fixed == NOT_FIXED ? 0 : item->fixed));
	}
	return 0;
}

uint64_t problem_height(const struct problem *problem, const uint64_t *offsets)
{
	uint64_t height = 0;

	for (uint32_t i = 0; i < problem->count; i++)
		height = max_u64(height, offsets[i] + problem->items[i].size);
	return height;
}

uint64_t clearance(const struct item *below, const struct item *above)
{
	const struct piece *a = below->pieces, *b = above->pieces;
	uint64_t most = 0;

	while (a < below->pieces + below->piece_count && b < above->pieces + above->piece_count) {
		if (a->first < b->end && b->first < a->end && a->to > b->from)
			most = max_u64(most, a->to - b->from);
		if (a->end < b->end)
			a++;
		else
			b++;
	}
	return most;
}
