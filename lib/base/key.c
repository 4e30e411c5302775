// SPDX-License-Identifier: MIT
#include <vramp/common.h>
#include <xxhash.h>

struct vramp_key vramp_key_from(const void *data, size_t bytes)
{
	XXH128_hash_t hash = XXH3_128bits(data, bytes);

	return (struct vramp_key){ .high = hash.high64, .low = hash.low64 };
}
