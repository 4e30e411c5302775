// SPDX-License-Identifier: MIT
/*
 * Belady's rule: evict the page whose next use is furthest away. With equal sizes no policy that
 * admits every miss does better; with mixed sizes it is only a reference.
 *
 * The pages form a binary heap. A node's `next` is its position there.
 */
#include <stdlib.h>

#include "base/array.h"
#include "policy/policy.h"

struct heap_entry {
	uint64_t next_use;
	uint32_t page;
};

struct optimal {
	struct policy policy;
	struct heap_entry *heap;
	size_t count;
	size_t heap_capacity;
};

static void optimal_release(struct policy *policy)
{
	free(((struct optimal *)policy)->heap);
}

static int optimal_reserve(struct policy *policy, size_t pages)
{
	struct optimal *optimal = (struct optimal *)policy;

	return array_reserve(optimal->heap, optimal->heap_capacity, pages);
}

static void put(struct optimal *optimal, size_t position, struct heap_entry entry)
{
	optimal->heap[position] = entry;
	optimal->policy.nodes[entry.page].next = (uint32_t)position;
}

/* Fills the hole at `position` with `entry`, moving it up or down to where it belongs. */
static void settle(struct optimal *optimal, size_t position, struct heap_entry entry)
{
	const struct heap_entry *heap = optimal->heap;

	while (position && heap[(position - 1) / 2].next_use < entry.next_use) {
		put(optimal, position, heap[(position - 1) / 2]);
		position = (position - 1) / 2;
	}
	for (size_t child; (child = 2 * position + 1) < optimal->count; position = child) {
		if (child + 1 < optimal->count && heap[child + 1].next_use > heap[child].next_use)
			child++;
		if (heap[child].next_use <= entry.next_use)
			break;
		put(optimal, position, heap[child]);
	}
	put(optimal, position, entry);
}

static void optimal_admit(struct policy *policy, const struct policy_use *use)
{
	struct optimal *optimal = (struct optimal *)policy;

	settle(optimal, optimal->count++, (struct heap_entry){ use->next_use, use->page });
}

static void optimal_touch(struct policy *policy, const struct policy_use *use)
{
	settle((struct optimal *)policy, policy->nodes[use->page].next,
	       (struct heap_entry){ use->next_use, use->page });
}

static uint32_t optimal_victim(struct policy *policy)
{
	const struct optimal *optimal = (struct optimal *)policy;

	return optimal->count ? optimal->heap[0].page : NO_PAGE;
}

/* The next use goes into the page's history, in case it is only being parked. */
static void optimal_remove(struct policy *policy, uint32_t page, uint32_t size)
{
	struct optimal *optimal = (struct optimal *)policy;
	size_t position = policy->nodes[page].next;

	(void)size;
	history_write_wide(&policy->nodes[page], optimal->heap[position].next_use);
	if (position != --optimal->count)
		settle(optimal, position, optimal->heap[optimal->count]);
}

static void optimal_unpark(struct policy *policy, uint32_t page)
{
	struct policy_use use = { .page = page,
				  .next_use = history_read_wide(&policy->nodes[page]) };

	optimal_admit(policy, &use);
}

const struct policy_ops policy_optimal = {
	.name = "optimal",
	.needs_future = true,
	.bytes = sizeof(struct optimal),
	.release = optimal_release,
	.reserve = optimal_reserve,
	.admit = optimal_admit,
	.touch = optimal_touch,
	.victim = optimal_victim,
	.remove = optimal_remove,
	.park = optimal_remove,
	.unpark = optimal_unpark,
};
