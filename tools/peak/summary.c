// SPDX-License-Identifier: MIT
/* An analysis for people, and as JSON. */
#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"
#include "tools/json.h"
#include "tools/peak/analysis.h"
#include "tools/table.h"
#include "tools/text.h"

static json_t *sites_json(const struct dump *dump, const struct census *census)
{
	json_t *list = json_array();

	for (size_t i = 0; i < census->site_count; i++) {
		const struct site_total *total = &census->sites[i];
		const struct site *site = &dump->sites.at[total->site];

		json_array_append_new(
			list, json_pack("{so so so so*}", "name", json_text(site->name), "bytes",
					json_u64(total->bytes), "buffers", json_u64(total->buffers),
					"stack", site->stack ? json_text(site->stack) : NULL));
	}
	return list;
}

static json_t *buffers_json(const struct analysis *analysis, size_t most)
{
	const struct dump *dump = &analysis->dump;
	json_t *list = json_array();

	for (size_t i = 0; i < min_u64(analysis->buffer_count, most); i++) {
		struct vramp_heap_buffer buffer = dump_buffer(dump, analysis->buffers[i].buffer);
		json_t *entry = json_object();
		char address[sizeof("0x0123456789abcdef")];

		json_put(entry, "name", json_text(dump_buffer_name(dump, &buffer)));
		json_put(entry, "bytes", json_u64(analysis->buffers[i].bytes));
		if (buffer.name && dump->sites.count)
			json_put(entry, "site", json_text(dump->sites.at[buffer.tag].name));
		snprintf(address, sizeof(address), "0x%" PRIx64, buffer.offset);
		if (dump->format->addresses)
			json_put(entry, "address", json_string(address));
		else
			json_put(entry, "offset", json_u64(buffer.offset));
		json_array_append_new(list, entry);
	}
	return list;
}

static json_t *shortages_json(const struct analysis *analysis)
{
	const struct dump *dump = &analysis->dump;
	json_t *list = json_array();

	for (size_t i = first_shortage(dump); i < dump->shortages.count; i++) {
		const struct shortage *shortage = &dump->shortages.at[i];
		struct census live = census_at(analysis, shortage->position);
		json_t *entry = json_object();

		json_put(entry, "event", json_u64(shortage->position));
		json_put(entry, "site", json_text(dump->sites.at[shortage->site].name));
		json_put(entry, "requested_bytes", json_u64(shortage->requested_bytes));
		json_put(entry, "device_free_bytes", json_u64(shortage->device_free_bytes));
		json_put(entry, "reserved_bytes", json_u64(shortage->reserved_bytes));
		json_put(entry, "live_bytes", json_u64(live.bytes));
		json_put(entry, "sites", sites_json(dump, &live));
		json_array_append_new(list, entry);
		free(live.sites);
	}
	return list;
}

json_t *summary_json(const struct analysis *analysis, size_t most_buffers)
{
	const struct vramp_peak_info *info = &analysis->info;
	const struct dump *dump = &analysis->dump;
	bool packed = analysis->is_packed;
	json_t *report = json_object();

	json_put(report, "format", json_string(dump->format->name));
	json_put(report, dump->format->space_word, dump_space_json(dump));
	json_put(report, "peak_bytes", json_u64(info->bytes));
	json_put(report, "peak_event", json_u64(info->events));
	json_put(report, "events", json_u64(analysis->heap.events));
	json_put(report, "allocated_bytes", json_u64(info->allocated_bytes));
	json_put(report, "fragmentation_bytes", json_u64(info->fragmentation_bytes));
	json_put(report, "packed_bytes", packed ? json_u64(analysis->packed_bytes) : json_null());
	json_put(report, "reclaimable_bytes",
		 packed ? json_u64(reclaimable_bytes(analysis)) : json_null());
	json_put(report, "live_at_start_bytes", json_u64(analysis->at_start.bytes));
	json_put(report, "live_at_start_buffers", json_u64(analysis->at_start.buffers));
	json_put(report, "partial", json_boolean(dump->partial));
	json_put(report, "notes", json_incref(dump->notes));
	json_put(report, "out_of_memory_count", json_u64(dump->shortages.count));
	json_put(report, "out_of_memory", shortages_json(analysis));
	json_put(report, "sites", sites_json(dump, &analysis->at_peak));
	json_put(report, "buffers", buffers_json(analysis, most_buffers));
	return report;
}

static void print_bytes(const char *label, uint64_t bytes, const char *remark)
{
	print_line("%-15s%" PRIu64 " bytes (%s)%s", label, bytes, format_size(bytes).text, remark);
}

static void size_cells(struct libscols_table *table, uint64_t bytes, uint64_t whole)
{
	table_cell(table, "%" PRIu64, bytes);
	table_cell(table, "%s", format_size(bytes).text);
	table_cell(table, "%.1f%%", 100 * (double)bytes / (double)whole);
}

