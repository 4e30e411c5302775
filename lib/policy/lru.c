// SPDX-License-Identifier: MIT
/* Least recently used: a queue in which every use sends a page to the tail. */
#include "policy/fifo.h"
#include "policy/state.h"

static struct policy *lru_create(const struct policy_options *options)
{
	struct policy *policy = fifo_create(options);

	if (policy)
		policy->ops = &policy_lru;
	return policy;
}

static void lru_touch(struct policy *policy, const struct policy_use *use)
{
	queue_move_to_tail(fifo_queue(policy), policy->nodes, use->page);
}

/* It was in use until now. */
static void lru_unpark(struct policy *policy, uint32_t page, uint32_t size)
{
	(void)size;
	queue_append(fifo_queue(policy), policy->nodes, page);
}

const struct policy_ops policy_lru = {
	.name = "lru",
	.keeps_queues = true,
	.create = lru_create,
	.destroy = policy_free,
	.admit = fifo_admit,
	.touch = lru_touch,
	.victim = fifo_victim,
	.remove = fifo_remove,
	.park = fifo_remove,
	.unpark = lru_unpark,
};
