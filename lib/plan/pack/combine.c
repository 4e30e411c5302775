// SPDX-License-Identifier: MIT
/* Temporaries of one colour, combined into as few allocations as a limit allows. */
#include <inttypes.h>

#include "base/abi.h"
#include "plan/pack/pack.h"

static int read_temporary(struct vramp_temporary *ours, const void *theirs, size_t size,
			  size_t index)
{
	int ret = abi_read_element(ours, sizeof(*ours), theirs, size, index);

	if (ret)
		return ret;
	if (ours->bytes > INT64_MAX || ours->alignment > INT64_MAX)
		return fail(EOVERFLOW, "temporary %zu: its size or alignment overflows 63 bits",
			    index);
	return abi_check_flags(ours->flags, VRAMP_TEMPORARY_OVERLAID);
}

/* Leaves in `allocation` the index of the allocation's first member, which holds its size. */
static int lay_out(struct vramp_temporary *all, const struct keyed *order, size_t count,
		   uint64_t limit)
{
	struct vramp_temporary *head = all;

	for (size_t i = 0; i < count; i++) {
		struct vramp_temporary *next = &all[order[i].index];
		bool overlaid = next->flags & VRAMP_TEMPORARY_OVERLAID;

		if (!i || order[i].major != order[i - 1].major ||
		    (limit && !overlaid && head->allocation_bytes + next->bytes >= limit)) {
			head = next;
			head->allocation_bytes = 0;
		}
		next->allocation = head - all;
		next->base =
			overlaid ? 0
				 : round_up(head->allocation_bytes, max_u64(next->alignment, 1));
		if (next->base > INT64_MAX - next->bytes)
			return fail(EOVERFLOW,
				    "temporary %" PRIu32 ": its allocation overflows 63 bits",
				    order[i].index);
		head->allocation_bytes = max_u64(head->allocation_bytes, next->base + next->bytes);
	}
	return 0;
}

static void number_allocations(struct vramp_temporary *all, size_t count)
{
	uint64_t allocations = 0;

	for (size_t i = 0; i < count; i++) {
		const struct vramp_temporary *head = &all[all[i].allocation];

		all[i].allocation = head == &all[i] ? allocations++ : head->allocation;
		all[i].allocation_bytes = head->allocation_bytes;
	}
}

int vramp_pack_combine(struct vramp_temporary *temporaries, size_t count, size_t temporary_size,
		       uint64_t limit)
{
	SCOPED_ARRAYS(scratch);
	struct vramp_temporary *all;
	struct keyed *order;
	int ret = check_array(temporaries, count, "temporaries");

	if (ret)
		return ret;
	all = arrays_add(&scratch, count, sizeof(*all));
	order = arrays_add(&scratch, count, sizeof(*order));
	if (scratch.error)
		return scratch.error;
	for (size_t i = 0; i < count; i++) {
		ret = read_temporary(&all[i], temporaries, temporary_size, i);
		if (ret)
			return ret;
		order[i] = (struct keyed){ (uint64_t)all[i].colour << 32 | all[i].flags, 0, i };
	}
	order_sort(order, count);
	ret = lay_out(all, order, count, limit);
	if (ret)
		return ret;
	number_allocations(all, count);
	for (size_t i = 0; i < count; i++)
		abi_write_element(temporaries, temporary_size, i, &all[i], sizeof(*all));
	return 0;
}
