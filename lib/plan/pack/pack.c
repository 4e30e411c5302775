// SPDX-License-Identifier: MIT
/* The public calls: options, one arena for each colour, and the verdict. */
#include "plan/pack/pack.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "plan/pack/packers.h"

#define NAMES_IN_MESSAGE 8

/* Small problems are planned while a program waits. A capacity is a need, and is worth more. */
static uint64_t default_work(size_t count, bool has_capacity)
{
	if (has_capacity)
		return UINT64_C(20000000000);
	if (count < 150)
		return 20000000 + UINT64_C(200) * count * count * count;
	return min_u64(700000000 + (uint64_t)count * count / 4, UINT64_C(4000000000));
}

static int read_options(struct request *request, const struct vramp_pack_options *theirs,
			size_t count)
{
	struct vramp_pack_options options;
	bool has_capacity;

	if (abi_read(&options, sizeof(options), theirs) || abi_check_flags(options.flags, 0))
		return -EINVAL;
	options.capacity = abi_budget(options.capacity, VRAMP_NO_LIMIT);
	has_capacity = options.capacity != VRAMP_NO_LIMIT;
	request->capacity = has_capacity ? min_u64(options.capacity, INT64_MAX) : NO_CAPACITY;
	request->work_left =
		options.work_limit ? options.work_limit : default_work(count, has_capacity);
	request->buffers_left = count;

	if (!options.algorithm || !strcmp(options.algorithm, "portfolio"))
		request->simple = NULL;
	else if (!strcmp(options.algorithm, "bump"))
		request->simple = pack_bump;
	else if (!strcmp(options.algorithm, "greedy"))
		request->simple = pack_greedy;
	else if (!strcmp(options.algorithm, "groups"))
		request->simple = pack_groups;
	else
		return fail(EINVAL, "no such algorithm: use portfolio, bump, greedy or groups");
	return 0;
}

static int plan_colours(struct vramp_packing *packing, struct request *request, size_t count)
{
	SCOPED_ARRAYS(scratch);
	struct keyed *order = arrays_add(&scratch, count, sizeof(*order));
	uint32_t *members = arrays_add(&scratch, count, sizeof(*members)), size = 0;
	struct arrays *kept = &packing->arrays;
	int ret = 0;

	packing->buffer_count = count;
	packing->offsets = request->offsets = arrays_add(kept, count, sizeof(*packing->offsets));
	packing->blame = request->blame = arrays_add(kept, count, sizeof(*packing->blame));
	packing->colours = arrays_add(kept, count, sizeof(*packing->colours));
	packing->arenas = arrays_add(kept, count, sizeof(*packing->arenas));
	if (scratch.error || kept->error)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		order[i] = (struct keyed){ request->buffers[i].colour, 0, i };
	order_sort(order, count);
	for (size_t i = 0; i < count && !ret; i++) {
		members[size++] = order[i].index;
		if (i + 1 < count && order[i + 1].major == order[i].major)
			continue;
		packing->colours[packing->colour_count] = order[i].major;
		ret = arena_plan(&packing->arenas[packing->colour_count++], request, members, size);
		request->buffers_left -= size;
		size = 0;
	}
	packing->blamed = request->blamed;
	return ret;
}

static const struct arena *find_arena(const struct vramp_packing *packing, uint32_t colour)
{
	for (uint32_t i = 0; i < packing->colour_count; i++) {
		if (packing->colours[i] == colour)
			return &packing->arenas[i];
	}
	return NULL;
}

static int cannot_fit(const struct vramp_packing *packing, const struct request *request)
{
	const struct arena *arena = find_arena(packing, request->buffers[packing->blame[0]].colour);
	char names[NAMES_IN_MESSAGE * (sizeof(struct label) + 2) + 32];
	size_t length = 0;

	for (uint32_t i = 0; i < min_u64(packing->blamed, NAMES_IN_MESSAGE); i++)
		length += snprintf(names + length, sizeof(names) - length, "%s%s", i ? ", " : "",
				   input_label(request->buffers, packing->blame[i]).text);
	if (packing->blamed > NAMES_IN_MESSAGE)
		snprintf(names + length, sizeof(names) - length, " and %" PRIu32 " more",
			 packing->blamed - NAMES_IN_MESSAGE);
	return fail(ENOSPC,
		    "the buffers cannot fit in %" PRIu64 " bytes: they need at least %" PRIu64
		    ", and %" PRIu64 " are enough; to blame: %s",
		    request->capacity, arena->proved, arena->height, names);
}

