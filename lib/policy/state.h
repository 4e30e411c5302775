/* SPDX-License-Identifier: MIT */
/* What the policies share, and their owners do not need. */
#ifndef POLICY_STATE_H
#define POLICY_STATE_H

#include <stdlib.h>
#include <string.h>

#include "policy/policy.h"

extern const struct policy_ops policy_lru;
extern const struct policy_ops policy_pinned_recent_fifo;
extern const struct policy_ops policy_s3fifo;
extern const struct policy_ops policy_adaptive;
extern const struct policy_ops policy_optimal;

/* A zeroed state of `size` bytes that starts with a struct policy, or NULL. */
static inline void *policy_alloc(const struct policy_ops *ops, size_t size)
{
	struct policy *policy = calloc(1, size);

	if (policy)
		policy->ops = ops;
	return policy;
}

static inline void policy_free(struct policy *policy)
{
	free(policy);
}

/* The first two words of a node's history, as one number. */
static inline uint64_t history_read_wide(const struct policy_node *node)
{
	uint64_t value;

	memcpy(&value, node->history, sizeof(value));
	return value;
}

static inline void history_write_wide(struct policy_node *node, uint64_t value)
{
	memcpy(node->history, &value, sizeof(value));
}

#endif
