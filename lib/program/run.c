// SPDX-License-Identifier: MIT
/* Following a plan in a workspace, whose weights are the plan's slots. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache/api/pinned.h"
#include "program/program.h"

static struct vramp_placement placement_of(const struct vramp_program *program, uint32_t value,
					   uint32_t step)
{
	struct vramp_placement placement = { .size = sizeof(placement) };

	vramp_plan_value(program->plan, value, step, &placement);
	return placement;
}

static struct vramp_slot slot_of(const struct vramp_program *program, uint32_t index)
{
	struct vramp_slot slot = { .size = sizeof(slot) };

	vramp_plan_slot(program->plan, index, &slot);
	return slot;
}

static struct expected_page page_of(const struct vramp_placement *weight, uint64_t offset,
				    uint64_t *address)
{
	return (struct expected_page){ weight->name,	  weight->page, weight->bytes,
				       weight->alignment, offset,	address };
}

/* `pages` has room for every slot and every value. */
static void list_pages(struct vramp_program *program, struct expected_page *pages,
		       struct workspace_shape *shape)
{
	shape->weights = pages;
	shape->weight_count = program->info.slots;
	for (uint32_t i = 0; i < program->info.slots; i++) {
		struct vramp_slot slot = slot_of(program, i);
		struct vramp_placement weight = placement_of(program, slot.value, 0);

		if (slot.flags & VRAMP_SLOT_LOAD)
			pages[i] = page_of(&weight, slot.offset, NULL);
	}
	shape->pinned = pages += program->info.slots;
	for (uint32_t value = 0; value < program->info.values; value++) {
		struct vramp_placement weight = placement_of(program, value, 0);

		if (weight.place == VRAMP_PLACE_RESIDENT && weight.value == value)
			pages[shape->pinned_count++] =
				page_of(&weight, 0, &program->addresses[value]);
	}
}

void program_release_memory(struct vramp_program *program)
{
	if (program->workspace)
		workspace_close(program->workspace);
	free(program->addresses);
	program->workspace = NULL;
	program->addresses = NULL;
	program->pinned = false;
}

static uint64_t device_budget(struct vramp_cache *cache)
{
	uint64_t budget;

	cache_lock(cache);
	budget = cache->levels[VRAMP_TIER_DEVICE].budget;
	cache_unlock(cache);
	return budget;
}

/* No other program gives way to one that exceeds the cache's whole budget. */
static bool could_fit(const struct vramp_program *program)
{
	return program->info.arena_bytes + program->info.resident_bytes <=
	       device_budget(program->cache);
}

static int take_memory(struct vramp_program *program, uint32_t timeout_ms, uint64_t spare_bytes)
{
	SCOPED_ARRAYS(arrays);
	size_t values = program->info.values;
	struct expected_page *pages =
		arrays_add(&arrays, program->info.slots + values, sizeof(*pages));
	char owner[VRAMP_OWNER_MAX + 1];
	struct workspace_shape shape = { .owner = owner,
					 .bytes = program->info.arena_bytes,
					 .alignment = program->info.alignment,
					 .spare_bytes = spare_bytes };
	int ret;

	program->addresses = program->addresses ?: calloc(values + 1, sizeof(*program->addresses));
	if (!pages || !program->addresses)
		return fail_no_memory();
	snprintf(owner, sizeof(owner), "program %" PRIu64, program->key.id);
	list_pages(program, pages, &shape);
	do
		ret = workspace_open(program->cache, &shape, timeout_ms, &program->workspace);
	while (ret == -ENOSPC && could_fit(program) && table_reclaim(program->table));
	return ret ? fail(-ret, "cannot run %s: %s", owner, vramp_error_message()) : 0;
}

/* A failure leaves it with the memory that it had. */
static int pin(struct vramp_program *program, uint32_t timeout_ms, uint64_t spare_bytes)
{
	bool had_memory = program->workspace;
	struct error error;
	int ret;

	if (program->pinned)
		return 0;
	ret = had_memory ? 0 : take_memory(program, timeout_ms, spare_bytes);
	if (ret)
		return ret;
	ret = workspace_pin(program->workspace, timeout_ms);
	if (!ret) {
		program->pinned_budget = device_budget(program->cache);
		program->pinned = true;
		return 0;
	}
	error_save(&error, fail(-ret, "cannot pin %s: %s", program->workspace->owner,
				vramp_error_message()));
	if (!had_memory)
		program_release_memory(program);
	return error_restore(&error);
}

static int check_program(const struct vramp_program *program)
{
	return program ? device_check(program->cache->device) : fail(EINVAL, "the program is NULL");
}

