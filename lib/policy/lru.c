// SPDX-License-Identifier: MIT
/*
 * Least recently used. Each use adds the page to a log and blanks its older entry, so the next
 * victims lie side by side, where a linked list would wait on memory for each in turn.
 *
 * A node's `next` is the number of its entry.
 */
#include "base/column.h"
#include "base/numbers.h"
#include "policy/policy.h"

/* The log is full at this many entries for each page, and some extra. */
#define ENTRIES_PER_PAGE 3
#define EXTRA_ENTRIES 64

/* A far page is between these numbers of entries ahead, and is near so many victims later. */
#define LEAST_AHEAD 32
#define MOST_AHEAD 128
#define NEAR_DELAY 8

/* Numbers wrap around early, so that no fault there can hide. */
#define FIRST_NUMBER ((uint32_t)-1000)

struct lru {
	struct policy policy;
	uint32_t *log;
	size_t capacity;
	size_t head; /* all before it are blank */
	size_t tail;
	size_t pages;
	uint32_t first_number;

	size_t ahead;
	uint32_t foreseen[NEAR_DELAY];
	uint32_t outlooks;
};

static void lru_init(struct policy *policy, const struct policy_options *options)
{
	(void)options;
	((struct lru *)policy)->first_number = FIRST_NUMBER;
}

static void lru_release(struct policy *policy)
{
	struct lru *lru = (struct lru *)policy;

	column_free(lru->log, lru->capacity);
}

static int lru_reserve(struct policy *policy, size_t pages)
{
	struct lru *lru = (struct lru *)policy;

	return column_reserve(lru->log, lru->capacity, ENTRIES_PER_PAGE * pages + EXTRA_ENTRIES);
}

static void drop_blanks(struct lru *lru)
{
	size_t kept = 0;

	for (size_t i = lru->head; i < lru->tail; i++) {
		lru->log[kept] = lru->log[i];
		kept += lru->log[kept] != NO_PAGE;
	}
	for (size_t i = 0; i < kept; i++)
		lru->policy.nodes[lru->log[i]].next = lru->first_number + (uint32_t)i;
	lru->tail = kept;
}

/* Dropping blanks writes to every page's node, so it is enough to slide where that gains room. */
static __attribute__((noinline)) void tidy(struct lru *lru)
{
	if (lru->tail - lru->head + lru->pages / 2 > ENTRIES_PER_PAGE * lru->pages) {
		drop_blanks(lru);
	} else {
		lru->tail -= lru->head;
		lru->first_number += (uint32_t)lru->head;
		memmove(lru->log, &lru->log[lru->head], lru->tail * sizeof(*lru->log));
	}
	lru->head = 0;
	lru->ahead = 0;
}

static inline void append(struct lru *lru, uint32_t page)
{
	lru->policy.nodes[page].next = lru->first_number + (uint32_t)lru->tail;
	lru->log[lru->tail++] = page;
	if (lru->tail >= ENTRIES_PER_PAGE * lru->pages + EXTRA_ENTRIES)
		tidy(lru);
}

static void blank(struct lru *lru, uint32_t page)
{
	lru->log[lru->policy.nodes[page].next - lru->first_number] = NO_PAGE;
}

/* A parked page was in use until now, so it returns as the newest. */
static void lru_unpark(struct policy *policy, uint32_t page)
{
	struct lru *lru = (struct lru *)policy;

	lru->pages++;
	append(lru, page);
}

static void lru_admit(struct policy *policy, const struct policy_use *use)
{
	lru_unpark(policy, use->page);
}

static void lru_touch(struct policy *policy, const struct policy_use *use)
{
	blank((struct lru *)policy, use->page);
	append((struct lru *)policy, use->page);
}

static void lru_remove(struct policy *policy, uint32_t page, uint32_t size)
{
	struct lru *lru = (struct lru *)policy;

	(void)size;
	blank(lru, page);
	lru->head += lru->policy.nodes[page].next - lru->first_number == lru->head;
	lru->pages--;
}

/* Up to three. Whether an entry is blank cannot be predicted, so this does not branch. */
static size_t blanks_at(const uint32_t *log)
{
	size_t one = log[0] == NO_PAGE;

	return one + ((log[0] & log[1]) == NO_PAGE) + ((log[0] & log[1] & log[2]) == NO_PAGE);
}

static uint32_t lru_victim(struct policy *policy)
{
	struct lru *lru = (struct lru *)policy;
	size_t head = lru->head;

	if (!lru->pages)
		return NO_PAGE;
	if (head + LEAST_AHEAD < lru->tail)
		head += blanks_at(&lru->log[head]);
	while (lru->log[head] == NO_PAGE)
		head++;
	lru->head = head;
	return lru->log[head];
}

static struct outlook lru_foresee(struct policy *policy, uint32_t victim)
{
	struct lru *lru = (struct lru *)policy;
	uint32_t *foreseen = &lru->foreseen[lru->outlooks++ % NEAR_DELAY];
	struct outlook outlook = { .near = *foreseen, .far = NO_PAGE };
	size_t ahead = max_u64(lru->ahead, lru->head + LEAST_AHEAD);

	(void)victim;
	if (ahead < lru->head + MOST_AHEAD && ahead + LEAST_AHEAD < lru->tail) {
		ahead += blanks_at(&lru->log[ahead]);
		outlook.far = lru->log[ahead];
		lru->ahead = ahead + 1;
	}
	*foreseen = outlook.far;
	return outlook;
}

const struct policy_ops policy_lru = {
	.name = "lru",
	.bytes = sizeof(struct lru),
	.init = lru_init,
	.release = lru_release,
	.reserve = lru_reserve,
	.admit = lru_admit,
	.touch = lru_touch,
	.victim = lru_victim,
	.foresee = lru_foresee,
	.remove = lru_remove,
	.park = lru_remove,
	.unpark = lru_unpark,
};
