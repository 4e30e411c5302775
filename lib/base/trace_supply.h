/* SPDX-License-Identifier: MIT */
/*
 * Grows and maps a whole recording's file ahead of its writer, on a thread of its own: new pages
 * cost the kernel more than their events cost us, and a slow disk would hold the cache's lock.
 */
#ifndef BASE_TRACE_SUPPLY_H
#define BASE_TRACE_SUPPLY_H

#include <stdint.h>

struct trace_supply;

/* Blocks lie end to end from `offset`. The descriptor stays the caller's. */
int trace_supply_open(int fd, uint64_t offset, uint64_t block_bytes, struct trace_supply **result);
void trace_supply_close(struct trace_supply *supply);

/* Gives the next block for the last, or fails with no message and the last still mapped. */
int trace_supply_take(struct trace_supply *supply, void **block);

#endif
