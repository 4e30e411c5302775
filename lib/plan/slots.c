// SPDX-License-Identifier: MIT
/* Slots: made from values and holds, handed to the packer, and listed for each step. */
#include "plan/plan.h"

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

	plan->slots = arrays_add(&plan->arrays, plan->info.values + planner->hold_count,
				 sizeof(*plan->slots));
	if (!plan->slots)
		return -ENOMEM;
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

/* A failure is left in `arrays`. */
static struct batch batch_of(struct arrays *arrays, const struct vramp_plan *plan, bool device)
{
	uint32_t first = device ? plan->first_device_slot : 0;
	size_t count = (device ? plan->info.slots : plan->first_device_slot) - first;
	struct vramp_buffer *buffers = arrays_add(arrays, count, sizeof(*buffers));
	struct vramp_gap *gaps = arrays_add(arrays, count, sizeof(*gaps));

	for (size_t i = 0; !arrays->error && i < count; i++)
		describe(plan, &plan->slots[first + i], &buffers[i], &gaps[i]);
	return (struct batch){ plan->slots + first, buffers, count };
}

int slots_pack(const struct vramp_plan *plan, bool device, const struct vramp_pack_options *options,
	       struct vramp_packing **packing)
{
	SCOPED_ARRAYS(scratch);
	struct batch batch = batch_of(&scratch, plan, device);

	return scratch.error
		       ?: vramp_pack(batch.buffers, batch.count, sizeof(*batch.buffers), options,
				     packing);
}

static int take_packing(struct vramp_plan *plan, bool device)
{
	const struct vramp_packing *packing = device ? plan->device : plan->others;
	size_t blamed;
	const uint32_t *blame = vramp_packing_blame(packing, &blamed);
	SCOPED_ARRAYS(scratch);
	struct batch batch = batch_of(&scratch, plan, device);

	for (size_t i = 0; i < batch.count; i++)
		batch.slots[i].offset = vramp_packing_offsets(packing)[i];
	for (size_t i = 0; i < blamed; i++)
		batch.slots[blame[i]].flags |= VRAMP_SLOT_BLAMED;
	return scratch.error
		       ?: vramp_heap_add_packing(plan->heap, batch.buffers, batch.count,
						 sizeof(*batch.buffers), packing);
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

/* Each entry is a step, a rank within it, and a slot. */
static int make_lists(struct vramp_plan *plan, struct step_lists *lists, struct keyed *entries,
		      size_t count)
{
	lists->slots = arrays_add(&plan->arrays, count, sizeof(*lists->slots));
	lists->bounds = arrays_add(&plan->arrays, plan->info.steps + 1, sizeof(*lists->bounds));
	if (plan->arrays.error)
		return plan->arrays.error;
	order_sort(entries, count);
	for (size_t i = 0; i < count; i++) {
		lists->slots[i] = entries[i].index;
		lists->bounds[entries[i].major + 1]++;
	}
	for (uint32_t step = 0; step < plan->info.steps; step++)
		lists->bounds[step + 1] += lists->bounds[step];
	return 0;
}

static int list_loads(const struct planner *planner)
{
	SCOPED_ARRAYS(scratch);
	struct vramp_plan *plan = planner->plan;
	struct keyed *needs = arrays_add(&scratch, planner->hold_count, sizeof(*needs));
	struct keyed *starts = arrays_add(&scratch, planner->hold_count, sizeof(*starts));
	struct keyed *carried = arrays_add(&scratch, planner->hold_count, sizeof(*carried));
	size_t need_count = 0, start_count = 0;

	if (scratch.error)
		return scratch.error;
	for (size_t i = 0; i < planner->hold_count; i++) {
		const struct hold *hold = &planner->holds[i];
		const struct slot *slot;
		uint32_t index;

		if (plan->values[hold->value].place != VRAMP_PLACE_STREAMED)
			continue;
		index = slots_find(plan, hold->value, hold->first);
		slot = &plan->slots[index];
		needs[need_count++] = (struct keyed){ hold->first, 0, index };
		if (!hold->kept)
			starts[start_count++] = (struct keyed){ slot->first, hold->lead, index };
		if (slot->first > slot->last && hold->previous >= i)
			carried[plan->info.carried_count++] =
				(struct keyed){ 0, hold->first, index };
	}
	if (make_lists(plan, &plan->needs, needs, need_count) ||
	    make_lists(plan, &plan->starts, starts, start_count) ||
	    make_lists(plan, &plan->carried, carried, plan->info.carried_count))
		return -ENOMEM;
	plan->info.carried = plan->carried.slots;
	return 0;
}

int slots_settle(const struct planner *planner)
{
	struct vramp_plan *plan = planner->plan;
	int ret = vramp_heap_create(&plan->heap) ?: take_packing(plan, true);

	return ret ?: take_packing(plan, false) ?: place_residents(plan) ?: list_loads(planner);
}
