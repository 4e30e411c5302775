// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cache/api/api.h"

#define MAX_ALIGNMENT (2 * MIB)
#define MAX_KEYS_PER_CALL (1 << 26)

int check_tier(uint32_t tier)
{
	return tier < TIER_COUNT ? 0 : fail(EINVAL, "there is no tier %u", tier);
}

int check_owner(const char *owner)
{
	if (owner && strnlen(owner, VRAMP_OWNER_MAX + 1) > VRAMP_OWNER_MAX)
		return fail(E2BIG, "an owner's name has at most %d bytes", VRAMP_OWNER_MAX);
	return 0;
}

int check_keys(const struct vramp_key *keys, size_t count)
{
	if (count && !keys)
		return fail(EINVAL, "the keys are NULL");
	if (count > MAX_KEYS_PER_CALL)
		return fail(E2BIG, "a call takes at most %d keys, not %zu", MAX_KEYS_PER_CALL,
			    count);
	return 0;
}

int check_alignment(uint64_t *alignment)
{
	if (*alignment && (!is_power_of_two(*alignment) || *alignment > MAX_ALIGNMENT))
		return fail(EINVAL, "an alignment of %" PRIu64 " is not a power of two up to 2 MiB",
			    *alignment);
	*alignment = max_u64(*alignment, UNIT);
	return 0;
}

int pages_allocate(const struct vramp_key *keys, size_t count, uint32_t **pages)
{
	int ret = check_keys(keys, count);

	*pages = ret ? NULL : malloc((count + 1) * sizeof(**pages));
	return ret || *pages ? ret : fail_no_memory();
}

int pages_list(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t **pages)
{
	int ret = pages_allocate(keys, count, pages);

	return ret ? ret : pages_find(cache, keys, count, *pages);
}
