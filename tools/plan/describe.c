// SPDX-License-Identifier: MIT
/* A graph's plan, value by value and load by load. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tools/json.h"
#include "tools/plan/plan.h"
#include "tools/table.h"

/* Where `aliases` is left out, a graph's lists of sources grow as the square of its length. */
#define MOST_SOURCES 4000000

static const char *const place_names[] = {
	[VRAMP_PLACE_ARENA] = "arena",	     [VRAMP_PLACE_STREAMED] = "streamed",
	[VRAMP_PLACE_RESIDENT] = "resident", [VRAMP_PLACE_UNUSED] = "unused",
	[VRAMP_PLACE_INPUT] = "input",	     [VRAMP_PLACE_OUTPUT] = "output",
	[VRAMP_PLACE_ALIAS] = "alias",
};

/* One of the pass's values, as its own graph and the plan see it. */
struct entry {
	const struct vramp_graph *graph;
	uint32_t index; /* in that graph */
	struct vramp_value_info info;
	struct vramp_placement at;
};

static struct entry entry_of(const struct planned_graph *planned, uint32_t value)
{
	bool backward = value >= planned->info.forward_values;
	struct entry entry = {
		.graph = backward ? planned->file->backward : planned->file->forward,
		.index = value - (backward ? planned->info.forward_values : 0),
		.info.size = sizeof(entry.info),
		.at.size = sizeof(entry.at),
	};

	vramp_graph_value(entry.graph, entry.index, &entry.info);
	vramp_plan_value(planned->plan, value, 0, &entry.at);
	return entry;
}

static struct vramp_slot slot_of(const struct planned_graph *planned, uint32_t index)
{
	struct vramp_slot slot = { .size = sizeof(slot) };

	vramp_plan_slot(planned->plan, index, &slot);
	return slot;
}

static struct vramp_step step_of(const struct planned_graph *planned, uint32_t index)
{
	struct vramp_step step = { .size = sizeof(step) };

	vramp_plan_step(planned->plan, index, &step);
	return step;
}

/* A weight may load twice, and backward may use a name again: the step tells them apart. */
static char *slot_name(const struct planned_graph *planned, const struct vramp_slot *slot)
{
	const char *name = entry_of(planned, slot->value).info.name;
	uint32_t found = slot->value;

	vramp_plan_find(planned->plan, name, &found);
	if (found == slot->value && !(slot->flags & VRAMP_SLOT_LOAD))
		return must(strdup(name));
	return must_format("%s@%u", name, slot->first);
}

uint64_t *describe_slots(const struct planned_graph *planned, struct buffer_list *list)
{
	uint64_t *offsets = must(calloc(planned->info.slots + 1, sizeof(*offsets)));

	for (uint32_t i = 0; i < planned->info.slots; i++) {
		struct vramp_buffer *buffer = buffer_list_add(list);
		struct vramp_slot slot = slot_of(planned, i);
		struct vramp_gap *gap;

		offsets[i] = slot.offset;
		buffer->name = slot_name(planned, &slot);
		buffer->lower = slot.first;
		buffer->upper = slot.last + 1;
		buffer->bytes = (int64_t)slot.bytes;
		buffer->alignment = (int64_t)slot.alignment;
		buffer->colour = slot.colour;
		if (slot.first <= slot.last)
			continue;
		buffer->gaps = gap = must(malloc(sizeof(*gap)));
		*gap = (struct vramp_gap){ .lower = slot.last + 1, .upper = slot.first };
		buffer->gap_count = 1;
		buffer->lower = 0;
		buffer->upper = planned->info.steps;
	}
	return offsets;
}

/* For each slot, the first step that waits for it after its load has started. */
static uint32_t *first_needs(const struct planned_graph *planned)
{
	uint32_t *needs = must(calloc(planned->info.slots + 1, sizeof(*needs)));

	for (uint32_t index = 0; index < planned->info.steps; index++) {
		struct vramp_step step = step_of(planned, index);

		for (uint32_t i = 0; i < step.need_count; i++) {
			uint32_t *need = &needs[step.needs[i]];
			uint32_t start = slot_of(planned, step.needs[i]).first;

			if (!*need || (*need < start && index >= start))
				*need = index;
		}
	}
	return needs;
}

static void for_each_load(const struct planned_graph *planned, void *context,
			  void (*take)(void *context, const char *name,
				       const struct vramp_slot *slot, uint32_t needed))
{
	uint32_t *needs = first_needs(planned);

	for (uint32_t index = 0; index < planned->info.steps; index++) {
		struct vramp_step step = step_of(planned, index);

		for (uint32_t i = 0; i < step.start_count; i++) {
			struct vramp_slot slot = slot_of(planned, step.starts[i]);

			take(context, entry_of(planned, slot.value).info.name, &slot,
			     needs[step.starts[i]]);
		}
	}
	free(needs);
}

/* Gives 0 for an alias once `listed`, the sum over the values so far, is past the limit. */
static size_t sources_of(const struct entry *entry, uint32_t *sources, size_t capacity,
			 size_t *listed)
{
	size_t count;

	if (*listed > MOST_SOURCES)
		return 0;
	if (vramp_graph_sources(entry->graph, entry->index, sources, capacity, &count))
		must(NULL);
	*listed += count;
	if (*listed > MOST_SOURCES)
		notice("after '%.64s' the report leaves out the sources of aliases, at the limit "
		       "of "
		       "%d: give the nodes their \"aliases\"",
		       entry->info.name, MOST_SOURCES);
	return count;
}

