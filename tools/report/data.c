// SPDX-License-Identifier: MIT
/* The page's data, in columns. It is bounded, so that a page opens quickly whatever the file. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/json.h"
#include "tools/report/report.h"

#define MOST_SPANS 250000
#define MOST_SAMPLES 250000
#define MOST_LISTED 100000

struct range {
	uint64_t start, end, drawn_at;
};

/* Where the map draws things: allocations end to end, or the addresses in use without the holes. */
struct layout {
	uint64_t *bases; /* of each allocation */
	LIST(struct range) ranges;
	uint64_t height;
};

static int compare_starts(const void *a, const void *b)
{
	return compare_u64(((const struct range *)a)->start, ((const struct range *)b)->start);
}

static int compare_to_range(const void *address, const void *range)
{
	const struct range *within = range;
	uint64_t at = *(const uint64_t *)address;

	return (at > within->end) - (at < within->start);
}

/* Holes smaller than a driver's page stay, since they lie inside an allocator's segments. */
static void lay_addresses(struct layout *layout, const struct analysis *analysis)
{
	size_t count = 0;

	for (size_t i = 0; i < analysis->spans.count; i++) {
		struct vramp_heap_buffer buffer =
			dump_buffer(&analysis->dump, analysis->spans.at[i].group);

		*list_add(layout->ranges) = (struct range){
			.start = buffer.offset,
			.end = buffer.offset + min_u64(buffer.bytes, UINT64_MAX - buffer.offset),
		};
	}
	if (!layout->ranges.count)
		return;
	qsort(layout->ranges.at, layout->ranges.count, sizeof(struct range), compare_starts);
	for (size_t i = 0; i < layout->ranges.count; i++) {
		struct range range = layout->ranges.at[i];
		struct range *last = count ? &layout->ranges.at[count - 1] : NULL;

		if (last && range.start - min_u64(range.start, last->end) < 2 * MIB)
			last->end = max_u64(last->end, range.end);
		else
			layout->ranges.at[count++] = range;
	}
	layout->ranges.count = count;
	for (size_t i = 0; i < count; i++) {
		layout->ranges.at[i].drawn_at = layout->height;
		layout->height += layout->ranges.at[i].end - layout->ranges.at[i].start;
	}
}

/* Those that last the whole run go at the bottom. */
static void lay_allocations(struct layout *layout, const struct analysis *analysis)
{
	uint64_t lasting = 0;

	layout->bases = must(calloc(analysis->heap.allocations + 1, sizeof(*layout->bases)));
	layout->height = analysis->info.whole_run_bytes;
	for (uint32_t i = 0; i < analysis->heap.allocations; i++) {
		struct vramp_allocation allocation = { .size = sizeof(allocation) };
		uint64_t *top;

		vramp_heap_allocation(analysis->dump.heap, i, &allocation);
		top = allocation.flags & VRAMP_ALLOCATION_WHOLE_RUN ? &lasting : &layout->height;
		layout->bases[i] = *top;
		*top += allocation.colour == analysis->dump.colour ? allocation.bytes : 0;
	}
}

static uint64_t drawn_at(const struct layout *layout, const struct vramp_heap_buffer *buffer)
{
	const struct range *range;

	if (layout->bases)
		return layout->bases[buffer->allocation] + buffer->offset;
	if (!layout->ranges.at)
		return 0;
	range = bsearch(&buffer->offset, layout->ranges.at, layout->ranges.count, sizeof(*range),
			compare_to_range);
	return range ? range->drawn_at + buffer->offset - range->start : 0;
}

static double area_of(const struct analysis *analysis, const struct span *span)
{
	return (double)dump_buffer(&analysis->dump, span->group).bytes * (span->to - span->from);
}

static int compare_areas(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x < y) - (x > y);
}

/* The area of the smallest span that is drawn, and how many of just that area are. */
static double least_area(const struct analysis *analysis, size_t *ties)
{
	double *areas, least;

	*ties = 0;
	if (analysis->spans.count <= MOST_SPANS)
		return 0;
	areas = must(calloc(analysis->spans.count, sizeof(*areas)));
	for (size_t i = 0; i < analysis->spans.count; i++)
		areas[i] = area_of(analysis, &analysis->spans.at[i]);
	qsort(areas, analysis->spans.count, sizeof(*areas), compare_areas);
	least = areas[MOST_SPANS - 1];
	for (size_t i = 0; i < MOST_SPANS; i++)
		*ties += areas[i] == least;
	free(areas);
	return least;
}

