// SPDX-License-Identifier: MIT
#include "store/folder/runs.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* Runs from this bin up, of 128 KiB, are read as fast as longer ones. */
#define LONG_BIN 5
#define MOST_TRIED 8

static unsigned int bin_of(uint64_t blocks)
{
	return 63 - __builtin_clzll(blocks);
}

static void bin(struct runs *runs, uint32_t id)
{
	struct run *run = &runs->by_id[id];
	unsigned int index = bin_of(run->blocks);

	run->free = true;
	run->previous = NO_RUN;
	run->next = runs->bins[index];
	if (run->next != NO_RUN)
		runs->by_id[run->next].previous = id;
	runs->bins[index] = id;
	runs->bin_blocks[index] += run->blocks;
	runs->free_blocks += run->blocks;
}

static void unbin(struct runs *runs, uint32_t id)
{
	struct run *run = &runs->by_id[id];
	unsigned int index = bin_of(run->blocks);

	run->free = false;
	if (run->next != NO_RUN)
		runs->by_id[run->next].previous = run->previous;
	if (run->previous != NO_RUN)
		runs->by_id[run->previous].next = run->next;
	else
		runs->bins[index] = run->next;
	run->next = NO_RUN;
	runs->bin_blocks[index] -= run->blocks;
	runs->free_blocks -= run->blocks;
}

static void retire(struct runs *runs, uint32_t id)
{
	runs->by_id[id] = (struct run){ .next = runs->spare };
	runs->spare = id;
}

static int new_id(struct runs *runs, uint32_t *id)
{
	int ret;

	if (runs->spare != NO_RUN) {
		*id = runs->spare;
		runs->spare = runs->by_id[*id].next;
		return 0;
	}
	ret = runs->count < INT32_MAX ? array_reserve(runs->by_id, runs->capacity, runs->count + 1)
				      : fail_no_memory();
	if (!ret)
		*id = runs->count++;
	return ret;
}

/* Either may be NO_RUN. */
static void adjoin(struct runs *runs, uint32_t below, uint32_t above)
{
	if (below != NO_RUN)
		runs->by_id[below].above = above;
	if (above != NO_RUN)
		runs->by_id[above].below = below;
	else
		runs->top = below;
}

static void append(struct runs *runs, uint32_t id, uint64_t blocks)
{
	runs->by_id[id].start = runs->blocks;
	runs->by_id[id].blocks = blocks;
	runs->blocks += blocks;
	adjoin(runs, runs->top, id);
	adjoin(runs, id, NO_RUN);
}

static bool is_free(const struct runs *runs, uint32_t id)
{
	return id != NO_RUN && runs->by_id[id].free;
}

static void absorb_above(struct runs *runs, uint32_t id)
{
	uint32_t above = runs->by_id[id].above;

	runs->by_id[id].blocks += runs->by_id[above].blocks;
	adjoin(runs, id, runs->by_id[above].above);
	retire(runs, above);
}

static void release(struct runs *runs, uint32_t id)
{
	uint32_t below = runs->by_id[id].below, above = runs->by_id[id].above;

	if (is_free(runs, above)) {
		unbin(runs, above);
		absorb_above(runs, id);
	}
	if (is_free(runs, below)) {
		unbin(runs, below);
		absorb_above(runs, below);
		id = below;
	}
	bin(runs, id);
}

int runs_take_new(struct runs *runs, uint64_t blocks, uint32_t *id)
{
	int ret = new_id(runs, id);

	if (ret)
		return ret;
	runs->by_id[*id] = (struct run){ .next = NO_RUN };
	append(runs, *id, blocks);
	return 0;
}

int runs_extend(struct runs *runs, uint64_t blocks)
{
	uint32_t id;
	int ret = blocks ? runs_take_new(runs, blocks, &id) : 0;

	if (!ret && blocks)
		release(runs, id);
	return ret;
}

void runs_trim(struct runs *runs, uint64_t blocks)
{
	uint32_t id = runs->top;
	struct run *top = &runs->by_id[id];

	unbin(runs, id);
	top->blocks = blocks - top->start;
	runs->blocks = blocks;
	if (top->blocks) {
		bin(runs, id);
	} else {
		adjoin(runs, top->below, NO_RUN);
		retire(runs, id);
	}
}

