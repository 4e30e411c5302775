/* SPDX-License-Identifier: MIT */
/* A small tier beside memory that obeys its loads and moves, and what must be true of the two. */
#ifndef TESTS_CORE_SHADOW_H
#define TESTS_CORE_SHADOW_H

#include "core/tier.h"

#define PAGES 64
#define ZONES 3
#define ADDRESSES 1024

struct shadow {
	struct tier tier;
	bool defined[PAGES];
	bool has_bytes[PAGES];
	uint64_t held_at[PAGES];
	uint64_t dropped; /* pages whose bytes the tier said it dropped */

	/* For each address: which range of its zone it is in, from 1, and whose byte it holds. */
	uint16_t range[ZONES][ADDRESSES];
	uint32_t memory[ZONES][ADDRESSES];
};

void shadow_init(struct shadow *shadow, struct tier_options options);

/* Carries out what the last claim or vacating left to do. */
void shadow_move(struct shadow *shadow);
void shadow_load(struct shadow *shadow, uint32_t page);

void shadow_check(const struct shadow *shadow);

#endif
