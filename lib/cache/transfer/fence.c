// SPDX-License-Identifier: MIT
/*
 * All that waits for a stream: released leases, puts and program loads behind their callers' work,
 * and transfers behind their copies. They wait here on the host, so a copy never waits on the
 * device for a caller's stream, and one slow stream cannot stall the link. A fence wakes nobody.
 */
#include "cache/transfer/transfer.h"

static int fence_record(struct vramp_device *device, struct fence *fence)
{
	enum stream_kind kind;

	if (fence->thread && !pthread_equal(fence->thread, pthread_self()))
		return fail(EPERM, "the lease is in use on another thread's default stream, so "
				   "only that thread can release it");
	fence->device = device;
	return device_stream_check(device, fence->stream, &kind)
		       ?: event_record(device, fence->stream, &fence->event);
}

int fences_record(struct vramp_cache *cache, struct lease *lease)
{
	enum stream_kind kind;
	size_t recorded = 0;
	int ret = 0;

	while (!ret && recorded < lease->stream_count) {
		struct fence *fence = &lease->streams[recorded];

		ret = fence_record(cache->device, fence);
		recorded += !ret;
		/* Its own thread may have begun a capture meanwhile, and taken the event in. */
		if (!ret && lease->abandoned)
			ret = device_stream_check(cache->device, fence->stream, &kind);
	}
	while (ret && recorded)
		event_recycle(cache->device, lease->streams[--recorded].event);
	return ret;
}

static bool share_stream(const struct fence *a, const struct fence *b)
{
	return a->copies == b->copies && a->device == b->device && a->stream == b->stream &&
	       pthread_equal(a->thread, b->thread);
}

void fence_watch(struct vramp_cache *cache, struct fence *fence)
{
	struct fence *first = TAILQ_FIRST(&cache->engine->fences);

	while (first && !share_stream(first, fence))
		first = TAILQ_NEXT(first, link);
	fence->is_first = !first;
	if (!first) {
		first = fence->previous = fence;
		TAILQ_INSERT_TAIL(&cache->engine->fences, fence, link);
	}
	fence->previous = first->previous;
	fence->next = first;
	fence->previous->next = first->previous = fence;
}

int fence_after(struct vramp_cache *cache, struct fence *fence, struct vramp_device *device,
		uint64_t stream, enum stream_kind kind)
{
	int ret;

	*fence = (struct fence){ .stream = stream,
				 .thread = stream_thread(kind),
				 .since = clock_now() };
	if (kind == STREAM_CALLER)
		return 0;
	ret = fence_record(device, fence);
	if (ret)
		fence->event = NULL;
	else
		fence_watch(cache, fence);
	return ret;
}

/* Returns the next of its stream, or NULL. */
static struct fence *unwatch(struct vramp_cache *cache, struct fence *fence)
{
	struct fence *next = fence_next(fence);

	fence->next->previous = fence->previous;
	fence->previous->next = fence->next;
	if (fence->is_first && next) {
		next->is_first = true;
		TAILQ_INSERT_BEFORE(fence, next, link);
	}
	if (fence->is_first)
		TAILQ_REMOVE(&cache->engine->fences, fence, link);
	if (fence->event)
		event_recycle(fence->device, fence->event);
	fence->event = NULL;
	return next;
}

void fence_cancel(struct vramp_cache *cache, struct fence *fence)
{
	if (fence->event)
		unwatch(cache, fence);
}

/* A query that merely failed proves nothing, but a failed device runs no more work. */
static bool has_passed(struct vramp_cache *cache, const struct fence *fence)
{
	int passed = fence->copies ? copy_stream_passed(fence->copies, fence->number)
				   : event_passed(fence->device, fence->event);

	return passed > 0 || (passed < 0 && device_check(fence->device ?: cache->device));
}

bool fences_retire(struct vramp_cache *cache, struct fence_list *passed)
{
	bool any = false;

	for (struct fence *first = TAILQ_FIRST(&cache->engine->fences), *other; first;
	     first = other) {
		other = TAILQ_NEXT(first, link);
		for (struct fence *next; first && has_passed(cache, first); first = next) {
			next = unwatch(cache, first);
			if (first->lease || first->transfer)
				TAILQ_INSERT_TAIL(passed, first, link);
			else
				cache_wake(cache);
			any = true;
		}
	}
	return any;
}

bool fences_are_behind(struct vramp_cache *cache, uint64_t time)
{
	const struct fence *first;

	TAILQ_FOREACH(first, &cache->engine->fences, link) {
		if (first->event && first->since < time)
			return true;
	}
	return false;
}