static void chain_page(struct runs *runs, const struct listed_page *page)
{
	for (uint32_t i = 0; i < page->run_count; i++) {
		runs->by_id[page->runs[i].slot] = (struct run){
			.blocks = page->runs[i].record.blocks,
			.next = i + 1 < page->run_count ? page->runs[i + 1].slot : NO_RUN,
		};
	}
}

int runs_load(struct runs *runs, const struct catalog *catalog)
{
	int ret;

	*runs = (struct runs){ .count = catalog->slots, .spare = NO_RUN, .top = NO_RUN };
	memset(runs->bins, 0xff, sizeof(runs->bins));
	ret = array_grow(&runs->by_id, &runs->capacity, runs->count, sizeof(*runs->by_id));
	if (ret)
		return ret;
	memset(runs->by_id, 0, runs->count * sizeof(*runs->by_id));
	for (size_t i = 0; i < catalog->page_count; i++) {
		if (catalog->pages[i].state == LISTED_WHOLE)
			chain_page(runs, &catalog->pages[i]);
	}
	for (uint32_t id = runs->count; id--;) {
		if (!runs->by_id[id].blocks)
			retire(runs, id);
	}
	for (size_t i = 0; !ret && i < catalog->placed_count; i++) {
		const struct listed_run *run = catalog->placed[i];

		ret = runs_extend(runs, run->record.start - runs->blocks);
		append(runs, run->slot, run->record.blocks);
	}
	return ret ? ret : runs_extend(runs, catalog->data_blocks - runs->blocks);
}

void runs_destroy(struct runs *runs)
{
	free(runs->by_id);
}

/* A small free run that takes them all, or NO_RUN. */
static uint32_t find_fit(const struct runs *runs, uint64_t blocks)
{
	unsigned int index = bin_of(blocks);
	uint32_t id = runs->bins[index];

	for (int tried = 0; id != NO_RUN && tried < MOST_TRIED; tried++) {
		if (runs->by_id[id].blocks >= blocks)
			return id;
		id = runs->by_id[id].next;
	}
	while (++index < RUN_BINS) {
		if (runs->bins[index] != NO_RUN)
			return runs->bins[index];
	}
	return NO_RUN;
}

static uint32_t find_longest(const struct runs *runs)
{
	unsigned int index = RUN_BINS - 1;

	while (index && runs->bins[index] == NO_RUN)
		index--;
	return runs->bins[index];
}

bool runs_fit_well(const struct runs *runs, uint64_t blocks)
{
	uint64_t in_long_runs = 0;

	for (unsigned int index = LONG_BIN; index < RUN_BINS; index++)
		in_long_runs += runs->bin_blocks[index];
	return in_long_runs >= blocks || find_fit(runs, blocks) != NO_RUN;
}

/* Takes a free run, or its lower part. */
static int take_part(struct runs *runs, uint32_t id, uint64_t blocks)
{
	uint32_t rest = NO_RUN;
	int ret = runs->by_id[id].blocks > blocks ? new_id(runs, &rest) : 0;
	struct run *run = &runs->by_id[id];

	if (ret)
		return ret;
	unbin(runs, id);
	if (rest == NO_RUN)
		return 0;
	runs->by_id[rest].start = run->start + blocks;
	runs->by_id[rest].blocks = run->blocks - blocks;
	run->blocks = blocks;
	adjoin(runs, rest, run->above);
	adjoin(runs, id, rest);
	bin(runs, rest);
	return 0;
}

int runs_take(struct runs *runs, uint64_t blocks, uint32_t *first)
{
	uint32_t last = NO_RUN;

	*first = NO_RUN;
	while (blocks) {
		uint32_t id = find_fit(runs, blocks);
		int ret;

		if (id == NO_RUN)
			id = find_longest(runs);
		ret = take_part(runs, id, blocks);
		if (ret) {
			runs_give(runs, *first);
			return ret;
		}
		if (last == NO_RUN)
			*first = id;
		else
			runs->by_id[last].next = id;
		last = id;
		blocks -= runs->by_id[id].blocks;
	}
	return 0;
}

void runs_give(struct runs *runs, uint32_t first)
{
	for (uint32_t id = first, next; id != NO_RUN; id = next) {
		next = runs->by_id[id].next;
		release(runs, id);
	}
}

uint64_t runs_reach(const struct runs *runs)
{
	return is_free(runs, runs->top) ? runs->by_id[runs->top].start : runs->blocks;
}
