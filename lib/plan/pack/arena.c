// SPDX-License-Identifier: MIT
/* Plans the buffers of one colour. */
#include "plan/pack/pack.h"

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

int arena_plan(struct arena *arena, struct request *request, uint32_t *members, uint32_t count)
{
	SCOPED_ARRAYS(scratch);
	struct problem problem;
	uint64_t *offsets;
	int ret;

	count = place_idle(arena, request, members, count);
	if (!count)
		return 0;
	offsets = arrays_add(&scratch, count, sizeof(*offsets));
	ret = scratch.error ?: problem_init(&problem, &scratch, request->buffers, members, count);
	if (ret)
		return ret;
	arena->proved = arena->bound = max_u64(arena->bound, problem.bound);
	if (arena->bound > request->capacity && !request->blamed)
		blame_fullest(request, &problem);
	ret = request->simple ? request->simple(&problem, offsets)
			      : pack_portfolio(arena, request, &problem, offsets);
	for (uint32_t i = 0; i < count; i++)
		request->offsets[problem.items[i].buffer] = offsets[i];
	arena->height = max_u64(arena->height, problem_height(&problem, offsets));
	return ret;
}