static void append(json_t *columns, const char *column, json_t *value)
{
	json_array_append_new(json_object_get(columns, column), value);
}

static json_t *spans_json(const struct analysis *analysis, const struct layout *layout)
{
	json_t *columns =
		json_pack("{s[] s[] s[] s[] s[] s[]}", "from", "to", "at", "bytes", "site", "name");
	size_t ties;
	double least = least_area(analysis, &ties);

	for (size_t i = 0; i < analysis->spans.count; i++) {
		const struct span *span = &analysis->spans.at[i];
		struct vramp_heap_buffer buffer = dump_buffer(&analysis->dump, span->buffer);
		struct vramp_heap_buffer first = dump_buffer(&analysis->dump, span->group);
		double area = area_of(analysis, span);

		if (area < least || (area == least && !ties))
			continue;
		ties -= area == least;
		append(columns, "from", json_u64(span->from));
		append(columns, "to", json_u64(span->to));
		append(columns, "at", json_u64(drawn_at(layout, &first)));
		append(columns, "bytes", json_u64(first.bytes));
		append(columns, "site", json_u64(analysis->dump.sites.count ? buffer.tag : 0));
		append(columns, "name", buffer.name ? json_text(buffer.name) : json_integer(0));
	}
	return columns;
}

/* A sample is the highest of its `stride` positions, so that no peak is lost. */
static json_t *timeline_json(const struct analysis *analysis)
{
	size_t positions = (size_t)analysis->heap.events + 1;
	size_t stride = (positions + MOST_SAMPLES - 1) / MOST_SAMPLES;
	json_t *columns = json_pack("{sI s[] s[] s[]}", "stride", (json_int_t)stride, "live",
				    "time", "reserved");

	for (size_t first = 0; first < positions; first += stride) {
		uint64_t highest = 0;

		for (size_t i = first; i < min_u64(first + stride, positions); i++)
			highest = max_u64(highest, analysis->timeline[i]);
		append(columns, "live", json_u64(highest));
		append(columns, "time", json_integer(time_at(analysis, first)));
	}
	for (size_t i = 0; i < analysis->dump.reserved.count; i++) {
		const struct level *level = &analysis->dump.reserved.at[i];

		append(columns, "reserved",
		       json_pack("[oo]", json_u64(level->position), json_u64(level->bytes)));
	}
	return columns;
}

static json_t *sites_json(const struct dump *dump)
{
	json_t *sites = json_array();

	for (size_t i = 0; i < dump->sites.count; i++)
		json_array_append_new(sites, json_text(dump->sites.at[i].name));
	return sites;
}

json_t *page_data(const struct analysis *analysis)
{
	static const char *const clocks[] = {
		[CLOCK_ORDER] = "order", [CLOCK_STEPS] = "steps", [CLOCK_NANOSECONDS] = "ns"
	};
	const struct dump *dump = &analysis->dump;
	const char *slash = strrchr(dump->name, '/');
	json_t *data = summary_json(analysis, MOST_LISTED);
	struct layout layout = { 0 };

	if (dump->format->addresses)
		lay_addresses(&layout, analysis);
	else
		lay_allocations(&layout, analysis);
	json_put(data, "file", json_text(slash ? slash + 1 : dump->name));
	json_put(data, "title",
		 json_sprintf("%s, %s", dump->format->title, dump_space_title(dump).text));
	json_put(data, "site_word", json_string(dump->format->site_word ?: ""));
	json_put(data, "taken_word", json_string(dump->format->taken_word));
	json_put(data, "clock", json_string(clocks[dump->format->clock]));
	json_put(data, "holes_closed", json_boolean(layout.ranges.count > 1));
	json_put(data, "height", json_u64(layout.height));
	json_put(data, "buffer_count", json_u64(analysis->buffer_count));
	json_put(data, "span_count", json_u64(analysis->spans.count));
	json_put(data, "site_names", sites_json(dump));
	json_put(data, "spans", spans_json(analysis, &layout));
	json_put(data, "timeline", timeline_json(analysis));
	json_put(data, "cache", dump->activity ? json_incref(dump->activity) : json_null());
	free(layout.bases);
	free(layout.ranges.at);
	return data;
}
