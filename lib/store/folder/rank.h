/* SPDX-License-Identifier: MIT */
/*
 * How long a page deserves to stay, from two fields of its head: `used_at`, on a clock of all
 * openers that runs with the blocks written, and a byte of `history`. Pages in no chain are in the
 * order of their last use. Others are moved ahead or back by a bounded share of the folder's room.
 */
#ifndef STORE_FOLDER_RANK_H
#define STORE_FOLDER_RANK_H

#include "store/folder/format.h"

/* A new page's history. Each argument is a history, or NULL for a page that is not known. */
uint8_t rank_begin(const uint8_t *parent, const uint8_t *when_evicted);
void rank_write(struct record *head, uint64_t *clock);
void rank_use(struct record *head, uint64_t *clock);

/* The least goes first. `room` is in blocks. */
int64_t rank_score(uint64_t used_at, uint8_t history, bool has_parent, bool had_child,
		   uint64_t room);
/* A young page goes only if there is no other, since its chain may still be growing. */
bool rank_is_young(uint64_t used_at, uint64_t clock, uint64_t room);

#endif
