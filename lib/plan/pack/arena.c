// SPDX-License-Identifier: MIT
#include "plan/pack/arena.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"
#include "plan/pack/blame.h"
#include "plan/pack/portfolio.h"

/* Places the buffers that are in nobody's way, and returns how many members are left. */
static uint32_t place_idle(struct arena *arena, struct request *request, uint32_t *members,
			   uint32_t count)
{
	uint32_t left = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct vramp_buffer *buffer = &request->buffers[members[i]];
		uint64_t offset = buffer->flags & VRAMP_BUFFER_FIXED ? buffer->offset : 0;
		uint64_t end = offset + buffer->bytes;

		if (end > request->capacity && !request->blamed)
			request->blame[request->blamed++] = members[i];
		arena->bound = max_u64(arena->bound, end);
		request->offsets[members[i]] = offset;
		if (takes_room(buffer))
			members[left++] = members[i];
	}
	arena->height = arena->proved = arena->bound;
	return left;
}

static void blame_fullest(struct request *request, const struct problem *problem)
{
	for (const struct item *item = problem->items; item < problem->items + problem->count;
	     item++) {
		for (uint32_t i = 0; i < item->piece_count; i++) {
			if (item->pieces[i].first <= problem->fullest &&
			    problem->fullest < item->pieces[i].end)
				request->blame[request->blamed++] = item->buffer;
		}
	}
}

static int run_portfolio(struct arena *arena, struct request *request,
			 const struct problem *problem, uint64_t *offsets)
{
	bool strict = request->capacity != NO_CAPACITY;
	struct goal goal = {
		.enough = strict ? request->capacity : arena->bound,
		.strict = strict,
		.culprits = request->blame,
		.effort.limit = request->work_left,
	};
	int ret;

	/* A capacity is met by all the colours or by none, so none has work kept back for it. */
	if (request->blamed)
		goal.effort.limit = 0;
	else if (!strict)
		goal.effort.limit = request->work_left / request->buffers_left * problem->count;
	ret = pack_portfolio(problem, &goal, offsets);
	if (!ret && goal.culprit_count) {
		request->blamed = goal.culprit_count;
		ret = blame_narrow(request->buffers, request->capacity, &goal.effort,
				   request->blame, &request->blamed);
	}
	arena->proved = max_u64(arena->proved, goal.proved);
	arena->work = goal.effort.spent;
	request->work_left -= min_u64(request->work_left, arena->work);
	return ret;
}

static int solve(struct arena *arena, struct request *request, const struct problem *problem)
{
	uint64_t *offsets = calloc(problem->count, sizeof(*offsets));
	int ret;

	if (!offsets)
		return fail_no_memory();
	ret = request->simple ? request->simple(problem, offsets)
			      : run_portfolio(arena, request, problem, offsets);
	for (uint32_t i = 0; i < problem->count; i++)
		request->offsets[problem->items[i].buffer] = offsets[i];
	arena->height = max_u64(arena->height, problem_height(problem, offsets));
	free(offsets);
	return ret;
}

int arena_plan(struct arena *arena, struct request *request, uint32_t *members, uint32_t count)
{
	struct problem problem;
	int ret;

	count = place_idle(arena, request, members, count);
	if (!count)
		return 0;
	ret = problem_init(&problem, request->buffers, members, count);
	if (ret)
		return ret;
	arena->proved = arena->bound = max_u64(arena->bound, problem.bound);
	if (arena->bound > request->capacity && !request->blamed)
		blame_fullest(request, &problem);
	ret = solve(arena, request, &problem);
	problem_destroy(&problem);
	return ret;
}
