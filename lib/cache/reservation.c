// SPDX-License-Identifier: MIT
#include "cache/reservation.h"

#include "base/numbers.h"
#include "cache/lease.h"
#include "cache/order.h"
#include "cache/request.h"

int room_reserve_beside(struct vramp_cache *cache, const struct page_shape *shape,
			struct request *request, uint32_t *page)
{
	struct level *level = &cache->levels[VRAMP_TIER_DEVICE];
	uint64_t shares[TIER_COUNT] = { align_up(max_u64(shape->bytes, 1), UNIT) / UNIT +
					shape->alignment / UNIT - 1 };
	int ret = budget_cover(cache, shares);

	request->tier = VRAMP_TIER_DEVICE;
	request->kind = CLAIM_RESERVE;
	request->stream = VRAMP_NO_STREAM;
	if (!ret)
		ret = page_create(cache, shape, &(struct source){ 0 }, &request->page);
	if (ret)
		return ret;
	level->defined += shares[VRAMP_TIER_DEVICE];
	ret = request_fulfil(cache, request);
	if (ret) {
		level->defined -= shares[VRAMP_TIER_DEVICE];
		page_remove(cache, request->page);
		return ret;
	}
	request->lease->count--; /* the room keeps that hold */
	*page = request->page;
	level->tier.slots[*page].flags |= SLOT_PINNED;
	level->fixed += level->tier.slots[*page].size;
	order_restart(cache);
	pthread_cond_broadcast(&cache->changed);
	return 0;
}

int room_reserve(struct vramp_cache *cache, const struct page_shape *shape, uint64_t deadline,
		 uint32_t *page)
{
	struct request request = { .deadline = deadline };
	int ret = room_reserve_beside(cache, shape, &request, page);

	if (ret)
		return ret;
	lease_end(cache, request.lease);
	lease_recycle(cache, request.lease);
	return 0;
}

void room_release(struct vramp_cache *cache, uint32_t page)
{
	struct level *level = &cache->levels[VRAMP_TIER_DEVICE];
	const struct slot *slot = &level->tier.slots[page];

	level->defined -= slot->size + slot_alignment(slot) - 1;
	level->fixed -= slot->size;
	tier_unhold(&level->tier, page);
	page_remove(cache, page);
	order_restart(cache);
	pthread_cond_broadcast(&cache->changed);
}