static int verdict(const struct vramp_packing *packing, const struct request *request)
{
	if (packing->blamed)
		return cannot_fit(packing, request);
	for (uint32_t i = 0; i < packing->colour_count; i++) {
		const struct arena *arena = &packing->arenas[i];

		if (arena->height > request->capacity)
			return fail(ETIME,
				    "gave up on fitting %" PRIu64 " bytes, which may be possible: "
				    "the best plan takes %" PRIu64
				    " and the lower bound is %" PRIu64 "; raise the capacity or %s",
				    request->capacity, arena->height, arena->bound,
				    request->simple ? "use the portfolio" : "the work limit");
	}
	return 0;
}

static int plan_and_check(struct vramp_packing *packing, struct request *request, size_t count)
{
	int ret = check_fixed(request->buffers, count) ?: plan_colours(packing, request, count);

	if (ret)
		return ret;
	ret = check_plan(request->buffers, count, packing->offsets, INT64_MAX);
	if (ret == -EINVAL)
		return fail(ENOTRECOVERABLE, "a bug in vramp made a wrong plan: %s",
			    vramp_error_message());
	return ret ?: verdict(packing, request);
}

int vramp_pack(const struct vramp_buffer *buffers, size_t count, size_t buffer_size,
	       const struct vramp_pack_options *options, struct vramp_packing **packing)
{
	SCOPED_ARRAYS(scratch);
	struct request request = { 0 };
	struct vramp_buffer *ours;
	int ret;

	if (!packing)
		return fail(EINVAL, "the place for the packing is NULL");
	*packing = NULL;
	ret = read_options(&request, options, count)
		      ?: input_read(&scratch, buffers, count, buffer_size, &ours);
	if (ret)
		return ret;
	request.buffers = ours;
	*packing = calloc(1, sizeof(**packing));
	ret = *packing ? plan_and_check(*packing, &request, count) : fail_no_memory();
	if (ret && ret != -ENOSPC && ret != -ETIME) {
		vramp_packing_close(*packing);
		*packing = NULL;
	}
	return ret;
}

void vramp_packing_close(struct vramp_packing *packing)
{
	if (packing)
		arrays_free(&packing->arrays);
	free(packing);
}

int vramp_packing_info(const struct vramp_packing *packing, uint32_t colour,
		       struct vramp_packing_info *info)
{
	struct vramp_packing_info sum = { .optimal = 1 };
	const struct arena *arena, *end;

	if (!packing)
		return fail(EINVAL, "the packing is NULL");
	arena = packing->arenas;
	end = arena + packing->colour_count;
	if (colour != VRAMP_ALL_COLOURS) {
		arena = find_arena(packing, colour);
		if (!arena)
			return fail(ENOENT, "no buffer has colour %" PRIu32, colour);
		end = arena + 1;
	}
	for (; arena < end; arena++) {
		sum.optimal &= arena->height == arena->proved;
		sum.lower_bound_bytes += arena->bound;
		sum.arena_bytes += arena->height;
		sum.work += arena->work;
	}
	return abi_write(info, &sum, sizeof(sum));
}

const uint64_t *vramp_packing_offsets(const struct vramp_packing *packing)
{
	return packing ? packing->offsets : NULL;
}

const uint32_t *vramp_packing_colours(const struct vramp_packing *packing, size_t *count)
{
	if (count)
		*count = packing ? packing->colour_count : 0;
	return packing ? packing->colours : NULL;
}

const uint32_t *vramp_packing_blame(const struct vramp_packing *packing, size_t *count)
{
	if (count)
		*count = packing ? packing->blamed : 0;
	return packing ? packing->blame : NULL;
}
