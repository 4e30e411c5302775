// SPDX-License-Identifier: MIT
#include "cache/pin.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/numbers.h"
#include "cache/lease.h"
#include "cache/order.h"
#include "cache/page.h"
#include "cache/recorder.h"
#include "cache/request.h"

/* One owner's pins of one page. */
struct pin {
	uint32_t page;
	uint64_t count;
};

static int compare_owners(const void *left, const void *right)
{
	const struct pin_owner *a = left, *b = right;

	return compare_u64(a->tier, b->tier) ?: compare_u64(a->own, b->own) ?: strcmp(a->name, b->name);
}

static int compare_pins(const void *left, const void *right)
{
	const struct pin *a = left, *b = right;

	return compare_u64(a->page, b->page);
}

static struct pin_owner owner_named(const char *name, enum vramp_tier tier, bool own)
{
	struct pin_owner owner = { .tier = tier, .own = own };

	memcpy(owner.name, name, strlen(name) + 1);
	return owner;
}

static struct pin_owner *find_owner(struct vramp_cache *cache, const char *name,
				    enum vramp_tier tier, bool own)
{
	struct pin_owner wanted = owner_named(name, tier, own);
	struct pin_owner **found = tfind(&wanted, &cache->pin_owner_tree, compare_owners);

	return found ? *found : NULL;
}

static struct pin_owner *add_owner(struct vramp_cache *cache, const char *name,
				   enum vramp_tier tier, bool own)
{
	struct pin_owner *owner = find_owner(cache, name, tier, own);

	if (owner)
		return owner;
	owner = malloc(sizeof(*owner));
	if (!owner)
		return NULL;
	*owner = owner_named(name, tier, own);
	if (!tsearch(owner, &cache->pin_owner_tree, compare_owners)) {
		free(owner);
		return NULL;
	}
	LIST_INSERT_HEAD(&cache->pin_owners, owner, link);
	return owner;
}

/* The owner may be NULL. */
static struct pin *find_pin(const struct pin_owner *owner, uint32_t page)
{
	struct pin wanted = { .page = page };
	struct pin **found = owner ? tfind(&wanted, &owner->pins, compare_pins) : NULL;

	return found ? *found : NULL;
}

bool has_pinned(const struct pin_owner *owner, uint32_t page)
{
	return find_pin(owner, page);
}

/* Brings the slot and the totals into line with the page's pins. */
static void update_slot(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	struct level *level = &cache->levels[tier];
	struct slot *slot = &level->tier.slots[page];
	bool pinned = cache->pages[page].extra->pin_owners[tier];
	uint64_t change;

	if (!pinned == !(slot->flags & SLOT_PINNED))
		return;
	slot->flags ^= SLOT_PINNED;
	change = pinned ? slot->size : -(uint64_t)slot->size;
	level->pinned += change;
	if (slot->zone)
		return;
	level->fixed += change;
	if (slot->role != ROLE_KEPT)
		order_invalidate(cache);
}

static int add_pin(struct vramp_cache *cache, struct pin_owner *owner, uint32_t page)
{
	struct pin *pin = find_pin(owner, page);
	struct page_extra *extra;

	if (pin) {
		pin->count++;
		return 0;
	}
	extra = page_extra(cache, page);
	pin = extra ? malloc(sizeof(*pin)) : NULL;
	if (!pin)
		return fail_no_memory();
	*pin = (struct pin){ page, 1 };
	if (!tsearch(pin, &owner->pins, compare_pins)) {
		free(pin);
		return fail_no_memory();
	}
	extra->pin_owners[owner->tier]++;
	owner->bytes += page_bytes(cache, page);
	owner->size += cache->levels[owner->tier].tier.slots[page].size;
	update_slot(cache, owner->tier, page);
	TRACE(cache, pin, VRAMP_TRACE_PIN, owner->tier, page, owner->name);
	return 0;
}

/* Counts pins down until one is missing, and returns how many it found. */
static size_t count_down(const struct pin_owner *owner, const uint32_t *pages, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct pin *pin = find_pin(owner, pages[i]);

		if (!pin || !pin->count)
			return i;
		pin->count--;
	}
	return count;
}

static void remove_pin(struct vramp_cache *cache, struct pin_owner *owner, struct pin *pin)
{
	uint32_t page = pin->page;

	tdelete(pin, &owner->pins, compare_pins);
	free(pin);
	cache->pages[page].extra->pin_owners[owner->tier]--;
	owner->bytes -= page_bytes(cache, page);
	owner->size -= cache->levels[owner->tier].tier.slots[page].size;
	update_slot(cache, owner->tier, page);
	TRACE(cache, pin, VRAMP_TRACE_UNPIN, owner->tier, page, owner->name);
	page_trim_extra(cache, page);
}

/* Removes the pins that were counted down to nothing, and the owner with its last. */
static void sweep_pins(struct vramp_cache *cache, struct pin_owner *owner, const uint32_t *pages,
		       size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct pin *pin = find_pin(owner, pages[i]);

		if (pin && !pin->count)
			remove_pin(cache, owner, pin);
	}
	if (!owner->pins) {
		tdelete(owner, &cache->pin_owner_tree, compare_owners);
		LIST_REMOVE(owner, link);
		free(owner);
	}
}

/* The pins take over the lease's holds, one each. */
static int add_pins(struct vramp_cache *cache, const struct lease *lease)
{
	struct pin_owner *owner = add_owner(cache, lease->owner, lease->tier, false);
	size_t added = 0;
	int ret = 0;

	if (!owner)
		return fail_no_memory();
	while (!ret && added < lease->count) {
		ret = add_pin(cache, owner, lease->pages[added]);
		added += !ret;
	}
	if (ret)
		count_down(owner, lease->pages, added);
	sweep_pins(cache, owner, lease->pages, ret ? added : 0);
	return ret;
}