int vramp_program_pin(struct vramp_program *program,
		      const struct vramp_program_pin_options *options)
{
	struct vramp_program_pin_options given;
	int ret = check_program(program) ?: abi_read(&given, sizeof(given), options);

	ret = ret ?: table_start_run(program);
	if (ret)
		return ret;
	ret = pin(program, given.timeout_ms, given.spare_bytes);
	table_end_run(program);
	return ret;
}

static int check_pinned(const struct vramp_program *program)
{
	int ret = check_program(program);

	if (!ret && !program->pinned)
		return fail(EINVAL,
			    "program %" PRIu64 " is not pinned, so no graph has its uploads",
			    program->key.id);
	return ret;
}

int vramp_program_check(const struct vramp_program *program)
{
	int ret = check_pinned(program);
	uint64_t budget = ret ? 0 : device_budget(program->cache);

	if (ret || budget == program->pinned_budget)
		return ret;
	return fail(ESTALE,
		    "program %" PRIu64 " was pinned in a budget of %" PRIu64
		    " bytes, which is now %" PRIu64 ": close it, and prepare and capture it again",
		    program->key.id, program->pinned_budget, budget);
}

int vramp_program_launched(struct vramp_program *program, uint64_t stream, uint64_t bytes)
{
	return check_pinned(program) ?: pinned_launched(program->workspace, stream, bytes);
}

static int take_bases(struct vramp_run *run, const struct vramp_run_options *options)
{
	const struct vramp_program *program = run->program;

	for (uint32_t i = 0; i < program->info.slots; i++) {
		struct vramp_slot slot = slot_of(program, i);

		if (!slot.colour)
			break;
		if (!options->colour_bases || slot.colour > options->colour_count ||
		    !options->colour_bases[slot.colour - 1] ||
		    options->colour_bases[slot.colour - 1] % slot.alignment)
			return fail(EINVAL,
				    "'%s' has colour %u: give that arena's address, aligned to "
				    "%" PRIu64 ", in `colour_bases`",
				    placement_of(program, slot.value, 0).name, slot.colour,
				    slot.alignment);
	}
	if (!options->colour_bases || !options->colour_count)
		return 0;
	run->colour_bases = calloc(options->colour_count, sizeof(*run->colour_bases));
	if (!run->colour_bases)
		return fail_no_memory();
	memcpy(run->colour_bases, options->colour_bases,
	       options->colour_count * sizeof(*run->colour_bases));
	return 0;
}

static void finish(struct vramp_run *run)
{
	free(run->colour_bases);
	run->colour_bases = NULL;
	run->open = false;
	table_end_run(run->program);
}

static int begin(struct vramp_program *program, uint64_t stream, uint32_t timeout_ms)
{
	enum stream_kind kind;
	uint64_t capture;
	int ret = device_stream_capture(program->cache->device, stream, &kind, &capture);

	if (ret)
		return ret;
	if (capture || program->pinned)
		return pin(program, timeout_ms, 0)
			       ?: pinned_begin(program->workspace, stream, timeout_ms);
	ret = program->workspace ? 0 : take_memory(program, timeout_ms, 0);
	return ret
		       ?: workspace_begin(program->workspace, stream, timeout_ms,
					  program->info.carried, program->info.carried_count);
}

int vramp_run_begin(struct vramp_program *program, const struct vramp_run_options *options,
		    struct vramp_run **run)
{
	struct vramp_run_options given;
	int ret;

	if (!program || !run)
		return fail(EINVAL, "the program, or the place for the run, is NULL");
	*run = NULL;
	ret = abi_read(&given, sizeof(given), options) ?: table_start_run(program);
	if (ret)
		return ret;
	program->run = (struct vramp_run){ .program = program, .open = true };
	ret = take_bases(&program->run, &given) ?: begin(program, given.stream, given.timeout_ms);
	if (ret)
		finish(&program->run);
	else
		*run = &program->run;
	return ret;
}

static int check_run(const struct vramp_run *run)
{
	return run && run->open ? 0 : fail(EINVAL, "the run is NULL, or has ended");
}

/* A step that is left out still waits for its loads, as later steps will reuse their bytes. */
static int advance(struct vramp_run *run, uint32_t index)
{
	struct workspace *workspace = run->program->workspace;

	for (; run->ready <= index; run->ready++) {
		struct vramp_step step = { .size = sizeof(step) };
		int ret = vramp_plan_step(run->program->plan, run->ready, &step);

		if (!ret && step.start_count && run->started == run->ready)
			ret = workspace_start(workspace, step.starts, step.start_count);
		if (ret)
			return ret;
		run->started = run->ready + 1;
		ret = step.need_count ? workspace_need(workspace, step.needs, step.need_count) : 0;
		if (ret)
			return ret;
	}
	return 0;
}

