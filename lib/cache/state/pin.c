// SPDX-License-Identifier: MIT
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "cache/observe/observe.h"

static int compare_owners(const void *left, const void *right)
{
	const struct pin_owner *a = left, *b = right;

	if (a->tier != b->tier)
		return compare_u64(a->tier, b->tier);
	return compare_u64(a->own, b->own) ?: strcmp(a->name, b->name);
}

static struct pin_owner *find_owner(struct vramp_cache *cache, const char *name,
				    enum vramp_tier tier, bool own)
{
	struct pin_owner wanted = { .tier = tier, .own = own }, **found;

	memcpy(wanted.name, name, strlen(name) + 1);
	found = tfind(&wanted, &cache->pins.tree, compare_owners);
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
	*owner = (struct pin_owner){ .tier = tier, .own = own };
	memcpy(owner->name, name, strlen(name) + 1);
	if (!tsearch(owner, &cache->pins.tree, compare_owners)) {
		free(owner);
		return NULL;
	}
	LIST_INSERT_HEAD(&cache->pins.owners, owner, link);
	return owner;
}

/* The owner may be NULL. */
static struct pin *find_pin(const struct pin_owner *owner, uint32_t page)
{
	struct pin wanted = { .page = page };
	struct pin **found = owner ? tfind(&wanted, &owner->pins, compare_pins) : NULL;

	return found ? *found : NULL;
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
	tier_set_flag(&level->tier, page, SLOT_PINNED, pinned);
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
	if (pin)
		*pin = (struct pin){ page, 1 };
	if (!pin || !tsearch(pin, &owner->pins, compare_pins)) {
		free(pin);
		return fail_no_memory();
	}
	extra->pin_owners[owner->tier]++;
	owner->bytes += page_bytes(cache, page);
	owner->size += tier_of(cache, owner->tier)->slots[page].size;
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
	owner->size -= tier_of(cache, owner->tier)->slots[page].size;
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
		tdelete(owner, &cache->pins.tree, compare_owners);
		LIST_REMOVE(owner, link);
		free(owner);
	}
}

static int add_pins(struct vramp_cache *cache, struct pin_owner *owner, const uint32_t *pages,
		    size_t count)
{
	size_t added = 0;
	int ret = 0;

	if (!owner)
		return fail_no_memory();
	while (!ret && added < count) {
		ret = add_pin(cache, owner, pages[added]);
		added += !ret;
	}
	if (ret)
		count_down(owner, pages, added);
	for (size_t i = 0; !ret && i < count; i++) {
		tier_hold(tier_of(cache, owner->tier), pages[i]);
		page_drop_spare_copy(cache, pages[i]);
	}
	sweep_pins(cache, owner, pages, ret ? added : 0);
	return ret;
}

int pins_add(struct vramp_cache *cache, const struct lease *lease)
{
	return add_pins(cache, add_owner(cache, lease->owner, lease->tier, false), lease->pages,
			lease->count);
}

int pins_add_own(struct vramp_cache *cache, const char *name, enum vramp_tier tier,
		 const uint32_t *pages, size_t count)
{
	return add_pins(cache, add_owner(cache, name, tier, true), pages, count);
}

int pins_remove(struct vramp_cache *cache, const struct lease *lease)
{
	struct pin_owner *owner = find_owner(cache, lease->owner, lease->tier, false);
	size_t found = count_down(owner, lease->pages, lease->count);
	char name[PAGE_NAME_MAX];

	if (found == lease->count) {
		if (owner)
			sweep_pins(cache, owner, lease->pages, found);
		return 0;
	}
	for (size_t i = 0; i < found; i++)
		find_pin(owner, lease->pages[i])->count++;
	return fail(EINVAL, "the owner \"%s\" has no pin left on %s in the %s tier", lease->owner,
		    explain_page(cache, lease->pages[found], name), tier_name(lease->tier));
}

void pin_end_own(struct vramp_cache *cache, const char *name, enum vramp_tier tier, uint32_t page)
{
	struct pin_owner *owner = find_owner(cache, name, tier, true);

	count_down(owner, &page, 1);
	sweep_pins(cache, owner, &page, 1);
	tier_unhold(tier_of(cache, tier), page);
}

void pins_end(struct vramp_cache *cache, enum vramp_tier tier)
{
	for (struct pin_owner *owner = LIST_FIRST(&cache->pins.owners), *next; owner;
	     owner = next) {
		next = LIST_NEXT(owner, link);
		while (owner->tier == tier && owner->pins) {
			struct pin *pin = *(struct pin **)owner->pins;

			for (; pin->count; pin->count--)
				tier_unhold(tier_of(cache, tier), pin->page);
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
	tdestroy(cache->pins.tree, free_owner);
}
