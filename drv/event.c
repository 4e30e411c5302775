// SPDX-License-Identifier: MIT
/* The pool of events, and waiting for one. */
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "drv/device-private.h"

#define EVENTS_PER_GROWTH 32

/* A sleep overshoots by about this much, so a shorter wait is better spent yielding. */
#define POLL_SPIN (60 * MICROSECOND)
/* Sleeps are this share of the time waited so far, which bounds how late a wait ends. */
#define POLL_SHARE 32
#define POLL_LONGEST MILLISECOND

int event_pool_grow(struct vramp_device *device)
{
	for (int i = 0; i < EVENTS_PER_GROWTH; i++) {
		struct event *event = calloc(1, sizeof(*event));
		int ret;

		if (!event)
			return fail_no_memory();
		ret = device->backend->event_create(device->state, &event->handle);
		if (ret) {
			free(event);
			return device_result(device, ret);
		}
		pthread_mutex_lock(&device->lock);
		event->next_made = device->made_events;
		event->next_spare = device->spare_events;
		device->made_events = device->spare_events = event;
		pthread_mutex_unlock(&device->lock);
	}
	return 0;
}

void event_pool_destroy(struct vramp_device *device)
{
	while (device->made_events) {
		struct event *event = device->made_events;

		device->made_events = event->next_made;
		device->backend->event_destroy(device->state, event->handle);
		free(event);
	}
}

int event_take(struct vramp_device *device, struct event **event)
{
	int ret = device_check(device);

	while (!ret) {
		struct event *spare;

		pthread_mutex_lock(&device->lock);
		spare = device->spare_events;
		if (spare)
			device->spare_events = spare->next_spare;
		pthread_mutex_unlock(&device->lock);
		if (spare) {
			atomic_store_explicit(&spare->references, 1, memory_order_relaxed);
			*event = spare;
			return 0;
		}
		ret = event_pool_grow(device);
	}
	return ret;
}

void event_retain(struct event *event)
{
	atomic_fetch_add_explicit(&event->references, 1, memory_order_relaxed);
}

void event_recycle(struct vramp_device *device, struct event *event)
{
	if (device_forked(device) || atomic_fetch_sub(&event->references, 1) != 1)
		return;
	pthread_mutex_lock(&device->lock);
	event->next_spare = device->spare_events;
	device->spare_events = event;
	pthread_mutex_unlock(&device->lock);
}

int event_stamp(struct vramp_device *device, struct event *event, uint64_t stream)
{
	if (stream == VRAMP_NO_STREAM)
		stream = device->own_stream;
	return device_result(device,
			     device->backend->event_record(device->state, event->handle, stream));
}

int event_record(struct vramp_device *device, uint64_t stream, struct event **result)
{
	struct event *event;
	int ret = event_take(device, &event);

	if (ret)
		return ret;
	ret = event_stamp(device, event, stream);
	if (ret) {
		event_recycle(device, event);
		return ret;
	}
	*result = event;
	return 0;
}

int event_passed(struct vramp_device *device, struct event *event)
{
	int ret = device_check(device);

	if (ret)
		return ret;
	ret = device_result(device, device->backend->event_query(device->state, event->handle));
	/* With a fence that cannot be read, nothing that it guards can be trusted again. */
	return ret < 0 ? device_latch(device) : ret;
}

static void pause_polling(uint64_t waited)
{
	struct timespec nap = { .tv_nsec = (long)min_u64(waited / POLL_SHARE, POLL_LONGEST) };

	if (waited < POLL_SPIN)
		sched_yield();
	else
		nanosleep(&nap, NULL);
}

int event_order(struct vramp_device *device, struct event *event, uint64_t stream)
{
	return device_result(device,
			     device->backend->stream_follow(device->state, stream, event->handle));
}

int event_wait(struct vramp_device *device, struct event *event, uint64_t deadline)
{
	uint64_t start = clock_now();
	int ret;

	while (!(ret = event_passed(device, event))) {
		uint64_t now = clock_now();

		if (now >= deadline)
			return fail(ETIMEDOUT, "work queued on %s had not finished after %llu ms",
				    device->info.name,
				    (unsigned long long)((now - start) / MILLISECOND));
		if (device->backend->event_sleep)
			device->backend->event_sleep(device->state, event->handle, deadline);
		else
			pause_polling(now - start);
	}
	return ret < 0 ? ret : 0;
}
