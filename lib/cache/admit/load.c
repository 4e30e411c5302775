// SPDX-License-Identifier: MIT
/* Claims, and for each slot that they leave to be filled, a transfer from the nearest copy. */
#include <stdlib.h>

#include "base/array.h"
#include "cache/admit/admit.h"

/* Enough to keep a disk or a network busy. */
#define MOST_STORE_BYTES (128 * MIB)
/* A server that hangs can hold up this share of the host tier in each direction. */
#define SERVER_DIVISOR 4

bool store_has_room(struct vramp_cache *cache, uint64_t running)
{
	uint64_t share = room_in(cache, VRAMP_TIER_HOST) / SERVER_DIVISOR;

	return running < MOST_STORE_BYTES && (!running || !cache->store.shared || running < share);
}

bool page_needs_server(struct vramp_cache *cache, uint32_t page)
{
	return written_of(cache, page) && cache->store.shared &&
	       device_tier(cache)->slots[page].state != SLOT_READY &&
	       host_tier(cache)->slots[page].state != SLOT_READY;
}

/* It comes from the host tier until it is routed otherwise. */
static struct transfer *new_load(struct vramp_cache *cache, uint32_t page, enum vramp_tier tier,
				 enum priority priority)
{
	const struct written *written = written_of(cache, page);
	enum place from = written && written->state == WRITTEN_BLANK ? IN_NOTHING : IN_HOST;
	struct transfer *load = transfer_new(cache, page, from, (enum place)tier, priority);

	if (!load)
		return NULL;
	cache->loads.count++;
	cache->loads.bytes += load->bytes;
	cache->pages[page].loads++;
	return load;
}

/* The slot is filling. */
static void fill(struct vramp_cache *cache, struct transfer *load, enum vramp_tier tier)
{
	load->fills[tier] = true;
	transfer_hold(cache, load, tier);
	if (tier == VRAMP_TIER_DEVICE)
		cache->pages[load->page].load = load;
}

/* Gives a page that passes by a place in the host tier, if one can be had at once. */
static bool claim_host_copy(struct vramp_cache *cache, uint32_t page, enum claim_kind kind)
{
	struct claim claim = { .kind = kind, .reach = RANK_HIGH, .next_use = UINT64_MAX };
	struct level *host = &cache->levels[VRAMP_TIER_HOST];
	bool claimed;

	if (host->tier.slots[page].state >= SLOT_FILLING || !TAILQ_EMPTY(&host->waiters) ||
	    (host->tier.move_count && host->tier.slots[page].state == SLOT_ABSENT))
		return false;
	claimed = !tier_claim(&host->tier, &page, 1, &claim);
	moves_begin(cache, VRAMP_TIER_HOST);
	return claimed;
}

/* Not if the page will never be evicted, or if the schedule has no room for it there. */
static bool is_worth_a_host_copy(struct vramp_cache *cache, uint32_t page)
{
	const struct level *device = &cache->levels[VRAMP_TIER_DEVICE];

	if (cache->one_tier)
		return false;
	if (host_tier(cache)->slots[page].role != ROLE_NONE)
		return host_tier(cache)->slots[page].role == ROLE_KEPT;
	return device->tier.slots[page].zone || device->defined > device->tier.zones[0]->space.size;
}

/* Whether it waits for the bytes of a source to reach the host tier, by a read or from above. */
static bool follows_host_load(struct vramp_cache *cache, const struct transfer *load)
{
	return load->from == IN_HOST && !load->owner && !written_of(cache, load->page) &&
	       host_tier(cache)->slots[load->page].state == SLOT_FILLING;
}

/* Returns whether it has all that it needs. */
static bool take_from_host(struct vramp_cache *cache, struct transfer *load, enum claim_kind kind)
{
	struct claim claim = { .kind = kind, .next_use = UINT64_MAX };

	if (load->from != IN_NOTHING) {
		const struct slot *copy = &host_tier(cache)->slots[load->page];
		bool was_read_ahead = copy->role == ROLE_STREAMED && copy->flags & SLOT_PREFETCHED;

		if ((copy->state != SLOT_READY && !follows_host_load(cache, load)) ||
		    tier_claim(host_tier(cache), &load->page, 1, &claim))
			return false;
		cache->counters.host_hits += !was_read_ahead;
		transfer_hold(cache, load, VRAMP_TIER_HOST);
		exchange_note_copy(cache, load->page);
	}
	if (!follows_host_load(cache, load))
		transfer_submit(cache, load);
	return true;
}

