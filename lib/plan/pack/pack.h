/* SPDX-License-Identifier: MIT */
/* What the planner knows of a packing beyond the public calls. */
#ifndef PLAN_PACK_PACK_H
#define PLAN_PACK_PACK_H

#include <vramp/packing.h>

size_t packing_buffer_count(const struct vramp_packing *packing);

#endif
