// SPDX-License-Identifier: MIT
/* Slots: made from values and holds, handed to the packer, and listed for each step. */
#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"
#include "plan/schedule.h"

static void add_activations(struct vramp_plan *plan, bool device)
{
	for (uint32_t value = 0; value < plan->info.values; value++) {
		if (plan->values[value].place != VRAMP_PLACE_ARENA ||
		    (plan_value(plan, value)->colour == 0) != device)
			continue;
		plan->values[value].slots = (struct range){ plan->info.slots, 1 };
		plan->slots[plan->info.slots++] = (struct slot){
			.value = value,
			.first = plan_value_step(plan, value),
			.last = plan->lives[value].last,
		};
	}
}

int slots_add_activations(struct planner *planner)
{
	struct vramp_plan *plan = planner->plan;

	plan->slots = calloc(plan->info.values + planner->hold_count + 1, sizeof(*plan->slots));
	if (!plan->slots)
		return fail_no_memory();
	add_activations(plan, false);
	plan->first_device_slot = plan->info.slots;
	add_activations(plan, true);
	plan->first_load = plan->info.slots;
	return 0;
}

/* A weight's holds are `first` to the first's `previous`. A slot ends where one is not kept on. */
static void add_loads(struct planner *planner, uint32_t first)
{
	struct vramp_plan *plan = planner->plan;
	const struct hold *holds = planner->holds;
	uint32_t value = holds[first].value, last = holds[first].previous;
	struct placed *weight = &plan->values[value];

	weight->slots = (struct range){ plan->info.slots, 0 };
	for (uint32_t i = first; i <= last; i++) {
		const struct hold *load = &holds[i];

		if (holds[i == last ? first : i + 1].kept)
			continue;
		while (load->kept)
			load = &holds[load->previous];
		weight->slots.count++;
		plan->info.streamed_bytes += plan_value_bytes(plan, value);
		plan->slots[plan->info.slots++] = (struct slot){
			.value = value,
			.flags = VRAMP_SLOT_LOAD,
			.first = step_before(plan, load->first, load->lead),
			.last = holds[i].last,
		};
	}
	weight->place = weight->slots.count ? VRAMP_PLACE_STREAMED : VRAMP_PLACE_RESIDENT;
	if (!weight->slots.count)
		plan->info.resident_bytes += weight->room;
}

void slots_set_loads(struct planner *planner)
{
	struct vramp_plan *plan = planner->plan;

	plan->info.slots = plan->first_load;
	plan->info.resident_bytes = planner->pinned_bytes;
	plan->info.streamed_bytes = 0;
	for (uint32_t i = 0; i < planner->hold_count; i = planner->holds[i].previous + 1)
		add_loads(planner, i);
}

uint32_t slots_find(const struct vramp_plan *plan, uint32_t value, uint32_t step)
{
	struct range slots = plan->values[value].slots;
	uint32_t low = 0, high = slots.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (plan->slots[slots.first + middle].last < step)
			low = middle + 1;
		else
			high = middle;
	}
	return slots.first + (low < slots.count ? low : 0);
}

/* Colour 0's slots, or the others', as the packer takes them. */
struct batch {
	struct slot *slots;
	struct vramp_buffer *buffers;
	struct vramp_gap *gaps;
	size_t count;
};

static void describe(const struct vramp_plan *plan, const struct slot *slot,
		     struct vramp_buffer *buffer, struct vramp_gap *gap)
{
	*buffer = (struct vramp_buffer){
		.name = plan_value_name(plan, slot->value),
		.lower = slot->first,
		.upper = slot->last + 1,
		.bytes = plan->values[slot->value].room,
		.alignment = plan->values[slot->value].alignment,
		.colour = plan_value(plan, slot->value)->colour,
	};
	if (slot->first <= slot->last)
		return;
	*gap = (struct vramp_gap){ .lower = slot->last + 1, .upper = slot->first };
	buffer->lower = 0;
	buffer->upper = plan->info.steps;
	buffer->gaps = gap;
	buffer->gap_count = 1;
}

static int batch_make(struct batch *batch, const struct vramp_plan *plan, bool device)
{
	batch->slots = plan->slots + (device ? plan->first_device_slot : 0);
	batch->count =
		device ? plan->info.slots - plan->first_device_slot : plan->first_device_slot;
	batch->buffers = calloc(batch->count + 1, sizeof(*batch->buffers));
	batch->gaps = calloc(batch->count + 1, sizeof(*batch->gaps));
	if (!batch->buffers || !batch->gaps)
		return fail_no_memory();
	for (size_t i = 0; i < batch->count; i++)
		describe(plan, &batch->slots[i], &batch->buffers[i], &batch->gaps[i]);
	return 0;
}

static void batch_free(struct batch *batch)
{
	free(batch->buffers);
	free(batch->gaps);
}