/* Staging comes before the copy, or a large batch would leave no room for any. */
static void take_from_source(struct vramp_cache *cache, struct transfer *load, enum claim_kind kind)
{
	const struct level *host = &cache->levels[VRAMP_TIER_HOST];
	const struct page_source *source = &cache->pages[load->page].source;
	bool copies = !load->host && !load->for_pin && is_worth_a_host_copy(cache, load->page);
	bool has_place = host->tier.slots[load->page].state == SLOT_EMPTY ||
			 host->defined <= host->tier.zones[0]->space.size ||
			 (device_tier(cache)->slots[load->page].zone &&
			  cache->staging.reading < staging_limit(cache) / 2);
	bool needs_staging = !source_reads_in_place(source, load->bytes) ||
			     !(load->host || (copies && has_place));

	if (!load->host && cache->one_tier && reads_land_in_arena(cache))
		needs_staging = source_has_short_runs(source, load->bytes);
	load->from = IN_SOURCE;
	cache->staging.reading += load->bytes;
	if (needs_staging)
		staging_borrow(cache);
	if (copies && claim_host_copy(cache, load->page, kind)) {
		fill(cache, load, VRAMP_TIER_HOST);
		exchange_note_copy(cache, load->page);
	} else if (copies) {
		staging_borrow(cache);
	}
}

/* A load that the host tier could not serve. A written page's way up always leads through it. */
static void route(struct vramp_cache *cache, struct transfer *load, enum claim_kind kind)
{
	struct written *written = written_of(cache, load->page);

	if (!written) {
		take_from_source(cache, load, kind);
	} else if (load->to == IN_DEVICE) {
		transfer_enqueue(cache, load, QUEUE_SLOT_TO_LOAD);
		cache_wake(cache);
		return;
	} else if (written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY) {
		load->from = IN_DEVICE;
		transfer_hold(cache, load, VRAMP_TIER_DEVICE);
		clean_withdraw(cache, written);
		cache->written.download_bytes += load->bytes;
	} else {
		load->from = IN_STORE;
		cache->store.fetching_bytes += load->bytes;
	}
	transfer_submit(cache, load);
}

/* Host hits are held first, so that the copies made for the other pages cannot evict them. */
static int add_loads(struct vramp_cache *cache, enum vramp_tier tier, const struct claim *claim)
{
	enum claim_kind kind = claim->kind;
	struct tier *target = tier_of(cache, tier);
	enum claim_kind host_kind = kind == CLAIM_USE_ONCE ? kind : CLAIM_USE;
	struct transfer_list others = TAILQ_HEAD_INITIALIZER(others);
	int ret = 0;

	for (size_t i = 0; i < target->load_count; i++) {
		struct transfer *load =
			new_load(cache, target->loads[i], tier,
				 kind == CLAIM_PREFETCH ? PRIORITY_PREFETCH : PRIORITY_DEMAND);

		if (!load) {
			ret = fail_no_memory();
			tier_loaded(target, target->loads[i], false);
			continue;
		}
		load->for_pin = claim->for_pin;
		fill(cache, load, tier);
		if (tier == VRAMP_TIER_HOST || !take_from_host(cache, load, host_kind))
			TAILQ_INSERT_TAIL(&others, load, link);
	}
	for (struct transfer *load = TAILQ_FIRST(&others), *next; load; load = next) {
		next = TAILQ_NEXT(load, link);
		route(cache, load, host_kind);
	}
	return ret;
}

/* It could not wait for moves in the host tier, since those on the device wait for it. */
static void demote(struct vramp_cache *cache, uint32_t page, uint64_t address)
{
	const struct written *written = written_of(cache, page);
	struct transfer *load;

	if (!cache->pages[page].keyed ||
	    (written ? !written_is_stored(written) : cache->one_tier) ||
	    !claim_host_copy(cache, page, CLAIM_USE))
		return;
	load = host_tier(cache)->move_count
		       ? NULL
		       : new_load(cache, page, VRAMP_TIER_HOST, PRIORITY_VACATE);
	if (!load) {
		tier_loaded(host_tier(cache), page, false);
		return;
	}
	fill(cache, load, VRAMP_TIER_HOST);
	load->from = IN_DEVICE;
	load->whole.address = address;
	cache->engine->vacating[VRAMP_TIER_DEVICE]++;
	transfer_submit(cache, load);
}

/* By the claim in progress, so its bytes are not where its slot says. */
static bool was_moved(struct vramp_cache *cache, uint32_t page)
{
	const struct tier *tier = device_tier(cache);

	for (size_t i = cache->engine->moves[VRAMP_TIER_DEVICE].held; i < tier->move_count; i++) {
		if (tier->moves[i].page == page)
			return true;
	}
	return false;
}

void loads_note_eviction(struct vramp_cache *cache, uint32_t page)
{
	struct demotions *demotions = cache->loads.demotions;
	bool is_handed_down = exchange_note_eviction(cache, page) && !was_moved(cache, page);

	if (demotions && (is_handed_down || demotions->of_any_page) &&
	    !array_reserve(demotions->items, demotions->capacity, demotions->count + 1))
		demotions->items[demotions->count++] =
			(struct move){ .page = page, .from = device_address(cache, page) };
}

