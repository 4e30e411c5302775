// SPDX-License-Identifier: MIT
/* First in, first out. It leaves a node's history alone, so it can serve beside any policy. */
#include "policy/fifo.h"

static void fifo_init(struct policy *policy, const struct policy_options *options)
{
	(void)options;
	*fifo_queue(policy) = EMPTY_QUEUE;
}

void fifo_admit(struct policy *policy, const struct policy_use *use)
{
	queue_append(fifo_queue(policy), policy->nodes, use->page);
}

uint32_t fifo_victim(struct policy *policy)
{
	return fifo_queue(policy)->head;
}

void fifo_remove(struct policy *policy, uint32_t page, uint32_t size)
{
	(void)size;
	queue_remove(fifo_queue(policy), policy->nodes, page);
}

void fifo_unpark(struct policy *policy, uint32_t page)
{
	queue_prepend(fifo_queue(policy), policy->nodes, page);
}

const struct policy_ops policy_fifo = {
	.name = "fifo",
	.bytes = sizeof(struct fifo),
	.init = fifo_init,
	.admit = fifo_admit,
	.victim = fifo_victim,
	.foresee = queue_foresee,
	.remove = fifo_remove,
	.park = fifo_remove,
	.unpark = fifo_unpark,
};