int slots_pack(const struct vramp_plan *plan, bool device, const struct vramp_pack_options *options,
	       struct vramp_packing **packing)
{
	struct batch batch;
	int ret = batch_make(&batch, plan, device);

	if (!ret)
		ret = vramp_pack(batch.buffers, batch.count, sizeof(*batch.buffers), options,
				 packing);
	batch_free(&batch);
	return ret;
}

static int take_packing(struct vramp_plan *plan, bool device)
{
	const struct vramp_packing *packing = device ? plan->device : plan->others;
	size_t blamed;
	const uint32_t *blame = vramp_packing_blame(packing, &blamed);
	struct batch batch;
	int ret = batch_make(&batch, plan, device);

	for (size_t i = 0; i < batch.count; i++)
		batch.slots[i].offset = vramp_packing_offsets(packing)[i];
	for (size_t i = 0; i < blamed; i++)
		batch.slots[blame[i]].flags |= VRAMP_SLOT_BLAMED;
	if (!ret)
		ret = vramp_heap_add_packing(plan->heap, batch.buffers, batch.count,
					     sizeof(*batch.buffers), packing);
	batch_free(&batch);
	return ret;
}

/* Each room is a multiple of its alignment, so falling alignments leave no padding between. */
static int place_residents(struct vramp_plan *plan)
{
	uint64_t offset = 0;
	int ret = 0;

	for (uint64_t alignment = plan->info.alignment; offset < plan->info.resident_bytes && !ret;
	     alignment /= 2) {
		for (uint32_t value = 0; !ret && value < plan->info.values; value++) {
			struct placed *weight = &plan->values[value];
			struct vramp_allocation allocation = {
				.size = sizeof(allocation),
				.flags = VRAMP_ALLOCATION_WHOLE_RUN,
				.bytes = weight->room,
			};

			if (weight->place != VRAMP_PLACE_RESIDENT || !weight->room ||
			    weight->alignment != alignment)
				continue;
			weight->offset = offset;
			offset += weight->room;
			allocation.name = plan_value_name(plan, value);
			ret = vramp_heap_add_allocation(plan->heap, &allocation, NULL);
		}
	}
	return ret;
}

struct entry {
	uint32_t step, rank, slot;
};

static int compare_entries(const void *a, const void *b)
{
	const struct entry *x = a, *y = b;

	return compare_u64(x->step, y->step) ?: compare_u64(x->rank, y->rank)
					     ?: compare_u64(x->slot, y->slot);
}

static int make_lists(struct step_lists *lists, uint32_t steps, struct entry *entries, size_t count)
{
	lists->slots = calloc(count + 1, sizeof(*lists->slots));
	lists->bounds = calloc(steps + 1, sizeof(*lists->bounds));
	if (!lists->slots || !lists->bounds)
		return fail_no_memory();
	qsort(entries, count, sizeof(*entries), compare_entries);
	for (size_t i = 0; i < count; i++) {
		lists->slots[i] = entries[i].slot;
		lists->bounds[entries[i].step + 1]++;
	}
	for (uint32_t step = 0; step < steps; step++)
		lists->bounds[step + 1] += lists->bounds[step];
	return 0;
}

static int list_loads(const struct planner *planner)
{
	struct vramp_plan *plan = planner->plan;
	struct entry *needs = calloc(3 * planner->hold_count + 1, sizeof(*needs));
	size_t need_count = 0, start_count = 0, carried_count = 0;
	struct entry *starts, *carried;
	int ret;

	if (!needs)
		return fail_no_memory();
	starts = needs + planner->hold_count;
	carried = starts + planner->hold_count;
	for (size_t i = 0; i < planner->hold_count; i++) {
		const struct hold *hold = &planner->holds[i];
		const struct slot *slot;
		uint32_t index;

		if (plan->values[hold->value].place != VRAMP_PLACE_STREAMED)
			continue;
		index = slots_find(plan, hold->value, hold->first);
		slot = &plan->slots[index];
		needs[need_count++] = (struct entry){ hold->first, 0, index };
		if (!hold->kept)
			starts[start_count++] = (struct entry){ slot->first, hold->lead, index };
		if (slot->first > slot->last && hold->previous >= i)
			carried[carried_count++] = (struct entry){ 0, hold->first, index };
	}
	ret = make_lists(&plan->needs, plan->info.steps, needs, need_count);
	if (!ret)
		ret = make_lists(&plan->starts, plan->info.steps, starts, start_count);
	if (!ret)
		ret = make_lists(&plan->carried, 1, carried, carried_count);
	plan->info.carried = plan->carried.slots;
	plan->info.carried_count = carried_count;
	free(needs);
	return ret;
}

int slots_settle(const struct planner *planner)
{
	struct vramp_plan *plan = planner->plan;
	int ret = vramp_heap_create(&plan->heap);

	if (!ret)
		ret = take_packing(plan, true) ?: take_packing(plan, false);
	return ret ?: place_residents(plan) ?: list_loads(planner);
}
