/* SPDX-License-Identifier: MIT */
/* Keeps a named cache's status file current, from a thread of its own: calls do nothing for it. */
#ifndef CACHE_PUBLISHER_H
#define CACHE_PUBLISHER_H

#include "cache/cache.h"

/* Both without the lock. A cache that cannot publish logs why, and runs as well without. */
void publisher_start(struct vramp_cache *cache);
void publisher_stop(struct vramp_cache *cache);

#endif
