// SPDX-License-Identifier: MIT
/* Linked into a copy of the library, whose leases then end without waiting for their streams. */
#include "cache/state/cache.h"

int __wrap_fences_record(struct vramp_cache *cache, struct lease *lease);

int __wrap_fences_record(struct vramp_cache *cache, struct lease *lease)
{
	(void)cache;
	lease->stream_count = 0;
	return 0;
}