int pin_own(struct vramp_cache *cache, const char *name, uint32_t page)
{
	struct pin_owner *owner = add_owner(cache, name, VRAMP_TIER_DEVICE, true);
	int ret;

	if (!owner)
		return fail_no_memory();
	ret = add_pin(cache, owner, page);
	if (!ret)
		tier_hold(device_tier(cache), page);
	sweep_pins(cache, owner, NULL, 0);
	return ret;
}

void pin_end_own(struct vramp_cache *cache, const char *name, uint32_t page)
{
	struct pin_owner *owner = find_owner(cache, name, VRAMP_TIER_DEVICE, true);

	count_down(owner, &page, 1);
	sweep_pins(cache, owner, &page, 1);
	tier_unhold(device_tier(cache), page);
}

static int read_options(struct vramp_pin_options *ours, const struct vramp_pin_options *theirs)
{
	int ret = abi_read(ours, sizeof(*ours), theirs);

	if (!ret)
		ret = abi_check_flags(ours->reserved, 0);
	if (!ret)
		ret = check_owner(ours->owner);
	return ret ? ret : check_tier(ours->tier);
}

static int pin_pages(struct vramp_cache *cache, struct request *request, uint64_t *addresses)
{
	int ret = request_fulfil(cache, request);
	struct lease *lease = request->lease;

	if (ret)
		return ret;
	lease_end(cache, lease);
	ret = add_pins(cache, lease);
	if (ret) {
		lease_drop(cache, lease);
		return ret;
	}
	for (size_t i = 0; addresses && i < lease->count; i++)
		addresses[i] = lease->tier == VRAMP_TIER_DEVICE
				       ? device_address(cache, lease->pages[i])
				       : host_address(cache, lease->pages[i]);
	lease_recycle(cache, lease);
	pthread_cond_broadcast(&cache->changed); /* a waiter may now never fit */
	return 0;
}

int vramp_pin(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	      const struct vramp_pin_options *user_options, uint64_t *addresses)
{
	struct vramp_pin_options options;
	struct request request = {
		.kind = CLAIM_USE, .keys = keys, .count = count, .stream = VRAMP_NO_STREAM
	};
	int ret = read_options(&options, user_options);

	if (!ret)
		ret = cache_enter(cache);
	if (ret)
		return ret;
	request.tier = options.tier;
	request.owner = options.owner;
	request.deadline = cache_deadline(cache, options.timeout_ms);
	return cache_leave(cache, pin_pages(cache, &request, addresses));
}

/* The lease takes over the pins' holds, and ends them when its stream has caught up. */
static int unpin(struct vramp_cache *cache, struct lease *lease, bool is_captured)
{
	struct pin_owner *owner = find_owner(cache, lease->owner, lease->tier, false);
	size_t found = count_down(owner, lease->pages, lease->count);
	char name[PAGE_NAME_MAX];
	int ret;

	if (found == lease->count)
		ret = is_captured ? 0 : fences_record(cache, lease);
	else
		ret = fail(EINVAL, "the owner \"%s\" has no pin left on %s in the %s tier",
			   lease->owner, explain_page(cache, lease->pages[found], name),
			   tier_name(lease->tier));
	if (ret) {
		while (found--)
			add_pin(cache, owner, lease->pages[found]);
		return ret;
	}
	if (owner)
		sweep_pins(cache, owner, lease->pages, lease->count);
	if (is_captured) {
		lease_begin(cache, lease);
		lease_abandon(cache, lease);
	} else {
		fences_watch(cache, lease);
	}
	return 0;
}

static int unpin_keys(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		      const struct vramp_pin_options *user_options, bool may_abandon)
{
	struct vramp_pin_options options;
	enum stream_kind kind = STREAM_SHARED;
	struct lease *lease;
	int ret = read_options(&options, user_options);

	if (!ret)
		ret = check_keys(keys, count);
	if (!ret)
		ret = cache_enter(cache);
	if (ret)
		return ret;
	ret = lease_new(cache, options.tier, count, options.owner, &lease);
	if (ret)
		return cache_leave(cache, ret);
	ret = pages_find(cache, keys, count, lease->pages);
	if (!ret)
		ret = lease_add_stream(cache, lease, options.stream, &kind);
	if (ret == -EPERM && may_abandon)
		ret = lease_cover(lease, options.stream, kind) ?: unpin(cache, lease, true);
	else if (!ret)
		ret = unpin(cache, lease, false);
	if (ret)
		lease_recycle(cache, lease);
	return cache_leave(cache, ret);
}

int vramp_unpin(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		const struct vramp_pin_options *options)
{
	return unpin_keys(cache, keys, count, options, false);
}

int vramp_unpin_later(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		      const struct vramp_pin_options *options)
{
	return unpin_keys(cache, keys, count, options, true);
}

void pins_end(struct vramp_cache *cache, enum vramp_tier tier)
{
	for (struct pin_owner *owner = LIST_FIRST(&cache->pin_owners), *next; owner; owner = next) {
		next = LIST_NEXT(owner, link);
		while (owner->tier == tier && owner->pins) {
			struct pin *pin = *(struct pin **)owner->pins;

			for (; pin->count; pin->count--)
				tier_unhold(&cache->levels[tier].tier, pin->page);
			remove_pin(cache, owner, pin);
		}
		sweep_pins(cache, owner, NULL, 0);
	}
}

static void free_owner(void *owner)
{
	tdestroy(((struct pin_owner *)owner)->pins, free);
	free(owner);
}

void pins_destroy(struct vramp_cache *cache)
{
	tdestroy(cache->pin_owner_tree, free_owner);
}
