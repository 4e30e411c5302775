// SPDX-License-Identifier: MIT
#include "drv/stall_meter.h"

#include <stdlib.h>

#include "drv/device-private.h"

struct timed_wait {
	void *start;
	void *end;
	STAILQ_ENTRY(timed_wait) link;
};

void stall_meter_init(struct stall_meter *meter, struct vramp_device *device)
{
	*meter = (struct stall_meter){ .device = device, .lock = PTHREAD_MUTEX_INITIALIZER };
	STAILQ_INIT(&meter->unread);
	STAILQ_INIT(&meter->spare);
}

static void free_wait(struct vramp_device *device, struct timed_wait *wait)
{
	if (wait->start)
		device->backend->event_destroy(device->state, wait->start);
	if (wait->end)
		device->backend->event_destroy(device->state, wait->end);
	free(wait);
}

void stall_meter_destroy(struct stall_meter *meter)
{
	STAILQ_CONCAT(&meter->spare, &meter->unread);
	for (struct timed_wait *wait = STAILQ_FIRST(&meter->spare), *next; wait; wait = next) {
		next = STAILQ_NEXT(wait, link);
		free_wait(meter->device, wait);
	}
	pthread_mutex_destroy(&meter->lock);
}

/* One that has not ended goes to the back, so that a stuck stream hides no other's. */
static void read_first(struct stall_meter *meter)
{
	struct timed_wait *wait = STAILQ_FIRST(&meter->unread);
	struct vramp_device *device = meter->device;
	uint64_t ns = 0;
	int ended = device_result(
		device, device->backend->timers_read(device->state, wait->start, wait->end, &ns));

	STAILQ_REMOVE_HEAD(&meter->unread, link);
	meter->total_ns += ns;
	if (ended > 0)
		STAILQ_INSERT_HEAD(&meter->spare, wait, link);
	else if (!ended)
		STAILQ_INSERT_TAIL(&meter->unread, wait, link);
	else
		free_wait(device, wait);
}

static struct timed_wait *take_wait(struct stall_meter *meter)
{
	struct vramp_device *device = meter->device;
	const struct backend *backend = device->backend;
	struct timed_wait *wait;

	if (STAILQ_EMPTY(&meter->spare) && !STAILQ_EMPTY(&meter->unread))
		read_first(meter);
	wait = STAILQ_FIRST(&meter->spare);
	if (wait) {
		STAILQ_REMOVE_HEAD(&meter->spare, link);
		return wait;
	}
	wait = calloc(1, sizeof(*wait));
	if (wait && (device_result(device, backend->timer_create(device->state, &wait->start)) ||
		     device_result(device, backend->timer_create(device->state, &wait->end)))) {
		free_wait(device, wait);
		return NULL;
	}
	return wait;
}

static bool stamp(struct vramp_device *device, void *timer, uint64_t stream)
{
	return !device_result(device, device->backend->event_record(device->state, timer, stream));
}

int stall_meter_order(struct stall_meter *meter, struct event *event, uint64_t stream)
{
	struct vramp_device *device = meter->device;
	struct timed_wait *wait;
	bool started;
	int ret;

	if (!device->backend->timer_create)
		return event_order(device, event, stream);
	pthread_mutex_lock(&meter->lock);
	wait = take_wait(meter);
	started = wait && stamp(device, wait->start, stream);
	ret = event_order(device, event, stream);
	if (!ret && started && stamp(device, wait->end, stream))
		STAILQ_INSERT_TAIL(&meter->unread, wait, link);
	else if (wait)
		free_wait(device, wait);
	pthread_mutex_unlock(&meter->lock);
	return ret ? ret : device_check(device);
}

uint64_t stall_meter_read(struct stall_meter *meter)
{
	SCOPED_LOCK(&meter->lock);
	const struct timed_wait *wait;
	size_t count = 0;

	STAILQ_FOREACH(wait, &meter->unread, link)
		count++;
	for (; count && !meter->device->failed; count--)
		read_first(meter);
	return meter->total_ns;
}