/* The last row holds the rest, so that the rows always sum to the whole. */
static void print_sites(const struct dump *dump, const struct census *census, size_t most)
{
	struct libscols_table *table;
	uint64_t bytes = census->bytes;
	size_t buffers = census->buffers;

	if (!census->site_count)
		return;
	putchar('\n');
	table = table_new(">BYTES", ">SIZE", ">SHARE", ">BUFFERS", "FROM", NULL);
	for (size_t i = 0; i < min_u64(census->site_count, most); i++) {
		const struct site_total *total = &census->sites[i];

		size_cells(table, total->bytes, census->bytes);
		table_cell(table, "%u", total->buffers);
		table_cell(table, "%s", dump->sites.at[total->site].name);
		bytes -= total->bytes;
		buffers -= total->buffers;
	}
	if (bytes) {
		size_cells(table, bytes, census->bytes);
		table_cell(table, "%zu", buffers);
		table_cell(table, "(%zu more)", census->site_count - most);
	}
	table_print(table);
}

static void print_buffers(const struct analysis *analysis, size_t most)
{
	struct libscols_table *table;
	uint64_t bytes = analysis->info.bytes;

	if (!bytes)
		return;
	putchar('\n');
	table = table_new(">BYTES", ">SIZE", ">SHARE", "BUFFER", NULL);
	for (size_t i = 0; i < min_u64(analysis->buffer_count, most); i++) {
		struct vramp_heap_buffer buffer =
			dump_buffer(&analysis->dump, analysis->buffers[i].buffer);

		size_cells(table, analysis->buffers[i].bytes, analysis->info.bytes);
		table_cell(table, "%s", dump_buffer_name(&analysis->dump, &buffer));
		bytes -= analysis->buffers[i].bytes;
	}
	if (bytes) {
		size_cells(table, bytes, analysis->info.bytes);
		table_cell(table, "(%zu more)", analysis->buffer_count - most);
	}
	table_print(table);
}

/* Only the last gets a table: the earlier ones were survived. */
static void print_shortages(const struct analysis *analysis, size_t most)
{
	const struct dump *dump = &analysis->dump;

	for (size_t i = first_shortage(dump); i < dump->shortages.count; i++) {
		const struct shortage *shortage = &dump->shortages.at[i];
		struct census live = census_at(analysis, shortage->position);

		putchar('\n');
		print_line("out of memory (%zu of %zu) after event %u, in %s", i + 1,
			   dump->shortages.count, shortage->position,
			   dump->sites.at[shortage->site].name);
		print_bytes("  requested", shortage->requested_bytes, "");
		print_bytes("  device free", shortage->device_free_bytes, "");
		print_bytes("  reserved", shortage->reserved_bytes, "");
		print_bytes("  live", live.bytes, "");
		if (i + 1 == dump->shortages.count)
			print_sites(dump, &live, most);
		free(live.sites);
	}
}

static void print_moment(const struct analysis *analysis)
{
	int64_t time = time_at(analysis, analysis->info.events);
	enum clock clock = analysis->dump.format->clock;

	printf("%-15s", "reached");
	if (clock == CLOCK_STEPS)
		printf("at step %" PRId64, time);
	else
		printf("after event %u of %u", analysis->info.events, analysis->heap.events);
	if (clock == CLOCK_NANOSECONDS && time > 0)
		printf(", %s in", format_seconds((double)time / 1e9).text);
	printf(", with %zu buffers live\n", analysis->buffer_count);
}

void print_summary(const struct analysis *analysis, size_t most_rows)
{
	const struct dump *dump = &analysis->dump;
	char remark[64];

	print_line("%s: %s, %s%s", dump->name, dump->format->title, dump_space_title(dump).text,
		   dump->partial ? ", partial" : "");
	print_bytes("peak", analysis->info.bytes, "");
	print_moment(analysis);
	print_bytes(dump->format->taken_word, analysis->info.allocated_bytes, "");
	print_bytes("fragmentation", analysis->info.fragmentation_bytes, "");
	snprintf(remark, sizeof(remark), ", which wins back %s",
		 reclaimable_bytes(analysis) ? format_size(reclaimable_bytes(analysis)).text
					     : "nothing");
	if (analysis->is_packed)
		print_bytes("if packed", analysis->packed_bytes, remark);
	for (size_t i = 0; i < json_array_size(dump->notes); i++)
		print_line("%-15s%s", "note", json_string_value(json_array_get(dump->notes, i)));
	print_sites(dump, &analysis->at_peak, most_rows);
	print_buffers(analysis, most_rows);
	print_shortages(analysis, most_rows);
}
