// SPDX-License-Identifier: MIT
/* First in, first out. It leaves a node's history alone, so it can serve beside any policy. */
#include "policy/fifo.h"

#include "policy/state.h"

static struct policy *fifo_create(const struct policy_options *options)
{
	struct fifo *fifo = policy_alloc(&policy_fifo, sizeof(*fifo));

	(void)options;
	if (!fifo)
		return NULL;
	fifo->queue = EMPTY_QUEUE;
	return &fifo->policy;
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

void fifo_unpark(struct policy *policy, uint32_t page, uint32_t size)
{
	(void)size;
	queue_prepend(fifo_queue(policy), policy->nodes, page);
}

const struct policy_ops policy_fifo = {
	.name = "fifo",
	.create = fifo_create,
	.destroy = policy_free,
	.admit = fifo_admit,
	.victim = fifo_victim,
	.foresee = queue_foresee,
	.remove = fifo_remove,
	.park = fifo_remove,
	.unpark = fifo_unpark,
};
