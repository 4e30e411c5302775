// SPDX-License-Identifier: MIT
/* The copies of transfers: on a stream where a span is on a device, and else by the CPU. */
#include <string.h>

#include "cache/transfer/transfer.h"

#define COPIES_PER_CALL 1024
/* Under one fence. Whoever needs one transfer, or its host slot, waits for all of them. */
#define BYTES_PER_FENCE (8 * MIB)

static enum direction direction_of(const struct transfer *transfer)
{
	if (transfer->from == transfer->to)
		return COPY_WITHIN;
	return transfer->to == IN_HOST ? COPY_DOWNLOAD : COPY_UPLOAD;
}

static struct copy copy_of(const struct transfer *transfer, const struct vramp_span *span)
{
	uint64_t near = (uintptr_t)transfer->host + span->page_offset;

	if (direction_of(transfer) == COPY_UPLOAD)
		return (struct copy){ span->address, near, span->bytes };
	return (struct copy){ near, span->address, span->bytes };
}

static int copy_plainly(struct engine *engine, struct copy_stream *stream, enum direction direction,
			const struct copy *copies, size_t count, uint64_t *fence)
{
	(void)engine;
	return copy_stream_submit(stream, direction, copies, count, fence);
}

/* Without the lock, as are the next three. The transfers have one direction and one transform. */
static int queue_copies(struct engine *engine, struct copy_stream *stream, struct transfer *first,
			const struct transfer *end)
{
	transform_fn *transform = first->transform ?: copy_plainly;
	struct copy copies[COPIES_PER_CALL];
	uint64_t fence = 0;
	size_t count = 0;
	int ret = 0;

	for (const struct transfer *at = first; !ret && at != end; at = TAILQ_NEXT(at, link)) {
		for (size_t i = 0; !ret && i < at->span_count; i++) {
			if (at->spans[i].tier == VRAMP_TIER_DEVICE && at->spans[i].bytes)
				copies[count++] = copy_of(at, &at->spans[i]);
			if (count == COPIES_PER_CALL) {
				ret = transform(engine, stream, direction_of(first), copies, count,
						&fence);
				count = 0;
			}
		}
	}
	if (!ret && count)
		ret = transform(engine, stream, direction_of(first), copies, count, &fence);
	if (!fence && first->to == IN_DEVICE)
		fence = copy_stream_newest(stream);
	for (struct transfer *at = first; at != end; at = TAILQ_NEXT(at, link))
		at->fence.number = max_u64(at->fence.number, fence);
	return ret;
}

/* Queues those from `first` on that are to share a fence, and returns the next. */
static struct transfer *queue_some(struct engine *engine, struct copy_stream *stream,
				   struct transfer *first)
{
	struct transfer *end = first;
	uint64_t bytes = 0, spans = 0;
	int ret;

	for (; end && bytes < BYTES_PER_FENCE && spans < COPIES_PER_CALL &&
	       end->transform == first->transform && direction_of(end) == direction_of(first);
	     end = TAILQ_NEXT(end, link)) {
		bytes += end->bytes;
		spans += end->span_count;
	}
	ret = queue_copies(engine, stream, first, end);
	if (TAILQ_NEXT(first, link) == end) {
		transfer_fail(first, ret);
		return end;
	}
	/* After a refusal each is tried alone, to find whose it was. A copy can safely run twice.
	 */
	for (struct transfer *at = first; ret && at != end; at = TAILQ_NEXT(at, link))
		transfer_fail(at, queue_copies(engine, stream, at, TAILQ_NEXT(at, link)));
	return end;
}

/* Neighbours in one dma-buf share a bracket. A write to a part must keep the rest, so it reads too.
 */
static int copy_by_cpu(struct engine *engine, const struct transfer *transfer)
{
	bool is_callers = transfer->from == IN_CALLER || transfer->to == IN_CALLER;
	uint64_t access = transfer->to == IN_CALLER ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ;
	int open = -1, ret = 0;

	for (size_t i = 0; i < transfer->span_count; i++) {
		const struct vramp_span *span = &transfer->spans[i];
		struct copy copy = copy_of(transfer, span);

		if (span->tier == VRAMP_SPAN_DMA_BUF && span->fd != open) {
			ret = (open < 0 ? 0 : dma_buf_end(open, access))
				      ?: dma_buf_begin(span->fd, access);
			open = span->fd;
		}
		if (ret)
			return ret;
		if (span->tier == VRAMP_TIER_HOST && is_callers)
			copier_add(&engine->copier, copy);
		else if (span->tier != VRAMP_TIER_DEVICE)
			memmove(host_pointer(copy.target), host_pointer(copy.source), copy.bytes);
	}
	return open < 0 ? 0 : dma_buf_end(open, access);
}

