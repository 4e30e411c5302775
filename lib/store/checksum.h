/* SPDX-License-Identifier: MIT */
/* The XXH3-64 of a page's bytes, with the widest vectors that the processor has. */
#ifndef STORE_CHECKSUM_H
#define STORE_CHECKSUM_H

#include <stdint.h>
#include <xxhash.h>

/* Only some builds of libxxhash have it. The value is the same. */
XXH64_hash_t XXH3_64bits_withSeed_dispatch(const void *input, size_t len, XXH64_hash_t seed)
	__attribute__((weak));

static inline uint64_t checksum_of(const void *data, size_t bytes, uint64_t seed)
{
	return XXH3_64bits_withSeed_dispatch ? XXH3_64bits_withSeed_dispatch(data, bytes, seed)
					     : XXH3_64bits_withSeed(data, bytes, seed);
}

#endif
