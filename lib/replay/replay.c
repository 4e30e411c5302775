// SPDX-License-Identifier: MIT
/* Drives one tier of the core, and completes each of its actions at once. */
#include <inttypes.h>
#include <stdlib.h>
#include <vramp/page.h>
#include <vramp/replay.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/numbers.h"
#include "core/at_once.h"

/* How many requests ahead a page's records, and the requests, are fetched from memory. */
#define LOOKAHEAD 8
#define REQUEST_LOOKAHEAD 64
#define KNOWN_FLAGS (VRAMP_REQUEST_PARENT | VRAMP_REQUEST_FORGET)

struct vramp_replay {
	struct tier tier;
	bool counts_pages;
	uint64_t size;	/* of the tier */
	uint32_t pages; /* all below are defined; those not requested yet, with a size of 0 */

	uint64_t oversized;
	uint64_t resized;
	uint64_t bytes_loaded;
	uint64_t moved_size;

	/* The tier's used size, after each load since the first eviction. */
	uint64_t samples;
	uint64_t least_used;
	unsigned __int128 total_used;
};

static uint64_t unit_of(const struct vramp_replay *replay)
{
	return replay->counts_pages ? 1 : VRAMP_PAGE_ALIGNMENT;
}

int vramp_replay_open(const struct vramp_replay_options *user_options, struct vramp_replay **result)
{
	struct tier_options tier = { .cheap_moves = true };
	struct vramp_replay_options options;
	struct vramp_replay *replay;
	int ret;

	if (!result)
		return fail(EINVAL, "the place for the replay is NULL");
	*result = NULL;
	ret = abi_read_options(&options, user_options, VRAMP_REPLAY_PAGES);
	ret = ret ?: policy_find(options.policy ?: "adaptive", &tier.policy);
	if (ret)
		return ret;

	replay = calloc(1, sizeof(*replay));
	if (!replay)
		return fail_no_memory();
	replay->counts_pages = options.flags & VRAMP_REPLAY_PAGES;
	replay->size = min_u64(abi_budget(options.budget, 0) / unit_of(replay), TIER_MAX_ADDRESS);
	replay->least_used = UINT64_MAX;
	tier.policy_options = (struct policy_options){ options.seed, options.spared_pages };
	ret = tier_init(&replay->tier, &tier) ?: tier_prepare_growth(&replay->tier, 0);
	if (ret) {
		vramp_replay_close(replay);
		return ret;
	}
	if (replay->size)
		tier_grow(&replay->tier, 0, 0, replay->size, true);
	*result = replay;
	return 0;
}

void vramp_replay_close(struct vramp_replay *replay)
{
	if (!replay)
		return;
	tier_destroy(&replay->tier);
	free(replay);
}

static int define_up_to(struct vramp_replay *replay, uint32_t page)
{
	if (page >= VRAMP_REPLAY_MAX_PAGES)
		return fail(E2BIG,
			    "page %" PRIu32 " is not below the limit of %" PRIu32
			    ": number the pages densely from 0",
			    page, VRAMP_REPLAY_MAX_PAGES);
	for (; replay->pages <= page; replay->pages++) {
		int ret = tier_define(&replay->tier, replay->pages, 0, 1, 0);

		if (ret)
			return ret;
	}
	return 0;
}

static uint32_t size_of(const struct vramp_replay *replay, const struct vramp_request *request)
{
	return replay->counts_pages ? 1
				    : (max_u64(request->bytes, 1) - 1) / VRAMP_PAGE_ALIGNMENT + 1;
}

/* Makes the tier's record of the page agree with the request. */
static int describe_page(struct vramp_replay *replay, const struct vramp_request *request)
{
	bool chained = request->flags & VRAMP_REQUEST_PARENT;
	uint32_t highest = chained ? max_u64(request->page, request->parent) : request->page;
	uint32_t size = size_of(replay, request);
	struct tier *tier = &replay->tier;
	int ret = highest < replay->pages ? 0 : define_up_to(replay, highest);

	/* Defining it anew would wipe what its children have already told the policy. */
	if (!ret && !tier->slots[request->page].size)
		tier->slots[request->page].size = size;
	if (!ret && tier->slots[request->page].size != size) {
		replay->resized += tier->slots[request->page].state != SLOT_ABSENT;
		tier_undefine(tier, request->page);
		ret = tier_define(tier, request->page, size, 1, 0);
	}
	if (!ret && (chained || tier->kin))
		ret = tier_set_parent(tier, request->page, chained ? request->parent : NO_PAGE);
	return ret;
}

