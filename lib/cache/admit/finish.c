// SPDX-License-Identifier: MIT
/* What the engine, the fences and the store hand back, taken to whoever waits for it. */
#include <stdlib.h>
#include <string.h>

#include "cache/admit/written/written.h"

static void finish(struct vramp_cache *cache, struct transfer *transfer, int status)
{
	if (!status)
		TRACE(cache, transfer, transfer);
	if (transfer->from == IN_CALLER || transfer->to == IN_CALLER) {
		item_land(cache, transfer, status);
	} else if (transfer->to == IN_STORE) {
		storage_finish_write(cache, transfer, status);
	} else {
		load_finish(cache, transfer, status);
		if (transfer->owner)
			weight_finish(transfer->owner, transfer->fence.number, status);
		else if (transfer->from == IN_STORE)
			storage_finish_read(cache, transfer, status);
		else if (transfer->from == IN_DEVICE && transfer->priority != PRIORITY_VACATE)
			clean_finish(cache, transfer, status);
	}
	transfer_end(cache, transfer);
}

bool cache_settle(struct vramp_cache *cache)
{
	struct fence_list passed = TAILQ_HEAD_INITIALIZER(passed);
	bool any = !TAILQ_EMPTY(&cache->engine->fences) && fences_retire(cache, &passed);
	struct transfer *done;

	for (struct fence *fence = TAILQ_FIRST(&passed), *next; fence; fence = next) {
		next = TAILQ_NEXT(fence, link);
		if (fence->transfer) {
			transfer_resume(cache, fence->transfer);
		} else if (!--fence->lease->unpassed) {
			TAILQ_REMOVE(&cache->leases.released, fence->lease, link);
			lease_drop(cache, fence->lease);
		}
	}
	for (; (done = transfers_first(cache, QUEUE_DONE)); any = true)
		finish(cache, done, transfer_result(done));
	if (any) {
		pages_sweep(cache);
		cache_notify(cache);
	}
	return any;
}

void reads_finished(void *context, struct load *reads)
{
	struct vramp_cache *cache = context;

	cache_lock(cache);
	transfers_take_reads(cache, reads);
	cache_settle(cache);
	order_prefetch(cache);
	transfers_start(cache);
	cache_unlock(cache);
}

static void take_status(struct vramp_cache *cache, const struct store_op *op)
{
	if (op->error)
		error_restore(op->error);
	else if (op->status)
		error_set("%s", op->status == -ENOENT ? "the store has no such page"
						      : strerror(-op->status));
	if (op->status == -ENOENT || op->status == -EEXIST) {
		cache->counters.store_misses +=
			op->action == STORE_READ || ((const struct store_call *)op)->item;
		return;
	}
	/* A server that is down fails thousands of calls alike. */
	if (op->status && is_power_of_two(++cache->counters.store_errors))
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s", vramp_error_message());
}

static void finish_call(struct vramp_cache *cache, struct store_call *call)
{
	if (call->op.hold) {
		get_held(cache, (struct hold *)call);
		return;
	}
	if (call->op.action == STORE_REMOVE)
		removal_finish(cache, call);
	else if (call->op.action == STORE_KEEP)
		storage_finish_keep(cache, call);
	else if (call->item && call->item->ticket->direction == COPY_DOWNLOAD)
		put_found(cache, call->item, call->op.status);
	else if (call->item)
		get_found(cache, call->item, call->op.bytes, call->op.status);
	else if (call->result)
		error_save(call->result, call->op.status);
	free(call);
}

void store_ops_finished(void *context, struct store_op *ops)
{
	struct vramp_cache *cache = context;

	cache_lock(cache);
	for (struct store_op *op = ops, *next; op; op = next) {
		next = op->next;
		removals_observe(cache, op);
		take_status(cache, op);
		free(op->error);
		if (op->action == STORE_READ || op->action == STORE_WRITE)
			finish(cache, (struct transfer *)op, op->status);
		else
			finish_call(cache, (struct store_call *)op);
	}
	pages_sweep(cache);
	cache_wake(cache);
	cache_notify(cache);
	cache_unlock(cache);
}
