// SPDX-License-Identifier: MIT
#include "plan/pack/blame.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "plan/pack/order.h"

/* The explanation may cost this much, and a few times what the proof did. */
#define LEAST_WORK UINT64_C(200000000)

struct trial {
	const struct vramp_buffer *buffers;
	uint64_t capacity;
	uint64_t patience;
	struct effort *effort;
	uint32_t *members;
	uint64_t *offsets;
};

/* Leaves out `length` culprits from `first` on, if the rest still cannot fit. Returns an outcome.
 */
static int try_without(struct trial *trial, uint32_t *culprits, uint32_t *count, uint32_t first,
		       uint32_t length)
{
	uint32_t left = *count - length;
	struct problem problem;
	int ret;

	if (!left)
		return SEARCH_FITS;
	memcpy(trial->members, culprits, first * sizeof(*culprits));
	memcpy(trial->members + first, culprits + first + length,
	       (left - first) * sizeof(*culprits));
	ret = problem_init(&problem, trial->buffers, trial->members, left);
	if (ret)
		return ret;
	trial->effort->spent += PROBLEM_WORK_PER_PIECE * problem.piece_count;
	ret = search_fit(&problem, trial->capacity, trial->patience, trial->effort, trial->offsets);
	problem_destroy(&problem);
	if (ret == SEARCH_CANNOT_FIT) {
		memcpy(culprits, trial->members, left * sizeof(*culprits));
		*count = left;
	}
	return ret;
}

/* Tries to leave out halves, then quarters, and in the end single buffers. */
static int narrow(struct trial *trial, uint32_t *culprits, uint32_t *count)
{
	for (uint32_t length = *count; length > 1;) {
		length = (min_u64(length, *count) + 1) / 2;
		for (uint32_t first = 0; first < *count && !effort_is_spent(trial->effort);) {
			int ret = try_without(trial, culprits, count, first,
					      min_u64(length, *count - first));

			if (ret < 0)
				return ret;
			if (ret != SEARCH_CANNOT_FIT)
				first += length;
		}
	}
	return 0;
}

static void sort_culprits(const struct vramp_buffer *buffers, bool by_time, struct keyed *order,
			  uint32_t *culprits, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		order[i] = (struct keyed){ by_time ? order_time(buffers[culprits[i]].lower) : 0, 0,
					   culprits[i] };
	order_sort(order, count);
	for (uint32_t i = 0; i < count; i++)
		culprits[i] = order[i].index;
}

int blame_narrow(const struct vramp_buffer *buffers, uint64_t capacity, struct effort *effort,
		 uint32_t *culprits, uint32_t *count)
{
	uint64_t work = LEAST_WORK + 4 * effort->spent;
	struct trial trial = {
		.buffers = buffers,
		.capacity = capacity,
		.patience = work / 16,
		.effort = effort,
		.members = calloc(*count, sizeof(*trial.members)),
		.offsets = calloc(*count, sizeof(*trial.offsets)),
	};
	struct keyed *order = calloc(*count, sizeof(*order));
	int ret = trial.members && trial.offsets && order ? 0 : fail_no_memory();

	effort->limit = min_u64(effort->limit, effort->spent + work);
	if (!ret) {
		sort_culprits(buffers, true, order, culprits, *count);
		ret = narrow(&trial, culprits, count);
		sort_culprits(buffers, false, order, culprits, *count);
	}
	free(trial.members);
	free(trial.offsets);
	free(order);
	return ret;
}
