/* SPDX-License-Identifier: MIT */
/* Lowers a plan by planning again, only what lies under its peaks. */
#ifndef PLAN_PACK_REPAIR_H
#define PLAN_PACK_REPAIR_H

#include "plan/pack/search.h"

struct repair;

/* `offsets` is a valid plan, which only the repair may change from now on. It stays valid. */
int repair_open(const struct problem *problem, uint64_t *offsets, struct repair **out);
void repair_close(struct repair *repair);

/*
 * Brings every peak down to the capacity, giving each search `patience`. Returns an outcome or
 * -ENOMEM. The plan never gets higher.
 */
int repair_fit(struct repair *repair, uint64_t capacity, uint64_t patience, struct effort *effort);

/* After SEARCH_CANNOT_FIT: writes the indexes of buffers that prove it, and returns how many. */
uint32_t repair_culprits(const struct repair *repair, uint32_t *buffers);

#endif