/* `names` has one string for each value so far, which every list of sources shares. */
static json_t *value_json(const struct entry *entry, const json_t *names, uint32_t *sources,
			  size_t *listed)
{
	const struct vramp_placement *at = &entry->at;
	size_t count = sources_of(entry, sources, entry->index, listed);
	bool left_out = !count && (entry->info.flags & VRAMP_VALUE_ALIAS);
	json_t *list = left_out ? json_null() : json_array(), *value;

	for (size_t i = 0; i < count; i++)
		json_array_append(list, json_array_get(names, sources[i]));
	value = json_pack(
		"{sI sI so sb so ss so sI sb}", "first", (json_int_t)at->first, "last",
		(json_int_t)at->last, "sources", list, "output_storage",
		at->place == VRAMP_PLACE_OUTPUT || (entry->info.flags & VRAMP_VALUE_OUTPUT_STORAGE),
		"offset", at->place == VRAMP_PLACE_ARENA ? json_u64(at->offset) : json_null(),
		"place", place_names[at->place], "bytes", json_u64(entry->info.bytes), "colour",
		(json_int_t)at->colour, "saved", !!(at->flags & VRAMP_PLACEMENT_SAVED));
	if (at->place == VRAMP_PLACE_RESIDENT)
		json_object_set_new(value, "resident_offset", json_u64(at->offset));
	return value;
}

static json_t *values_json(const struct planned_graph *planned, uint32_t first, uint32_t end)
{
	uint32_t *sources = must(calloc(end - first + 1, sizeof(*sources)));
	json_t *values = json_object(), *names = json_array();
	size_t listed = 0;

	for (uint32_t value = first; value < end; value++) {
		struct entry entry = entry_of(planned, value);

		json_put(values, entry.info.name, value_json(&entry, names, sources, &listed));
		json_array_append_new(names, json_text(entry.info.name));
	}
	json_decref(names);
	free(sources);
	return values;
}

static void load_json(void *loads, const char *name, const struct vramp_slot *slot, uint32_t needed)
{
	json_array_append_new(loads, json_pack("{so sI sI sI so so}", "name", json_text(name),
					       "start", (json_int_t)slot->first, "needed",
					       (json_int_t)needed, "last", (json_int_t)slot->last,
					       "offset", json_u64(slot->offset), "bytes",
					       json_u64(slot->page_bytes)));
}

void describe_in_json(const struct planned_graph *planned, json_t *report)
{
	const struct vramp_plan_info *info = &planned->info;
	json_t *loads = json_array();

	for_each_load(planned, loads, load_json);
	json_put(report, "steps", json_u64(info->steps));
	json_put(report, "resident_bytes", json_u64(info->resident_bytes));
	json_put(report, "smallest_budget_bytes", json_u64(info->smallest_budget_bytes));
	json_put(report, "streamed_bytes", json_u64(info->streamed_bytes));
	json_put(report, "least_streamed_bytes", json_u64(info->least_streamed_bytes));
	json_put(report, "values", values_json(planned, 0, info->forward_values));
	if (planned->file->backward)
		json_put(report, "backward_values",
			 values_json(planned, info->forward_values, info->values));
	json_put(report, "loads", loads);
}

static void place_cell(struct libscols_table *table, const struct entry *entry, size_t *listed)
{
	const char *saved = entry->at.flags & VRAMP_PLACEMENT_SAVED ? ", saved" : "";
	struct vramp_value_info source = { .size = sizeof(source) };
	uint32_t first;
	size_t count = sources_of(entry, &first, 1, listed);

	if (count)
		vramp_graph_value(entry->graph, first, &source);
	if (count > 1)
		table_cell(table, "alias of %s and %zu more%s", source.name, count - 1, saved);
	else if (count)
		table_cell(table, "alias of %s%s", source.name, saved);
	else if (entry->at.place == VRAMP_PLACE_ARENA && entry->at.colour)
		table_cell(table, "arena %u%s", entry->at.colour, saved);
	else
		table_cell(table, "%s%s", place_names[entry->at.place], saved);
}

static void print_values(const struct planned_graph *planned)
{
	struct libscols_table *table =
		table_new("VALUE", ">BYTES", ">FIRST", ">LAST", ">OFFSET", "PLACE", NULL);
	size_t listed = 0;

	for (uint32_t value = 0; value < planned->info.values; value++) {
		struct entry entry = entry_of(planned, value);

		if (entry.at.value != value && !strcmp(entry.at.name, entry.info.name))
			continue;
		table_cell(table, "%s", entry.info.name);
		table_cell(table, "%" PRIu64, entry.info.bytes);
		table_cell(table, "%u", entry.at.first);
		table_cell(table, "%u", entry.at.last);
		if (entry.at.place == VRAMP_PLACE_ARENA || entry.at.place == VRAMP_PLACE_RESIDENT)
			table_cell(table, "%" PRIu64, entry.at.offset);
		else
			table_cell(table, "-");
		place_cell(table, &entry, &listed);
	}
	table_print(table);
}

static void load_row(void *table, const char *name, const struct vramp_slot *slot, uint32_t needed)
{
	table_cell(table, "%s", name);
	table_cell(table, "%" PRIu64, slot->page_bytes);
	table_cell(table, "%u", slot->first);
	table_cell(table, "%u", needed);
	table_cell(table, "%u", slot->last);
	table_cell(table, "%" PRIu64, slot->offset);
}

void describe_in_text(const struct planned_graph *planned)
{
	struct libscols_table *table;

	print_values(planned);
	putchar('\n');
	if (!planned->info.streamed_bytes)
		return;
	table = table_new("LOAD", ">BYTES", ">START", ">NEEDED", ">LAST", ">OFFSET", NULL);
	for_each_load(planned, table, load_row);
	table_print(table);
	putchar('\n');
}
