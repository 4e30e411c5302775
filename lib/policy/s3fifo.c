// SPDX-License-Identifier: MIT
/*
 * S3-FIFO (Yang et al., SOSP 2023). New pages wait in a small queue. Those used again move on to
 * the main queue, where each use buys another round; the rest leave a ghost, and a page that
 * returns while its ghost lasts goes straight to the main queue.
 *
 * A ghost is a stamp in the page's own history: how much had left the small queue before it.
 */
#include "policy/queue.h"

#define SMALL_SHARE 10 /* a tenth of the capacity */
#define USES_TO_MOVE_ON 2
#define USES_MAX 3

/* While a page is resident. Otherwise the wide word is its ghost's stamp, or 0. */
enum history_word {
	SIZE,
	USES,
	QUEUE
};
enum queue_name {
	SMALL,
	MAIN,
	QUEUES
};

struct s3fifo {
	struct policy policy;
	struct page_queue queues[QUEUES];
	uint64_t small_size;   /* parked pages included */
	uint64_t dropped_size; /* all that ever left the small queue as a ghost */
};

static void s3fifo_init(struct policy *policy, const struct policy_options *options)
{
	struct s3fifo *s3 = (struct s3fifo *)policy;

	(void)options;
	s3->queues[SMALL] = EMPTY_QUEUE;
	s3->queues[MAIN] = EMPTY_QUEUE;
}

static struct page_queue *queue_of(struct policy *policy, uint32_t page)
{
	return &((struct s3fifo *)policy)->queues[policy->nodes[page].history[QUEUE]];
}

static bool has_ghost(const struct s3fifo *s3, const struct policy_node *node)
{
	uint64_t stamp = history_read_wide(node);
	uint64_t capacity = s3->policy.capacity;

	return stamp && s3->dropped_size - stamp <= capacity - capacity / SMALL_SHARE;
}

static void s3fifo_admit(struct policy *policy, const struct policy_use *use)
{
	struct s3fifo *s3 = (struct s3fifo *)policy;
	struct policy_node *node = &policy->nodes[use->page];

	node->history[QUEUE] = has_ghost(s3, node) ? MAIN : SMALL;
	node->history[USES] = 0;
	node->history[SIZE] = use->size;
	if (node->history[QUEUE] == SMALL)
		s3->small_size += use->size;
	queue_append(queue_of(policy, use->page), policy->nodes, use->page);
}

static void s3fifo_touch(struct policy *policy, const struct policy_use *use)
{
	uint32_t *uses = &policy->nodes[use->page].history[USES];

	*uses += *uses < USES_MAX;
}

static enum queue_name queue_to_shorten(const struct s3fifo *s3)
{
	if (s3->queues[SMALL].head == NO_PAGE)
		return MAIN;
	if (s3->queues[MAIN].head == NO_PAGE)
		return SMALL;
	return s3->small_size >= s3->policy.capacity / SMALL_SHARE ? SMALL : MAIN;
}

static uint32_t s3fifo_victim(struct policy *policy)
{
	struct s3fifo *s3 = (struct s3fifo *)policy;

	for (;;) {
		enum queue_name name = queue_to_shorten(s3);
		uint32_t page = s3->queues[name].head;
		struct policy_node *node;

		if (page == NO_PAGE)
			return NO_PAGE;
		node = &policy->nodes[page];
		if (node->history[USES] < (name == SMALL ? USES_TO_MOVE_ON : 1))
			return page;
		if (name == SMALL) {
			s3->small_size -= node->history[SIZE];
			node->history[QUEUE] = MAIN;
			node->history[USES] = 0;
		} else {
			node->history[USES]--;
		}
		queue_remove(&s3->queues[name], policy->nodes, page);
		queue_append(&s3->queues[MAIN], policy->nodes, page);
	}
}

static void s3fifo_park(struct policy *policy, uint32_t page, uint32_t size)
{
	(void)size;
	queue_remove(queue_of(policy, page), policy->nodes, page);
}

static void s3fifo_unpark(struct policy *policy, uint32_t page)
{
	queue_append(queue_of(policy, page), policy->nodes, page);
}

static void s3fifo_remove(struct policy *policy, uint32_t page, uint32_t size)
{
	struct s3fifo *s3 = (struct s3fifo *)policy;
	struct policy_node *node = &policy->nodes[page];
	uint64_t stamp = 0;

	s3fifo_park(policy, page, size);
	if (node->history[QUEUE] == SMALL) {
		s3->small_size -= node->history[SIZE];
		s3->dropped_size += size;
		stamp = s3->dropped_size;
	}
	history_write_wide(node, stamp);
}

const struct policy_ops policy_s3fifo = {
	.name = "s3fifo",
	.bytes = sizeof(struct s3fifo),
	.init = s3fifo_init,
	.admit = s3fifo_admit,
	.touch = s3fifo_touch,
	.victim = s3fifo_victim,
	.foresee = queue_foresee,
	.remove = s3fifo_remove,
	.park = s3fifo_park,
	.unpark = s3fifo_unpark,
};
