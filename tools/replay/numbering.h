/* SPDX-License-Identifier: MIT */
/* Numbers keys densely from 0, in the order in which they first come. */
#ifndef TOOLS_REPLAY_NUMBERING_H
#define TOOLS_REPLAY_NUMBERING_H

#include <stdbool.h>
#include <vramp/common.h>

struct numbered_key {
	struct vramp_key key;
	uint64_t bytes; /* the caller's; 0 at first */
};

/* Starts zeroed. */
struct numbering {
	struct numbered_key *keys;
	uint32_t count;
	uint32_t *table; /* a number plus one, or 0; never more than half full */
	size_t table_size;
};

uint32_t number_of(struct numbering *numbering, struct vramp_key key);
bool number_if_known(const struct numbering *numbering, struct vramp_key key, uint32_t *number);
void numbering_free(struct numbering *numbering);

#endif
