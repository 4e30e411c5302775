// SPDX-License-Identifier: MIT
/* Explains why buffers cannot fit, by leaving out those that make no difference. */
#include <stdlib.h>
#include <string.h>

#include "plan/pack/packers.h"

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

/* Leaves out `length` culprits from `first` on if the rest still cannot fit. Gives an outcome. */
static int try_without(struct trial *trial, uint32_t *culprits, uint32_t *count, uint32_t first,
		       uint32_t length)
{
	SCOPED_ARRAYS(scratch);
	uint32_t left = *count - length;
	struct problem problem;
	int ret;

	if (!left)
		return SEARCH_FITS;
	memcpy(trial->members, culprits, first * sizeof(*culprits));
	memcpy(trial->members + first, culprits + first + length,
	       (left - first) * sizeof(*culprits));
	if (problem_init(&problem, &scratch, trial->buffers, trial->members, left))
		return -ENOMEM;
	trial->effort->spent += PROBLEM_WORK_PER_PIECE * problem.piece_count;
	ret = search_fit(&problem, trial->capacity, trial->patience, trial->effort, trial->offsets);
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

int blame_narrow(const struct vramp_buffer *buffers, uint64_t capacity, struct effort *effort,
		 uint32_t *culprits, uint32_t *count)
{
	SCOPED_ARRAYS(scratch);
	uint64_t work = LEAST_WORK + 4 * effort->spent;
	struct trial trial = {
		.buffers = buffers,
		.capacity = capacity,
		.patience = work / 16,
		.effort = effort,
		.members = arrays_add(&scratch, *count, sizeof(*trial.members)),
		.offsets = arrays_add(&scratch, *count, sizeof(*trial.offsets)),
	};
	struct keyed *order = arrays_add(&scratch, *count, sizeof(*order));
	int ret;

	if (scratch.error)
		return scratch.error;
	effort->limit = min_u64(effort->limit, effort->spent + work);
	for (uint32_t i = 0; i < *count; i++)
		order[i] = (struct keyed){ order_time(buffers[culprits[i]].lower), 0, culprits[i] };
	order_sort(order, *count);
	for (uint32_t i = 0; i < *count; i++)
		culprits[i] = order[i].index;
	ret = narrow(&trial, culprits, count);
	qsort(culprits, *count, sizeof(*culprits), order_compare_u32);
	return ret;
}
