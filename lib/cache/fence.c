// SPDX-License-Identifier: MIT
/*
 * Released leases, until their streams catch up. Their pages stay held meanwhile, so an upload
 * never waits on the device for a reader, and one slow stream cannot stall the link.
 */
#include "base/array.h"
#include "cache/lease.h"

static int record(struct vramp_cache *cache, struct lease_stream *use, bool is_unasked)
{
	enum stream_kind kind;
	int ret;

	if (use->kind == STREAM_PER_THREAD && !pthread_equal(use->thread, pthread_self()))
		return fail(EPERM, "the lease is in use on another thread's default stream, so "
				   "only that thread can release it");
	ret = device_stream_check(cache->device, use->stream, &kind);
	if (!ret)
		ret = event_record(cache->device, use->stream, &use->event);
	if (ret || !is_unasked)
		return ret;
	/* The stream's own thread may have begun a capture meanwhile, and taken the event in. */
	ret = device_stream_check(cache->device, use->stream, &kind);
	if (ret)
		event_recycle(cache->device, use->event);
	return ret;
}

int fences_record(struct vramp_cache *cache, struct lease *lease)
{
	int ret = array_reserve(cache->fence_queues, cache->fence_queue_capacity,
				cache->fence_queue_count + lease->stream_count);
	size_t recorded = 0;

	while (!ret && recorded < lease->stream_count) {
		ret = record(cache, &lease->streams[recorded], lease->abandoned);
		recorded += !ret;
	}
	while (ret && recorded)
		event_recycle(cache->device, lease->streams[--recorded].event);
	return ret;
}

static void append(struct vramp_cache *cache, struct lease_stream *use)
{
	use->next = NULL;
	for (size_t i = 0; i < cache->fence_queue_count; i++) {
		struct fence_queue *queue = &cache->fence_queues[i];

		if (queue->stream == use->stream &&
		    (use->kind == STREAM_SHARED ||
		     pthread_equal(queue->last->thread, use->thread))) {
			queue->last->next = use;
			queue->last = use;
			return;
		}
	}
	cache->fence_queues[cache->fence_queue_count++] =
		(struct fence_queue){ use->stream, use, use };
}

void fences_watch(struct vramp_cache *cache, struct lease *lease)
{
	lease->unpassed = lease->stream_count;
	for (size_t i = 0; i < lease->stream_count; i++) {
		lease->streams[i].lease = lease;
		append(cache, &lease->streams[i]);
	}
	if (lease->unpassed)
		pthread_cond_broadcast(&cache->changed); /* waiters must start polling */
	else
		lease_drop(cache, lease);
}

/* A query that merely failed proves nothing, but a failed device runs no more work. */
static bool has_passed(struct vramp_cache *cache, struct event *event)
{
	int passed = event_passed(cache->device, event);

	return passed > 0 || (passed < 0 && device_check(cache->device));
}

bool fences_retire(struct vramp_cache *cache)
{
	bool dropped = false;

	for (size_t i = cache->fence_queue_count; i--;) {
		struct fence_queue *queue = &cache->fence_queues[i];

		while (queue->first && has_passed(cache, queue->first->event)) {
			struct lease_stream *use = queue->first;

			queue->first = use->next;
			event_recycle(cache->device, use->event);
			if (!--use->lease->unpassed) {
				lease_drop(cache, use->lease);
				dropped = true;
			}
		}
		if (!queue->first)
			*queue = cache->fence_queues[--cache->fence_queue_count];
	}
	return dropped;
}