void loads_demote(struct vramp_cache *cache, struct demotions *demotions)
{
	cache->loads.demotions = NULL;
	/* The policy's first victims are the least worth a place. */
	for (size_t i = demotions->count; i--;)
		demote(cache, demotions->items[i].page, demotions->items[i].from);
	free(demotions->items);
}

static void hold_copies_to_load(struct vramp_cache *cache, bool holds)
{
	const struct tier *device = device_tier(cache);
	struct tier *host = host_tier(cache);

	for (size_t i = 0; i < device->load_count; i++) {
		if (host->slots[device->loads[i]].state == SLOT_READY)
			(holds ? tier_hold : tier_unhold)(host, device->loads[i]);
	}
}

/* What it evicts may go down to the host tier, but not over what is to come up. */
static int claim_on_device(struct vramp_cache *cache, const uint32_t *pages, size_t count,
			   const struct claim *claim)
{
	struct demotions demotions = { 0 };
	int ret;

	cache->loads.demotions = &demotions;
	ret = tier_claim(device_tier(cache), pages, count, claim);
	cache->loads.demotions = NULL;
	if (!demotions.count)
		return ret;
	hold_copies_to_load(cache, true);
	loads_demote(cache, &demotions);
	hold_copies_to_load(cache, false);
	if (ret || claim->kind > CLAIM_USE_ONCE)
		cache_wake(cache); /* no caller is about to queue them */
	return ret;
}

int loads_claim(struct vramp_cache *cache, enum vramp_tier which, const uint32_t *pages,
		size_t count, const struct claim *claim)
{
	struct tier *tier = tier_of(cache, which);
	int ret = which == VRAMP_TIER_DEVICE ? claim_on_device(cache, pages, count, claim)
					     : tier_claim(tier, pages, count, claim);

	if (tier->move_count)
		moves_begin(cache, which);
	if (!ret && tier->load_count) {
		ret = add_loads(cache, which, claim);
		if (ret && claim->hold)
			tier_unhold_all(tier, pages, count);
		if (ret && count > 1)
			cache_wake(cache); /* the others go on */
	}
	groups_sweep(cache);
	return ret;
}

int loads_prefetch(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	struct claim claim = { .kind = CLAIM_PREFETCH, .reach = RANK_HIGH, .next_use = UINT64_MAX };

	if (!page_may_be_read(cache, page))
		return -ENODATA;
	if (tier == VRAMP_TIER_HOST && page_needs_server(cache, page) &&
	    host_tier(cache)->slots[page].state != SLOT_FILLING &&
	    !store_has_room(cache, cache->store.fetching_bytes))
		return -EAGAIN;
	return loads_claim(cache, tier, &page, 1, &claim);
}

int loads_reserve(struct vramp_cache *cache, enum vramp_tier tier, uint32_t *pages, size_t count,
		  uint64_t stretch)
{
	struct claim claim = { .kind = CLAIM_RESERVE, .reach = RANK_HIGH, .insist = true };
	struct page_shape shape = { .bytes = min_u64(stretch * UNIT, VRAMP_PAGE_MAX_BYTES),
				    .alignment = UNIT,
				    .kind = TRACE_PLACEHOLDER };
	struct tier_counters *counters = &tier_of(cache, tier)->counters;
	uint64_t peak = counters->peak_used;
	int ret;

	if (stretch && page_create(cache, &shape, NULL, &pages[count]))
		stretch = 0;
	ret = loads_claim(cache, tier, pages, count + (stretch > 0), &claim);
	if (stretch)
		page_remove(cache, pages[count]);
	counters->peak_used = max_u64(peak, tier_of(cache, tier)->zones[0]->used);
	return ret;
}

int load_weight(struct vramp_cache *cache, uint32_t page, struct weight *weight)
{
	uint32_t reservation = weight->workspace->reservation;
	struct transfer *load = weight->load =
		new_load(cache, page, VRAMP_TIER_DEVICE, PRIORITY_PREFETCH);

	if (!load)
		return fail_no_memory();
	load->owner = weight;
	load->whole.address = device_address(cache, reservation) + weight->page.offset;
	load->holds[VRAMP_TIER_DEVICE] = reservation;
	tier_hold(device_tier(cache), reservation);
	if (!take_from_host(cache, load, CLAIM_USE))
		route(cache, load, CLAIM_USE);
	return 0;
}

static void hurry_to_device(struct vramp_cache *cache, struct transfer *load)
{
	struct transfer *leader;

	transfer_hurry(cache, load);
	if (!follows_host_load(cache, load))
		return;
	TAILQ_FOREACH(leader, &cache->engine->all, among_all) {
		if (leader->page == load->page && leader->fills[VRAMP_TIER_HOST])
			transfer_hurry(cache, leader);
	}
}

