// SPDX-License-Identifier: MIT
#include "policy/policy.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"

static const struct policy_ops *const policies[] = {
	&policy_fifo,	&policy_lru,	  &policy_pinned_recent_fifo,
	&policy_s3fifo, &policy_adaptive, &policy_optimal,
};

int policy_find(const char *name, const struct policy_ops **ops)
{
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		if (!strcmp(name, policies[i]->name)) {
			*ops = policies[i];
			return 0;
		}
	}
	return fail(
		EINVAL,
		"no policy is named \"%s\": use fifo, lru, pinned-recent-fifo, s3fifo, adaptive, "
		"schedule (in a live cache only) or optimal (in a replay only)",
		name);
}

struct policy *policy_create(const struct policy_ops *ops, const struct policy_options *options)
{
	struct policy *policy = calloc(1, ops->bytes);

	if (!policy)
		return NULL;
	policy->ops = ops;
	if (ops->init)
		ops->init(policy, options);
	return policy;
}

void policy_destroy(struct policy *policy)
{
	if (policy && policy->ops->release)
		policy->ops->release(policy);
	free(policy);
}
