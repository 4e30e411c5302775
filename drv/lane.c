// SPDX-License-Identifier: MIT
#include "drv/lane.h"

#include <stdlib.h>

#include "drv/device-private.h"
#include "drv/stall_meter.h"

#define FIRST_CAPACITY 8

struct lane {
	struct vramp_device *device;
	uint64_t stream;
	struct stall_meter followers;

	/* Keeps copies and their fence together. A driver may block under it. */
	pthread_mutex_t submit_lock;

	/* Never held across a call to the driver. The two counters are also read without it. */
	pthread_mutex_t lock;
	_Atomic uint64_t newest;
	_Atomic uint64_t passed;
	struct event **events; /* of the fences in (passed, newest], by fence modulo capacity */
	size_t capacity;       /* a power of two; changes under both locks */
};

static struct event **slot_of(struct lane *lane, uint64_t fence)
{
	return &lane->events[fence & (lane->capacity - 1)];
}

int lane_open(struct vramp_device *device, struct lane **result)
{
	struct event **events = calloc(FIRST_CAPACITY, sizeof(struct event *));
	struct lane *lane = calloc(1, sizeof(*lane));
	int ret = lane && events ? vramp_stream_create(device, &lane->stream) : fail_no_memory();

	if (ret) {
		free(events);
		free(lane);
		return ret;
	}
	device_retain(device);
	lane->device = device;
	lane->events = events;
	lane->capacity = FIRST_CAPACITY;
	stall_meter_init(&lane->followers, device);
	pthread_mutex_init(&lane->submit_lock, NULL);
	pthread_mutex_init(&lane->lock, NULL);
	*result = lane;
	return 0;
}

static void retire(struct lane *lane, uint64_t fence)
{
	pthread_mutex_lock(&lane->lock);
	if (fence > lane->passed) {
		for (uint64_t old = lane->passed + 1; old <= fence; old++)
			event_recycle(lane->device, *slot_of(lane, old));
		lane->passed = fence;
	}
	pthread_mutex_unlock(&lane->lock);
}

void lane_close(struct lane *lane)
{
	if (!lane || device_forked(lane->device))
		return;
	device_settle(lane->device);
	retire(lane, lane->newest);
	stall_meter_destroy(&lane->followers);
	vramp_stream_destroy(lane->device, lane->stream);
	vramp_device_close(lane->device);
	pthread_mutex_destroy(&lane->submit_lock);
	pthread_mutex_destroy(&lane->lock);
	free(lane->events);
	free(lane);
}

/* Gives a reference to the fence's event, or NULL if it is known to have passed. */
static int find_event(struct lane *lane, uint64_t fence, struct event **event)
{
	int ret = device_check(lane->device);

	*event = NULL;
	if (ret || fence <= lane->passed)
		return ret;
	pthread_mutex_lock(&lane->lock);
	if (fence > lane->newest) {
		ret = fail(EINVAL, "fence %llu has not been issued", (unsigned long long)fence);
	} else if (fence > lane->passed) {
		*event = *slot_of(lane, fence);
		event_retain(*event);
	}
	pthread_mutex_unlock(&lane->lock);
	return ret;
}

uint64_t lane_newest(struct lane *lane)
{
	return lane->newest;
}

int lane_passed(struct lane *lane, uint64_t fence)
{
	struct event *event;
	int ret = find_event(lane, fence, &event);

	if (!event)
		return ret ? ret : 1;
	ret = event_passed(lane->device, event);
	event_recycle(lane->device, event);
	if (ret == 1)
		retire(lane, fence);
	return ret;
}

int lane_wait(struct lane *lane, uint64_t fence, uint64_t deadline)
{
	struct event *event;
	int ret = find_event(lane, fence, &event);

	if (!event)
		return ret;
	ret = event_wait(lane->device, event, deadline);
	event_recycle(lane->device, event);
	if (!ret)
		retire(lane, fence);
	return ret;
}

int lane_order(struct lane *lane, uint64_t fence, uint64_t stream)
{
	struct vramp_device *device = lane->device;
	struct event *event;
	int ret = find_event(lane, fence, &event);

	if (!event)
		return ret;
	ret = stall_meter_order(&lane->followers, event, stream);
	event_recycle(device, event);
	return ret;
}

uint64_t lane_stall_ns(struct lane *lane)
{
	return stall_meter_read(&lane->followers);
}

static int double_capacity(struct lane *lane)
{
	size_t capacity = 2 * lane->capacity;
	struct event **events = calloc(capacity, sizeof(struct event *));

	if (!events)
		return fail_no_memory();
	pthread_mutex_lock(&lane->lock);
	for (uint64_t fence = lane->passed + 1; fence <= lane->newest; fence++)
		events[fence & (capacity - 1)] = *slot_of(lane, fence);
	free(lane->events);
	lane->events = events;
	lane->capacity = capacity;
	pthread_mutex_unlock(&lane->lock);
	return 0;
}

/* One query frees half of a full ring, so fences that nobody asks about cost almost nothing. */
static int make_room(struct lane *lane)
{
	int ret;

	if (lane->newest - lane->passed < lane->capacity)
		return 0;
	ret = lane_passed(lane, lane->newest - lane->capacity / 2);
	if (ret)
		return ret < 0 ? ret : 0;
	return double_capacity(lane);
}

static int submit(struct lane *lane, enum direction direction, const struct copy *copies,
		  size_t count)
{
	struct vramp_device *device = lane->device;
	struct event *event;
	bool queued;
	int ret = make_room(lane);

	if (!ret)
		ret = event_take(device, &event);
	if (ret)
		return ret;
	ret = device_copy(device, lane->stream, direction, copies, count, &queued);
	if (!queued || event_stamp(device, event, lane->stream)) {
		event_recycle(device, event);
		return queued ? device_latch(device) : ret;
	}
	pthread_mutex_lock(&lane->lock);
	*slot_of(lane, lane->newest + 1) = event;
	lane->newest++;
	pthread_mutex_unlock(&lane->lock);
	return ret;
}

int lane_copy(struct lane *lane, enum direction direction, const struct copy *copies, size_t count,
	      uint64_t *fence)
{
	int ret = device_check(lane->device);

	*fence = lane->newest;
	if (ret)
		return ret;
	pthread_mutex_lock(&lane->submit_lock);
	ret = submit(lane, direction, copies, count);
	*fence = lane->newest;
	pthread_mutex_unlock(&lane->submit_lock);
	return ret;
}
