// SPDX-License-Identifier: MIT
/*
 * The moves of a tier. Its slots name the new places at once, so until the bytes have followed, the
 * pages are held and nothing else may write to the tier. That is also why a refusal loses nothing.
 */
#include <stdlib.h>

#include "cache/transfer/transfer.h"

/* The CPU moves about this much before its thread turns to other work. */
#define HOST_BYTES_AT_ONCE (4 * MIB)

static int move_on_device(struct engine *engine, struct copy_stream *stream,
			  enum direction direction, const struct copy *copies, size_t count,
			  uint64_t *fence)
{
	(void)stream;
	(void)direction;
	return mover_move(&engine->mover, copies, count, &engine->moved, fence);
}

static void submit(struct vramp_cache *cache, struct moves *moves)
{
	free(moves->transfer.error);
	moves->transfer.error = NULL;
	moves->transfer.status = 0;
	moves->refused = false;
	transfer_submit(cache, &moves->transfer);
	cache_wake(cache);
}

static void submit_next(struct vramp_cache *cache, enum vramp_tier which)
{
	struct moves *moves = &cache->engine->moves[which];
	struct transfer *transfer = &moves->transfer;
	const struct tier *tier = tier_of(cache, which);

	transfer->span_count = transfer->bytes = 0;
	while (moves->listed < moves->held && transfer->span_count < ARRAY_SIZE(moves->spans) &&
	       (which == VRAMP_TIER_DEVICE || transfer->bytes < HOST_BYTES_AT_ONCE)) {
		const struct move *move = &tier->moves[moves->listed++];
		uint64_t bytes = move->page == NO_PAGE ? 0 : tier->slots[move->page].size * UNIT;

		moves->spans[transfer->span_count++] =
			(struct vramp_span){ .address = move->from * UNIT,
					     .page_offset = move->to * UNIT,
					     .bytes = bytes,
					     .tier = which };
		transfer->bytes += bytes;
	}
	cache->counters.bytes_moved_on_device += which == VRAMP_TIER_DEVICE ? transfer->bytes : 0;
	submit(cache, moves);
}

void moves_begin(struct vramp_cache *cache, enum vramp_tier which)
{
	struct moves *moves = &cache->engine->moves[which];
	struct tier *tier = tier_of(cache, which);
	bool is_first = !moves->held && tier->move_count;

	for (; moves->held < tier->move_count; moves->held++) {
		struct move *move = &tier->moves[moves->held];

		/* The claim that moved it may have evicted it after all. */
		if (tier->slots[move->page].state != SLOT_READY) {
			move->page = NO_PAGE;
			continue;
		}
		tier_hold(tier, move->page);
		tier->slots[move->page].flags |= SLOT_MOVING;
	}
	if (!is_first)
		return;
	moves->transfer = (struct transfer){ .from = (enum place)which,
					     .to = (enum place)which,
					     .priority = PRIORITY_VACATE,
					     .transform = move_on_device,
					     .spans = moves->spans,
					     .queue = QUEUE_NONE };
	cache->engine->vacating[which]++;
	submit_next(cache, which);
}

/* Those that wait behind it fail, since the next try may be far off. */
static void note_refusal(struct vramp_cache *cache, struct moves *moves)
{
	uint64_t moved = cache->engine->moved;

	for (struct vramp_span *span = moves->spans; moved; span++) {
		uint64_t bytes = min_u64(moved, span->bytes);

		span->address += bytes;
		span->page_offset += bytes;
		span->bytes -= bytes;
		moved -= bytes;
	}
	moves->refused = true;
	for (struct transfer *at = transfers_first(cache, QUEUE_BLOCKED), *next; at; at = next) {
		next = TAILQ_NEXT(at, link);
		if (at->from != IN_DEVICE && at->to != IN_DEVICE)
			continue;
		transfer_fail(at, transfer_result(&moves->transfer));
		transfer_enqueue(cache, at, QUEUE_DONE);
	}
}

void moves_continue(struct vramp_cache *cache, enum vramp_tier which)
{
	struct moves *moves = &cache->engine->moves[which];
	struct tier *tier = tier_of(cache, which);

	if (moves->transfer.status && !device_check(cache->device)) {
		note_refusal(cache, moves);
		return;
	}
	if (moves->listed < moves->held) {
		submit_next(cache, which);
		return;
	}
	for (const struct move *move = tier->moves; move < tier->moves + moves->held; move++) {
		if (move->page == NO_PAGE)
			continue;
		if (which == VRAMP_TIER_DEVICE)
			cache->pages[move->page].fence = moves->transfer.fence.number;
		tier->slots[move->page].flags &= ~SLOT_MOVING;
		tier_unhold(tier, move->page);
	}
	free(moves->transfer.error);
	moves->transfer.error = NULL;
	tier->move_count = moves->held = moves->listed = 0;
	pages_sweep(cache);
	transfers_unblock(cache, which);
}

void moves_retry(struct vramp_cache *cache)
{
	struct moves *moves = &cache->engine->moves[VRAMP_TIER_DEVICE];

	if (moves->refused)
		submit(cache, moves);
}