static void make_copies(struct vramp_cache *cache, struct copy_stream *stream,
			struct transfer *first)
{
	assert(!IS_CHECKED || !holds_lock(cache));
	for (struct transfer *at = first; at;)
		at = queue_some(cache->engine, stream, at);
	for (struct transfer *at = first; at; at = TAILQ_NEXT(at, link)) {
		if (copy_by_cpu(cache->engine, at))
			transfer_fail(
				at,
				fail(EIO,
				     "a dma-buf's driver refused to synchronise it with the CPU"));
	}
}

/* Whatever is queued on the link is ahead of the next miss, so prefetches go a little at a time. */
static void take(struct vramp_cache *cache, enum queue queue, struct transfer_list *batch)
{
	bool paced = queue == (enum queue)PRIORITY_PREFETCH;
	uint64_t allowance = paced ? copy_stream_allowance(cache->engine->uploads) : UINT64_MAX;
	struct transfer *transfer;

	while (allowance && (transfer = transfers_first(cache, queue))) {
		transfer_enqueue(cache, transfer, QUEUE_NONE);
		TAILQ_INSERT_TAIL(batch, transfer, link);
		transfer->whole.bytes =
			min_u64(transfer->whole.bytes,
				align_up(min_u64(allowance, transfer->bytes), PIPELINE_BLOCK));
		allowance -= min_u64(allowance, transfer->whole.bytes);
	}
}

/* Of an upload that was cut. It goes on before the others of its priority. */
static bool requeue_rest(struct vramp_cache *cache, struct transfer *transfer)
{
	struct vramp_span *whole = &transfer->whole;

	whole->address += whole->bytes;
	whole->page_offset += whole->bytes;
	whole->bytes = transfer->bytes - whole->page_offset;
	if (transfer->status || !whole->bytes)
		return false;
	transfer->queue = (enum queue)transfer->priority;
	TAILQ_INSERT_HEAD(&cache->engine->queues[transfer->queue], transfer, link);
	return true;
}

static void pass_on(struct vramp_cache *cache, struct transfer *transfer,
		    struct copy_stream *stream)
{
	if (transfer->from == transfer->to) {
		moves_continue(cache, (enum vramp_tier)transfer->to);
		return;
	}
	if (transfer->priority == PRIORITY_VACATE)
		transfers_unblock(cache, VRAMP_TIER_DEVICE);
	if (transfer->to != IN_DEVICE && transfer->fence.number)
		transfer_watch(cache, transfer, stream, THEN_FINISH);
	else if (transfer->to != IN_DEVICE || !requeue_rest(cache, transfer))
		transfer_enqueue(cache, transfer, QUEUE_DONE);
}

/* One thread at a time runs a queue, which keeps its order. Misses need none, nor one another. */
static bool run(struct vramp_cache *cache, enum queue queue)
{
	struct engine *engine = cache->engine;
	struct copy_stream *stream = queue == QUEUE_TO_HOST ? engine->downloads : engine->uploads;
	struct transfer_list batch = TAILQ_HEAD_INITIALIZER(batch);

	if (transfers_first(cache, queue) && !engine->running[queue])
		take(cache, queue, &batch);
	if (TAILQ_EMPTY(&batch))
		return false;
	engine->running[queue] = queue != (enum queue)PRIORITY_DEMAND;
	engine->queuing += queue < QUEUE_GET;
	cache_unlock(cache);
	make_copies(cache, stream, TAILQ_FIRST(&batch));
	if (queue >= QUEUE_GET)
		copier_finish(&engine->copier);
	cache_lock(cache);
	engine->queuing -= queue < QUEUE_GET;
	engine->running[queue] = false;
	for (struct transfer *at = TAILQ_FIRST(&batch), *next; at; at = next) {
		next = TAILQ_NEXT(at, link);
		pass_on(cache, at, stream);
	}
	cache_notify(cache);
	return true;
}

bool transfers_run(struct vramp_cache *cache, enum queue last)
{
	bool ran = false;

	for (enum queue queue = 0; queue <= last; queue++) {
		transfers_start(cache);
		/* Moves go some at a time, and everything else waits for the last. */
		while (run(cache, queue)) {
			ran = true;
			if (queue != (enum queue)PRIORITY_VACATE)
				break;
		}
	}
	return ran;
}
