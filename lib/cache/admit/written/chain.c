// SPDX-License-Identifier: MIT
/*
 * Prefix chains. The policy evicts a page before its parent, but it cannot help a chain that is
 * longer than the host tier, whose far end is always being copied. Those pages only pass through:
 * they are the first to go, and they wait for one another's room before they take the head's.
 */
#include "cache/admit/written/written.h"

/* Pages on their way to or from a store may take this share of the tier from the heads of chains.
 */
#define PASSAGE_DIVISOR 2

static void tell_store(struct vramp_cache *cache, const struct written *written, bool use)
{
	struct store_call *call = store_call_new(STORE_FIND, cache->keys.keys[written->page]);

	if (!call)
		return;
	call->op.use = use;
	call->op.chained = written->chained;
	call->op.parent = written->parent;
	store_submit(cache->store.handle, &call->op);
}

static int link_tiers(struct vramp_cache *cache, uint32_t page, const struct vramp_key *parent)
{
	uint32_t above = parent ? keys_find(&cache->keys, *parent) : NO_ID;

	above = above == NO_ID ? NO_PAGE : above;
	return tier_set_parent(device_tier(cache), page, above)
		       ?: tier_set_parent(host_tier(cache), page, above);
}

int chain_link(struct vramp_cache *cache, uint32_t page, const struct vramp_key *parent)
{
	struct written *written = written_of(cache, page);
	bool is_new;

	if (parent && keys_equal(*parent, cache->keys.keys[page]))
		parent = NULL;
	if (!written)
		return link_tiers(cache, page, parent);
	is_new = parent && !(written->chained && keys_equal(written->parent, *parent));
	written->chained = parent;
	if (is_new)
		written->parent = *parent;
	if (is_new && !cache->store.shared && (written_is_stored(written) || written->storing))
		tell_store(cache, written, false);
	return link_tiers(cache, page, parent);
}

static void recall(struct vramp_cache *cache, struct written *written, struct link *link)
{
	struct policy_node *node = &host_tier(cache)->nodes[written->page];

	if (link->lost && written_slot(cache, written, VRAMP_TIER_HOST)->state == SLOT_ABSENT)
		memcpy(node->history, link->history, sizeof(node->history));
	link->lost = false;
	if (link->chained && !written->chained)
		chain_link(cache, written->page, &link->parent);
}

void chain_learn(struct vramp_cache *cache, const struct item *item)
{
	struct link *link = links_find(&cache->written.links, item->key);
	uint32_t page = item->chained || link ? keys_find(&cache->keys, item->key) : NO_ID;

	if (page != NO_ID) {
		if (item->chained)
			chain_link(cache, page, &item->parent);
		if (link && written_of(cache, page))
			recall(cache, written_of(cache, page), link);
	} else if (item->chained && (link = links_get(&cache->written.links, item->key))) {
		link->parent = item->parent;
		link->chained = true;
	}
}

void chain_note_use(struct vramp_cache *cache, const struct written *written)
{
	if (written && written_is_stored(written) && !cache->store.shared)
		tell_store(cache, written, true);
}

void chain_save_history(struct vramp_cache *cache, const struct written *written)
{
	const struct tier *host = host_tier(cache);
	struct link *link = links_find(&cache->written.links, cache->keys.keys[written->page]);

	if (link && link->lost && host->slots[written->page].priority == RANK_NORMAL)
		memcpy(link->history, host->nodes[written->page].history, sizeof(link->history));
}

/* The page's parent if that is to stay in the host tier, or else NO_PAGE. */
static uint32_t find_parent(struct vramp_cache *cache, uint32_t page, bool *passes)
{
	const struct written *written = written_of(cache, page);
	const struct link *link;
	const struct slot *slot;
	uint32_t parent;

	*passes = false;
	if (!written || !written->chained)
		return NO_PAGE;
	link_tiers(cache, page, &written->parent); /* it may have a new record */
	parent = keys_find(&cache->keys, written->parent);
	if (parent == NO_ID) {
		link = links_find(&cache->written.links, written->parent);
		*passes = link && link->lost;
		return NO_PAGE;
	}
	slot = &host_tier(cache)->slots[parent];
	*passes = slot->state == SLOT_ABSENT
			  ? keys_equal(written->parent, cache->written.last_to_pass)
			  : slot->rank == RANK_SPENT;
	return *passes || slot->state == SLOT_ABSENT ? NO_PAGE : parent;
}

/* The first to pass waits for all before it, so that the room comes from the very end of a chain.
 */
static bool must_pause(struct vramp_cache *cache, uint32_t parent, bool passes)
{
	bool follows_get = passes || (parent != NO_PAGE && host_tier(cache)->slots[parent].holds);
	uint64_t room = room_in(cache, VRAMP_TIER_HOST) / PASSAGE_DIVISOR;
	/* A server may never answer a read. */
	uint64_t bytes = (cache->store.stalled ? 0 : bytes_on_way_to_store(cache)) +
			 (cache->store.shared ? 0 : cache->store.fetching_bytes) +
			 (follows_get ? cache->tickets.copying_bytes[COPY_UPLOAD] : 0);

	return bytes && !(passes && cache->store.handle && bytes < room);
}

/* Whether the page's room would cost one that has a child, or with `passes` any that is to stay. */
static bool costs_too_much(struct tier *host, uint32_t page, bool passes)
{
	uint32_t victim;

	if (host->zones[0]->space.free >= host->slots[page].size)
		return false;
	victim = next_victim(host, host->zones[0], RANK_KEPT);
	if (victim == NO_PAGE)
		return true;
	return host->slots[victim].rank != RANK_SPENT && (passes || host->kin[victim].children);
}

static int claim_with(struct vramp_cache *cache, uint32_t page, bool loads, bool passes)
{
	struct claim claim = passing_claim;
	int ret;

	claim.kind = passes ? CLAIM_USE_ONCE : claim.kind;
	if (loads) {
		ret = loads_claim(cache, VRAMP_TIER_HOST, &page, 1, &claim);
	} else {
		ret = tier_claim(host_tier(cache), &page, 1, &claim);
		moves_begin(cache, VRAMP_TIER_HOST);
	}
	if (!ret && passes)
		cache->written.last_to_pass = cache->keys.keys[page];
	return ret;
}

int chain_claim(struct vramp_cache *cache, uint32_t page, bool loads)
{
	struct tier *host = host_tier(cache);
	bool passes;
	uint32_t parent = find_parent(cache, page, &passes);
	int ret = -EAGAIN;

	if (!host->kin || host->slots[page].state != SLOT_ABSENT)
		return claim_with(cache, page, loads,
				  passes && host->slots[page].rank == RANK_SPENT);
	if (parent != NO_PAGE)
		tier_hold(host, parent);
	if (!costs_too_much(host, page, passes))
		ret = claim_with(cache, page, loads, passes);
	if (parent != NO_PAGE)
		tier_unhold(host, parent);
	if (ret != -EAGAIN || must_pause(cache, parent, passes))
		return ret;
	return claim_with(cache, page, loads, passes || parent != NO_PAGE);
}
