// SPDX-License-Identifier: MIT
#include "plan/pack/profile.h"

#include <string.h>

struct profile profile_start(uint64_t *memory, size_t width)
{
	memset(memory, 0, 2 * width * sizeof(*memory));
	return (struct profile){ memory, width };
}

void profile_raise(struct profile profile, struct span span, uint64_t level)
{
	size_t left = profile.width + span.first, right = profile.width + span.end;

	for (; left < right; left = (left + 1) / 2, right /= 2) {
		if (left & 1)
			profile.tree[left] = max_u64(profile.tree[left], level);
		if (right & 1)
			profile.tree[right - 1] = max_u64(profile.tree[right - 1], level);
	}
}

uint64_t *profile_finish(struct profile profile)
{
	uint64_t *tree = profile.tree;

	for (size_t at = 2; at < 2 * profile.width; at++)
		tree[at] = max_u64(tree[at], tree[at / 2]);
	for (size_t at = profile.width - 1; at; at--)
		tree[at] = max_u64(tree[2 * at], tree[2 * at + 1]);
	return tree + profile.width;
}

uint64_t profile_highest(struct profile profile, struct span span)
{
	size_t left = profile.width + span.first, right = profile.width + span.end;
	uint64_t level = 0;

	for (; left < right; left = (left + 1) / 2, right /= 2) {
		if (left & 1)
			level = max_u64(level, profile.tree[left]);
		if (right & 1)
			level = max_u64(level, profile.tree[right - 1]);
	}
	return level;
}