/* Whether a slot that is in use at one step still is at a later one. */
static bool lasts(const struct vramp_program *program, uint32_t index, uint32_t from,
		  uint32_t until)
{
	struct vramp_slot slot = slot_of(program, index);

	return from > slot.last || until <= slot.last;
}

/* Nothing is uploaded before it is needed, so a step that is left out costs only what outlasts it.
 */
static int advance_pinned(struct vramp_run *run, uint32_t index)
{
	const struct vramp_program *program = run->program;
	int ret = pinned_enter_step(program->workspace);

	for (; !ret && run->ready <= index; run->ready += !ret) {
		struct vramp_step step = { .size = sizeof(step) };

		ret = vramp_plan_step(program->plan, run->ready, &step);
		for (uint32_t i = 0; !ret && i < step.start_count; i++) {
			if (lasts(program, step.starts[i], run->ready, index))
				ret = pinned_start(program->workspace, step.starts[i]);
		}
		run->started = run->ready + 1;
		for (uint32_t i = 0; !ret && i < step.need_count; i++) {
			if (lasts(program, step.needs[i], run->ready, index))
				ret = pinned_need(program->workspace, step.needs[i],
						  run->ready < index);
		}
	}
	return ret;
}

/* A streamed weight has an address only at a step that reads it. */
static uint64_t address_of(const struct vramp_run *run, uint32_t value, uint32_t step, bool read)
{
	const struct vramp_program *program = run->program;
	uint64_t base = program->workspace->base;
	struct vramp_placement at;

	if (value == VRAMP_NO_VALUE)
		return 0;
	at = placement_of(program, value, step);
	switch (at.place) {
	case VRAMP_PLACE_ARENA:
		return (at.colour ? run->colour_bases[at.colour - 1] : base) + at.offset;
	case VRAMP_PLACE_STREAMED:
		return read ? base + at.offset : 0;
	case VRAMP_PLACE_RESIDENT:
		return program->addresses[at.value];
	default:
		return 0;
	}
}

int vramp_run_step(struct vramp_run *run, uint32_t step, uint64_t *addresses, size_t capacity)
{
	struct vramp_step node = { .size = sizeof(node) };
	int ret = check_run(run) ?: vramp_plan_step(run->program->plan, step, &node);

	if (ret)
		return ret;
	if (step + 1 < run->started)
		return fail(EINVAL, "step %u cannot follow step %u: begin another run", step,
			    run->started - 1);
	if (addresses && capacity < node.input_count + node.output_count)
		return fail(ERANGE, "step %u has %u addresses, and there is room for %zu", step,
			    node.input_count + node.output_count, capacity);
	ret = device_check(run->program->cache->device)
		      ?: (run->program->pinned ? advance_pinned : advance)(run, step);
	if (ret || !addresses)
		return ret;
	for (uint32_t i = 0; i < node.input_count; i++)
		*addresses++ = address_of(run, node.inputs[i], step, true);
	for (uint32_t i = 0; i < node.output_count; i++)
		*addresses++ = address_of(run, node.outputs[i], step, false);
	return 0;
}

int vramp_run_address(const struct vramp_run *run, uint32_t value, uint64_t *address)
{
	struct vramp_placement checked = { .size = sizeof(checked) };
	int ret = check_run(run) ?: vramp_plan_value(run->program->plan, value, 0, &checked);

	ret = ret ?: check_place(address, "the address");
	if (!ret)
		*address = address_of(run, value, 0, false);
	return ret;
}

int vramp_run_captured(const struct vramp_run *run, uint64_t *bytes)
{
	int ret = check_run(run) ?: check_place(bytes, "the bytes");

	if (!ret)
		*bytes = run->program->workspace->captured_bytes;
	return ret;
}

int vramp_run_end(struct vramp_run *run)
{
	struct error error;
	uint32_t last;
	int ret = check_run(run);

	if (ret)
		return ret;
	/* The last step has no operator and no needs, but may start loads for the next pass. */
	last = run->program->info.steps - 1;
	if (run->program->pinned)
		ret = pinned_end(run->program->workspace);
	else
		ret = workspace_end(run->program->workspace,
				    run->ready >= last && !advance(run, last));
	if (ret)
		return ret;
	error_save(&error, device_check(run->program->cache->device));
	finish(run);
	return error_restore(&error);
}