void loads_hurry(struct vramp_cache *cache, enum vramp_tier tier, const uint32_t *pages,
		 size_t count)
{
	const struct slot *slots = tier_of(cache, tier)->slots;
	struct transfer *load;

	for (size_t i = 0; tier == VRAMP_TIER_DEVICE && i < count; i++) {
		if (slots[pages[i]].state == SLOT_FILLING)
			hurry_to_device(cache, cache->pages[pages[i]].load);
	}
	if (tier == VRAMP_TIER_DEVICE)
		return;
	/* A host slot does not know its load, but one with a second hold has someone waiting. */
	TAILQ_FOREACH(load, &cache->engine->all, among_all) {
		if (load->fills[tier] && slots[load->page].holds > 1)
			transfer_hurry(cache, load);
	}
}

static void fail_waiters(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page, int status)
{
	struct transfer *waiter;
	struct lease *lease;

	TAILQ_FOREACH(lease, &cache->leases.live, link) {
		if (!lease->is_loading || lease->status || !lease_has(lease, tier, page))
			continue;
		lease->status = status;
		lease->failure = malloc(sizeof(*lease->failure));
		if (lease->failure)
			error_save(lease->failure, status);
	}
	for (enum queue queue = QUEUE_SLOT_TO_LOAD; tier == VRAMP_TIER_HOST && queue < QUEUE_NONE;
	     queue++) {
		TAILQ_FOREACH(waiter, &cache->engine->queues[queue], link) {
			if (waiter->holds[tier] == page)
				transfer_fail(waiter, status);
		}
	}
}

static void report_failure(struct vramp_cache *cache, const struct transfer *load, int status)
{
	char name[PAGE_NAME_MAX];

	if (status == -ECANCELED) {
		cache->counters.prefetches_dropped++;
		return;
	}
	if (load->from == IN_DEVICE && !device_check(cache->device))
		error_set("its download from the device failed: %s", vramp_error_message());
	error_set("cannot load %s: %s", explain_page(cache, load->page, name),
		  vramp_error_message());
	/* A dead disk fails thousands of loads alike. A page that a store lacks is only a miss. */
	if (status != -ENOENT && is_power_of_two(++cache->counters.failed_loads))
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s", vramp_error_message());
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		if (load->fills[tier])
			fail_waiters(cache, tier, load->page, status);
	}
}

/* The upload that waits for this load to fill the host tier, or NULL. */
static struct transfer *find_follower(struct vramp_cache *cache, const struct transfer *load)
{
	struct transfer *upload = cache->pages[load->page].load;

	if (!load->fills[VRAMP_TIER_HOST] ||
	    device_tier(cache)->slots[load->page].state != SLOT_FILLING)
		return NULL;
	return follows_host_load(cache, upload) ? upload : NULL;
}

/* Where its leader has failed, it goes to the source itself. Prefetches are dropped together. */
static void resume_follower(struct vramp_cache *cache, struct transfer *load, int status)
{
	cache_wake(cache);
	if (status == -ECANCELED && (load->priority == PRIORITY_PREFETCH || cache->closing)) {
		load->status = status;
		transfer_enqueue(cache, load, QUEUE_DONE);
	} else if (status) {
		transfer_unhold(cache, load, VRAMP_TIER_HOST);
		load->host = NULL;
		route(cache, load, CLAIM_USE);
	} else {
		transfer_submit(cache, load);
	}
}

void load_finish(struct vramp_cache *cache, const struct transfer *load, int status)
{
	struct transfer *follower = find_follower(cache, load);
	uint32_t page = load->page;

	cache->loads.count--;
	cache->loads.bytes -= load->bytes;
	cache->pages[page].loads--;
	if (load->from == IN_SOURCE) {
		cache->staging.reading -= load->bytes;
		cache->staging.fence = max_u64(cache->staging.fence, load->fence.number);
	}
	if (status)
		report_failure(cache, load, status);
	else if (load->to == IN_DEVICE)
		cache->counters.bytes_uploaded += load->bytes;
	else if (load->from == IN_DEVICE)
		cache->counters.bytes_downloaded += load->bytes;

	for (int tier = 0; tier < TIER_COUNT; tier++) {
		if (load->fills[tier])
			tier_loaded(tier_of(cache, tier), page, !status);
	}
	/* A pool's copies come and go, and its hottest pages are to stay with or without one. */
	if (load->fills[VRAMP_TIER_HOST] && !status && !device_tier(cache)->slots[page].zone)
		device_tier(cache)->slots[page].flags |= SLOT_NEAR;
	if (load->fills[VRAMP_TIER_DEVICE])
		cache->pages[page].fence = load->fence.number;
	if (follower)
		resume_follower(cache, follower, status);
}
