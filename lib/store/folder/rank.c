// SPDX-License-Identifier: MIT
#include "store/folder/rank.h"

/* A use takes one tick, which only puts uses in order. */
#define TICKS_PER_BLOCK 16
#define YOUTH_DIVISOR 32

/*
 * From USED up, a history counts uses. Below that it is of an unused page, and counts the pages
 * from its nearest used ancestor.
 */
#define USED 128
#define MOST_USES 8

static unsigned int log2_of(unsigned int value)
{
	return 31 - __builtin_clz(value);
}

static uint8_t after_use(uint8_t history)
{
	return history < USED ? USED : min_u64(history + 1, USED + MOST_USES - 1);
}

uint8_t rank_begin(const uint8_t *parent, const uint8_t *when_evicted)
{
	if (when_evicted)
		return after_use(*when_evicted);
	if (!parent)
		return 0;
	return *parent >= USED ? 1 : min_u64(*parent + 1, USED - 1);
}

void rank_write(struct record *head, uint64_t *clock)
{
	*clock += blocks_of(head->bytes) * TICKS_PER_BLOCK;
	head->used_at = LOW_BITS(*clock, COUNT_BITS);
}

void rank_use(struct record *head, uint64_t *clock)
{
	head->used_at = LOW_BITS(++*clock, COUNT_BITS);
	head->history = after_use(head->history);
}

/* In quarters of the room. The figures were chosen on Mooncake's conversation trace. */
static int bonus(uint8_t history, bool had_child)
{
	if (history >= USED)
		return 2 * (int)log2_of(min_u64(history - USED + 1, MOST_USES));
	/* A prompt's last block is seldom full, so the next prompt has another in its place. */
	if (!had_child)
		return -8;
	return -(int)log2_of(1 + history);
}

int64_t rank_score(uint64_t used_at, uint8_t history, bool has_parent, bool had_child,
		   uint64_t room)
{
	int quarters = has_parent || had_child ? bonus(history, had_child) : 0;

	return (int64_t)used_at + quarters * (int64_t)(room * TICKS_PER_BLOCK / 4);
}

bool rank_is_young(uint64_t used_at, uint64_t clock, uint64_t room)
{
	return used_at + room * TICKS_PER_BLOCK / YOUTH_DIVISOR > clock;
}