static void count_load(struct vramp_replay *replay)
{
	struct tier *tier = &replay->tier;

	for (size_t i = 0; i < tier->move_count; i++)
		replay->moved_size += tier->slots[tier->moves[i].page].size;
	tier->move_count = 0;
	if (tier->counters.evictions) {
		replay->samples++;
		replay->total_used += tier->zones[0]->used;
		replay->least_used = min_u64(replay->least_used, tier->zones[0]->used);
	}
}

static int forget(struct vramp_replay *replay, uint32_t page)
{
	if (page >= replay->pages)
		return 0;
	tier_undefine(&replay->tier, page);
	return tier_define(&replay->tier, page, 0, 1, 0);
}

/* The tier's record of the page agrees with the request. */
static int use(struct vramp_replay *replay, const struct vramp_request *request)
{
	struct tier *tier = &replay->tier;

	if (tier->slots[request->page].size > replay->size) {
		replay->oversized++;
	} else {
		int missed = tier_use_at_once(tier, request->page, request->next_use,
					      replay->counts_pages);

		if (missed <= 0)
			return missed;
		count_load(replay);
	}
	if (__builtin_add_overflow(replay->bytes_loaded, request->bytes, &replay->bytes_loaded))
		replay->bytes_loaded = UINT64_MAX;
	return 0;
}

/* A valid request that tells nothing new of its page. */
static bool is_routine(const struct vramp_replay *replay, const struct vramp_request *request)
{
	return !(request->flags | request->reserved) && request->bytes <= VRAMP_PAGE_MAX_BYTES &&
	       request->page < replay->pages && !replay->tier.kin &&
	       replay->tier.slots[request->page].size == size_of(replay, request);
}

static int decide(struct vramp_replay *replay, const struct vramp_request *request)
{
	if (__builtin_expect(!is_routine(replay, request), 0)) {
		int ret = abi_check_flags((request->flags & ~KNOWN_FLAGS) | request->reserved, 0);

		if (!ret && request->bytes > VRAMP_PAGE_MAX_BYTES)
			return fail(E2BIG,
				    "a page of %" PRIu64 " bytes is above the limit of %" PRIu64,
				    request->bytes, VRAMP_PAGE_MAX_BYTES);
		if (!ret && request->flags & VRAMP_REQUEST_FORGET)
			return forget(replay, request->page);
		ret = ret ?: describe_page(replay, request);
		if (ret)
			return ret;
	}
	return use(replay, request);
}

static int decide_all(struct vramp_replay *replay, const struct vramp_request *requests,
		      size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int ret;

		if (i + REQUEST_LOOKAHEAD < count)
			__builtin_prefetch(&requests[i + REQUEST_LOOKAHEAD], 0, 2);
		if (i + LOOKAHEAD < count && requests[i + LOOKAHEAD].page < replay->pages)
			tier_prefetch_records(&replay->tier, requests[i + LOOKAHEAD].page);
		ret = decide(replay, &requests[i]);
		if (ret)
			return ret;
	}
	return 0;
}

int vramp_replay_feed(struct vramp_replay *replay, const struct vramp_request *requests,
		      size_t count, size_t request_size)
{
	int ret = 0;

	if (!replay || (count && !requests))
		return fail(EINVAL, "the replay or its requests are NULL");
	if (request_size == sizeof(*requests))
		return decide_all(replay, requests, count);
	for (size_t i = 0; !ret && i < count; i++) {
		struct vramp_request request;

		ret = abi_read_element(&request, sizeof(request), requests, request_size, i);
		ret = ret ?: decide_all(replay, &request, 1);
	}
	return ret;
}

int vramp_replay_stats(const struct vramp_replay *replay, struct vramp_replay_stats *stats)
{
	struct vramp_replay_stats ours = { 0 };

	if (!replay)
		return fail(EINVAL, "the replay is NULL");
	ours.hits = replay->tier.counters.hits;
	ours.misses = replay->tier.counters.misses + replay->oversized;
	ours.misses_oversized = replay->oversized;
	ours.misses_resized = replay->resized;
	ours.evictions = replay->tier.counters.evictions;
	ours.bytes_uploaded = replay->bytes_loaded;
	ours.bytes_moved_on_device = replay->moved_size * unit_of(replay);
	if (replay->samples) {
		ours.mean_resident = replay->total_used * unit_of(replay) / replay->samples;
		ours.least_resident = replay->least_used * unit_of(replay);
	}
	return abi_write(stats, &ours, sizeof(ours));
}
