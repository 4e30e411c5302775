// SPDX-License-Identifier: MIT
/* Of the few least recently used pages, evicts the one that has been used least often. */
#include "policy/fifo.h"
#include "policy/state.h"

#define CANDIDATES 8

static struct policy *adaptive_create(const struct policy_options *options)
{
	struct policy *policy = fifo_create(options);

	if (policy)
		policy->ops = &policy_adaptive;
	return policy;
}

static void adaptive_admit(struct policy *policy, const struct policy_use *use)
{
	policy->nodes[use->page].history[0]++;
	fifo_admit(policy, use);
}

static void adaptive_touch(struct policy *policy, const struct policy_use *use)
{
	fifo_remove(policy, use->page, use->size);
	adaptive_admit(policy, use);
}

static uint32_t adaptive_victim(struct policy *policy)
{
	const struct policy_node *nodes = policy->nodes;
	uint32_t victim = fifo_victim(policy);
	uint32_t page = victim;

	for (int i = 0; i < CANDIDATES && page != NO_PAGE; i++, page = nodes[page].next)
		if (nodes[page].history[0] < nodes[victim].history[0])
			victim = page;
	return victim;
}

const struct policy_ops policy_adaptive = {
	.name = "adaptive",
	.create = adaptive_create,
	.destroy = policy_free,
	.admit = adaptive_admit,
	.touch = adaptive_touch,
	.victim = adaptive_victim,
	.remove = fifo_remove,
	.park = fifo_remove,
	.unpark = fifo_unpark,
};
