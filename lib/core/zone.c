// SPDX-License-Identifier: MIT
/* A tier's zones, their policies, and the pages that are defined in them. */
#include <stdlib.h>

#include "base/array.h"
#include "base/column.h"
#include "base/error.h"
#include "base/numbers.h"
#include "core/placement.h"

void zone_sync_policies(struct tier *tier, struct zone *zone)
{
	for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
		if (zone->policies[rank]) {
			zone->policies[rank]->nodes = tier->nodes;
			zone->policies[rank]->kin = tier->kin;
			zone->policies[rank]->capacity = zone->space.size;
		}
	}
}

static void sync_zones(struct tier *tier)
{
	for (size_t i = 0; i < tier->zone_count; i++) {
		if (tier->zones[i])
			zone_sync_policies(tier, tier->zones[i]);
	}
}

static int reserve_policy(struct policy *policy, size_t pages)
{
	return policy && policy->ops->reserve ? policy->ops->reserve(policy, pages) : 0;
}

int zone_create_policy(struct tier *tier, struct zone *zone, enum rank rank)
{
	const struct policy_ops *ops =
		ordered_by_policy(rank) ? tier->options.policy : &policy_fifo;
	struct policy *policy = policy_create(ops, &tier->options.policy_options);

	if (!policy || reserve_policy(policy, zone->reserved_pages)) {
		policy_destroy(policy);
		return fail_no_memory();
	}
	zone->policies[rank] = policy;
	zone_sync_policies(tier, zone);
	return 0;
}

int tier_add_zone(struct tier *tier, uint16_t *zone)
{
	size_t index = 0;
	struct zone *added;
	int ret;

	while (index < tier->zone_count && tier->zones[index])
		index++;
	ret = array_reserve(tier->zones, tier->zone_capacity, index + 1);
	if (ret)
		return ret;
	added = calloc(1, sizeof(*added));
	if (!added)
		return fail_no_memory();
	added->refusal.page = NO_PAGE;
	tier->zones[index] = added;
	tier->zone_count = max_u64(tier->zone_count, index + 1);

	ret = space_init(&added->space);
	for (enum rank rank = 0; !ret && rank < RANK_COUNT; rank++) {
		if (rank != RANK_LOW && rank != RANK_HIGH)
			ret = zone_create_policy(tier, added, rank);
	}
	if (ret)
		tier_remove_zone(tier, index);
	*zone = index;
	return ret;
}

void tier_remove_zone(struct tier *tier, uint16_t zone)
{
	struct zone *removed = tier->zones[zone];

	if (!removed)
		return;
	for (enum rank rank = 0; rank < RANK_COUNT; rank++)
		policy_destroy(removed->policies[rank]);
	space_destroy(&removed->space);
	free(removed);
	tier->zones[zone] = NULL;
}

int tier_init(struct tier *tier, const struct tier_options *options)
{
	uint16_t zone;

	*tier = (struct tier){ .options = *options };
	return tier_add_zone(tier, &zone);
}

void tier_destroy(struct tier *tier)
{
	for (size_t zone = 0; zone < tier->zone_count; zone++)
		tier_remove_zone(tier, zone);
	free((void *)tier->zones);
	column_free(tier->slots, tier->slot_capacity);
	column_free(tier->nodes, tier->node_capacity);
	column_free(tier->kin, tier->kin_capacity);
	free(tier->loads);
	free(tier->moves);
	free(tier->misses);
}

int tier_prepare_growth(struct tier *tier, uint16_t zone)
{
	return space_prepare(&tier->zones[zone]->space, 1);
}

void tier_grow(struct tier *tier, uint16_t zone, uint64_t start, uint64_t size, bool continues)
{
	space_add(&tier->zones[zone]->space, start, size, continues);
	zone_sync_policies(tier, tier->zones[zone]);
}

static int reserve_page(struct tier *tier, uint32_t page, struct zone *zone)
{
	int ret = column_reserve(tier->slots, tier->slot_capacity, page + 1);

	if (!ret && page >= tier->node_capacity) {
		ret = column_reserve(tier->nodes, tier->node_capacity, page + 1);
		sync_zones(tier);
	}
	if (!ret && tier->kin && page >= tier->kin_capacity) {
		ret = column_reserve(tier->kin, tier->kin_capacity, page + 1);
		sync_zones(tier);
	}
	if (!ret && zone->pages == zone->reserved_pages) {
		size_t pages = zone->pages + zone->pages / 64 + 16;

		for (enum rank rank = 0; !ret && rank < RANK_COUNT; rank++)
			ret = reserve_policy(zone->policies[rank], pages);
		if (!ret)
			zone->reserved_pages = pages;
	}
	return ret;
}

int tier_define(struct tier *tier, uint32_t page, uint32_t size, uint64_t alignment, uint16_t zone)
{
	int ret = reserve_page(tier, page, tier->zones[zone]);

	if (ret)
		return ret;
	tier->slots[page] = (struct slot){ .size = size,
					   .zone = zone,
					   .alignment_shift = __builtin_ctzll(alignment),
					   .rank = RANK_NONE,
					   .priority = RANK_NORMAL };
	tier->nodes[page] = (struct policy_node){ 0 };
	if (tier->kin)
		tier->kin[page] = NO_KIN;
	tier->page_ids = max_u64(tier->page_ids, page + 1);
	tier->zones[zone]->pages++;
	return 0;
}

int tier_set_parent(struct tier *tier, uint32_t page, uint32_t parent)
{
	const struct slot *slot = &tier->slots[page];
	struct policy *policy;

	if (!tier->kin && parent != NO_PAGE) {
		int ret = column_grow(&tier->kin, &tier->kin_capacity, tier->page_ids,
				      sizeof(*tier->kin));

		if (ret)
			return ret;
		for (uint32_t i = 0; i < tier->page_ids; i++)
			tier->kin[i] = NO_KIN;
		sync_zones(tier);
	}
	if (!tier->kin || tier->kin[page].parent == parent)
		return 0;
	tier->kin[page].parent = parent;
	policy = ordered_by_policy(slot->rank) ? tier->zones[slot->zone]->policies[slot->rank]
					       : NULL;
	if (policy && policy->ops->set_parent)
		policy->ops->set_parent(policy, page, parent);
	return 0;
}
