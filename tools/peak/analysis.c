// SPDX-License-Identifier: MIT
#include "tools/peak/analysis.h"

#include <inttypes.h>

#include "base/numbers.h"

static uint32_t colour_of(const struct dump *dump, uint32_t index)
{
	struct vramp_allocation allocation = { .size = sizeof(allocation) };

	vramp_heap_allocation(dump->heap, index, &allocation);
	return allocation.colour;
}

static int check_colour(struct analysis *analysis)
{
	struct dump *dump = &analysis->dump;
	uint32_t other = dump->colour;
	bool found = false;

	for (uint32_t i = 0; i < analysis->heap.allocations; i++) {
		found |= colour_of(dump, i) == dump->colour;
		other = other == dump->colour ? colour_of(dump, i) : other;
	}
	if (!found && other != dump->colour)
		return dump_failure(dump, "nothing has colour %u: try --colour %u", dump->colour,
				    other);
	if (other != dump->colour)
		dump_note(dump, "Colour %u is in use too: see it with --colour %u.", other, other);
	return 0;
}

struct group {
	uint32_t members, span;
};

static void join(struct analysis *analysis, struct group *groups, struct span span)
{
	if (groups[span.group].members++)
		return;
	groups[span.group].span = analysis->spans.count;
	*list_add(analysis->spans) = span;
}

static void list_spans(struct analysis *analysis)
{
	const struct dump *dump = &analysis->dump;
	struct group *groups = must(calloc(analysis->heap.buffers + 1, sizeof(*groups)));
	uint32_t end = analysis->heap.events + 1;

	for (uint32_t i = 0; i < analysis->heap.buffers; i++) {
		struct vramp_heap_buffer buffer = dump_buffer(dump, i);

		if ((buffer.flags & VRAMP_HEAP_LIVE_AT_START) && buffer.bytes &&
		    colour_of(dump, buffer.allocation) == dump->colour)
			join(analysis, groups, (struct span){ 0, end, i, i });
	}
	for (uint32_t i = 0; i < analysis->heap.events; i++) {
		struct vramp_heap_event event = { .size = sizeof(event) };
		struct vramp_heap_buffer first;

		vramp_heap_event(dump->heap, i, &event);
		first = dump_buffer(dump, event.with);
		if (!first.bytes || colour_of(dump, first.allocation) != dump->colour)
			continue;
		if (event.action != VRAMP_HEAP_FREE)
			join(analysis, groups,
			     (struct span){ i + 1, end, event.buffer, event.with });
		else if (!--groups[event.with].members && analysis->spans.at)
			analysis->spans.at[groups[event.with].span].to = i + 1;
	}
	free(groups);
}

static int compare_totals(const void *a, const void *b)
{
	const struct site_total *x = a, *y = b;

	return compare_u64(y->bytes, x->bytes) ?: compare_u64(x->site, y->site);
}

static struct census census_open(const struct dump *dump)
{
	return (struct census){
		.sites = must(calloc(dump->sites.count + 1, sizeof(struct site_total))),
	};
}

static void census_add(struct census *census, const struct dump *dump, uint32_t buffer,
		       uint64_t bytes)
{
	uint32_t site = dump->sites.count ? dump_buffer(dump, buffer).tag : 0;

	census->bytes += bytes;
	census->buffers++;
	census->sites[site].site = site;
	census->sites[site].bytes += bytes;
	census->sites[site].buffers++;
}

static struct census census_sorted(struct census census, const struct dump *dump)
{
	qsort(census.sites, dump->sites.count, sizeof(*census.sites), compare_totals);
	while (census.site_count < dump->sites.count && census.sites[census.site_count].bytes)
		census.site_count++;
	return census;
}

struct census census_at(const struct analysis *analysis, uint32_t position)
{
	const struct dump *dump = &analysis->dump;
	struct census census = census_open(dump);

	for (size_t i = 0; i < analysis->spans.count && analysis->spans.at[i].from <= position;
	     i++) {
		const struct span *span = &analysis->spans.at[i];

		if (position < span->to)
			census_add(&census, dump, span->buffer,
				   dump_buffer(dump, span->group).bytes);
	}
	return census_sorted(census, dump);
}

static struct census census_of_peak(const struct analysis *analysis)
{
	struct census census = census_open(&analysis->dump);

	for (size_t i = 0; i < analysis->buffer_count; i++)
		census_add(&census, &analysis->dump, analysis->buffers[i].buffer,
			   analysis->buffers[i].bytes);
	return census_sorted(census, &analysis->dump);
}

int64_t time_at(const struct analysis *analysis, uint32_t position)
{
	struct vramp_heap_event event = { .size = sizeof(event) };

	if (analysis->heap.events)
		vramp_heap_event(analysis->dump.heap, position ? position - 1 : 0, &event);
	return event.time;
}

int analyse(struct analysis *analysis, const struct dump_options *options, bool with_timeline)
{
	struct vramp_peak_options wanted = { .size = sizeof(wanted) };
	struct dump *dump = &analysis->dump;
	int status;

	*analysis = (struct analysis){
		.heap.size = sizeof(analysis->heap),
		.info.size = sizeof(analysis->info),
	};
	status = dump_read(dump, options);
	if (status)
		return status;
	vramp_heap_info(dump->heap, &analysis->heap);
	if (check_colour(analysis))
		return EXIT_FAILURE;
	if (with_timeline)
		analysis->timeline = must(calloc(analysis->heap.events + 1, sizeof(uint64_t)));
	wanted.colour = dump->colour;
	wanted.timeline = analysis->timeline;
	if (vramp_heap_peak(dump->heap, &wanted, &analysis->peak))
		return heap_failure(dump);
	vramp_peak_info(analysis->peak, &analysis->info);
	analysis->buffers = vramp_peak_buffers(analysis->peak, &analysis->buffer_count);
	list_spans(analysis);
	analysis->at_start = census_at(analysis, 0);
	analysis->at_peak = census_of_peak(analysis);
	if (options->pack != PACK_NEVER)
		repack(analysis);
	return 0;
}

void analysis_close(struct analysis *analysis)
{
	free(analysis->timeline);
	free(analysis->spans.at);
	free(analysis->at_start.sites);
	free(analysis->at_peak.sites);
	vramp_peak_close(analysis->peak);
	dump_close(&analysis->dump);
}
