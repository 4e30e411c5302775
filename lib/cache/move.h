/* SPDX-License-Identifier: MIT */
/* Moving pages within a tier, to join its holes. */
#ifndef CACHE_MOVE_H
#define CACHE_MOVE_H

#include "cache/cache.h"

/* Makes the moves that the tier left. Pages whose move fails lose their bytes. */
int moves_make(struct vramp_cache *cache, enum vramp_tier tier);

#endif
