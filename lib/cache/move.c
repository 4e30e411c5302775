// SPDX-License-Identifier: MIT
#include "cache/move.h"

#include <string.h>

#include "base/numbers.h"
#include "cache/written/courier.h"

#define COPIES_PER_CALL 512

static struct copy copy_for(const struct tier *tier, const struct move *move)
{
	return (struct copy){ move->to * UNIT, move->from * UNIT,
			      tier->slots[move->page].size * UNIT };
}

static int move_on_device(struct vramp_cache *cache)
{
	struct tier *tier = device_tier(cache);
	struct copy copies[COPIES_PER_CALL];
	uint64_t fence = 0;
	int ret = 0;

	for (size_t done = 0, count; !ret && done < tier->move_count; done += count) {
		count = min_u64(tier->move_count - done, COPIES_PER_CALL);
		for (size_t i = 0; i < count; i++) {
			copies[i] = copy_for(tier, &tier->moves[done + i]);
			cache->counters.bytes_moved_on_device += copies[i].bytes;
		}
		ret = pipeline_move(cache->pipeline, copies, count, &fence);
	}
	for (size_t i = 0; i < tier->move_count; i++) {
		uint32_t page = tier->moves[i].page;

		if (tier->slots[page].state != SLOT_READY)
			continue;
		cache->pages[page].fence = fence;
		if (!ret)
			continue;
		written_note_spoilt(cache, page, ret);
		tier_loaded(tier, page, false);
	}
	tier->move_count = 0;
	return ret;
}

int moves_make(struct vramp_cache *cache, enum vramp_tier tier)
{
	struct tier *host = host_tier(cache);

	if (tier == VRAMP_TIER_DEVICE)
		return device_tier(cache)->move_count ? move_on_device(cache) : 0;
	for (size_t i = 0; i < host->move_count; i++) {
		struct copy copy = copy_for(host, &host->moves[i]);

		memmove(host_pointer(copy.target), host_pointer(copy.source), copy.bytes);
	}
	host->move_count = 0;
	return 0;
}
