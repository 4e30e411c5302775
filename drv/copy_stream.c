// SPDX-License-Identifier: MIT
#include "drv/copy_stream.h"

#include <stdlib.h>

#include "base/clock.h"
#include "drv/device-private.h"
#include "drv/link_window.h"
#include "drv/stall_meter.h"

#define FIRST_CAPACITY 8

struct submission {
	struct event *event;
	uint64_t link_bytes; /* of all submissions up to this one */
};

struct copy_stream {
	struct vramp_device *device;
	uint64_t stream;
	struct stall_meter followers;

	/* Keeps copies and their fence together. A driver may block under it. */
	pthread_mutex_t submit_lock;

	/* Never held across a call to the driver. The two counters are also read without it. */
	pthread_mutex_t lock;
	_Atomic uint64_t newest;
	_Atomic uint64_t passed;
	struct submission *ring; /* of the fences in (passed, newest], by fence modulo capacity */
	size_t capacity;	 /* a power of two; changes under both locks */
	struct link_window window;
	uint64_t last_poll; /* by copy_stream_allowance() */
	uint64_t newest_at_last_poll;
};

static struct submission *slot_of(struct copy_stream *queue, uint64_t fence)
{
	return &queue->ring[fence & (queue->capacity - 1)];
}

static int create_stream(struct vramp_device *device, uint64_t *stream)
{
	if (!device->backend->stream_create_urgent || device_check(device))
		return vramp_stream_create(device, stream);
	return device_result(device, device->backend->stream_create_urgent(device->state, stream));
}

int copy_stream_open(struct vramp_device *device, struct copy_stream **result)
{
	struct submission *ring = calloc(FIRST_CAPACITY, sizeof(*ring));
	struct copy_stream *queue = calloc(1, sizeof(*queue));
	int ret = queue && ring ? create_stream(device, &queue->stream) : fail_no_memory();

	if (ret) {
		free(ring);
		free(queue);
		return ret;
	}
	device_retain(device);
	queue->device = device;
	queue->ring = ring;
	queue->capacity = FIRST_CAPACITY;
	stall_meter_init(&queue->followers, device);
	pthread_mutex_init(&queue->submit_lock, NULL);
	pthread_mutex_init(&queue->lock, NULL);
	*result = queue;
	return 0;
}

static void retire(struct copy_stream *queue, uint64_t fence)
{
	pthread_mutex_lock(&queue->lock);
	if (fence > queue->passed) {
		for (uint64_t old = queue->passed + 1; old <= fence; old++)
			event_recycle(queue->device, slot_of(queue, old)->event);
		link_window_passed(&queue->window, slot_of(queue, fence)->link_bytes, clock_now());
		queue->passed = fence;
	}
	pthread_mutex_unlock(&queue->lock);
}

void copy_stream_close(struct copy_stream *queue)
{
	if (!queue || device_forked(queue->device))
		return;
	device_settle(queue->device);
	retire(queue, queue->newest);
	stall_meter_destroy(&queue->followers);
	vramp_stream_destroy(queue->device, queue->stream);
	vramp_device_close(queue->device);
	pthread_mutex_destroy(&queue->submit_lock);
	pthread_mutex_destroy(&queue->lock);
	free(queue->ring);
	free(queue);
}

/* Gives a reference to the fence's event, or NULL if it is known to have passed. */
static int find_event(struct copy_stream *queue, uint64_t fence, struct event **event)
{
	int ret = device_check(queue->device);

	*event = NULL;
	if (ret || fence <= queue->passed)
		return ret;
	pthread_mutex_lock(&queue->lock);
	if (fence > queue->newest) {
		ret = fail(EINVAL, "fence %llu has not been issued", (unsigned long long)fence);
	} else if (fence > queue->passed) {
		*event = slot_of(queue, fence)->event;
		event_retain(*event);
	}
	pthread_mutex_unlock(&queue->lock);
	return ret;
}

uint64_t copy_stream_newest(struct copy_stream *queue)
{
	return queue->newest;
}

int copy_stream_passed(struct copy_stream *queue, uint64_t fence)
{
	struct event *event;
	int ret = find_event(queue, fence, &event);

	if (!event)
		return ret ? ret : 1;
	ret = event_passed(queue->device, event);
	event_recycle(queue->device, event);
	if (ret == 1)
		retire(queue, fence);
	return ret;
}

uint64_t copy_stream_allowance(struct copy_stream *queue)
{
	uint64_t now = clock_now(), allowance;
	int ret = copy_stream_passed(queue, 0);

	for (uint64_t fence = queue->passed + 1; ret > 0 && fence <= queue->newest; fence++)
		ret = copy_stream_passed(queue, fence);
	if (ret < 0)
		return LEAST_WINDOW;
	pthread_mutex_lock(&queue->lock);
	/* What was queued at the last poll and still is has kept the link busy in between. */
	if (queue->passed < queue->newest_at_last_poll && now > queue->last_poll)
		link_window_busy(&queue->window, now - queue->last_poll,
				 slot_of(queue, queue->passed + 1)->link_bytes, now);
	queue->last_poll = clock_now();
	queue->newest_at_last_poll = queue->newest;
	allowance = link_window_allowance(&queue->window);
	pthread_mutex_unlock(&queue->lock);
	return allowance;
}

int copy_stream_wait(struct copy_stream *queue, uint64_t fence, uint64_t deadline)
{
	struct event *event;
	int ret = find_event(queue, fence, &event);

	if (!event)
		return ret;
	ret = event_wait(queue->device, event, deadline);
	event_recycle(queue->device, event);
	if (!ret)
		retire(queue, fence);
	return ret;
}

int copy_stream_order(struct copy_stream *queue, uint64_t fence, uint64_t stream)
{
	struct vramp_device *device = queue->device;
	struct event *event;
	int ret = find_event(queue, fence, &event);

	if (!event)
		return ret;
	ret = stall_meter_order(&queue->followers, event, stream);
	event_recycle(device, event);
	return ret;
}

uint64_t copy_stream_stall_ns(struct copy_stream *queue)
{
	return stall_meter_read(&queue->followers);
}

static int double_capacity(struct copy_stream *queue)
{
	size_t capacity = 2 * queue->capacity;
	struct submission *ring = calloc(capacity, sizeof(*ring));

	if (!ring)
		return fail_no_memory();
	pthread_mutex_lock(&queue->lock);
	for (uint64_t fence = queue->passed + 1; fence <= queue->newest; fence++)
		ring[fence & (capacity - 1)] = *slot_of(queue, fence);
	free(queue->ring);
	queue->ring = ring;
	queue->capacity = capacity;
	pthread_mutex_unlock(&queue->lock);
	return 0;
}

/* One query frees half of a full ring, so fences that nobody asks about cost almost nothing. */
static int make_room(struct copy_stream *queue)
{
	int ret;

	if (queue->newest - queue->passed < queue->capacity)
		return 0;
	ret = copy_stream_passed(queue, queue->newest - queue->capacity / 2);
	if (ret)
		return ret < 0 ? ret : 0;
	return double_capacity(queue);
}

static int submit(struct copy_stream *queue, enum direction direction, const struct copy *copies,
		  size_t count)
{
	struct vramp_device *device = queue->device;
	uint64_t start = clock_now();
	struct event *event;
	bool queued;
	int ret = make_room(queue);

	if (!ret)
		ret = event_take(device, &event);
	if (ret)
		return ret;
	ret = device_copy(device, queue->stream, direction, copies, count, &queued);
	if (!queued || event_stamp(device, event, queue->stream)) {
		event_recycle(device, event);
		return queued ? device_latch(device) : ret;
	}
	pthread_mutex_lock(&queue->lock);
	/* These bytes may be under way already, so no interval that counts them starts later. */
	if (queue->passed == queue->newest || queue->window.start > start)
		link_window_restart(&queue->window, start);
	for (size_t i = 0; !ret && direction != COPY_WITHIN && i < count; i++)
		queue->window.submitted += copies[i].bytes;
	*slot_of(queue, queue->newest + 1) = (struct submission){ event, queue->window.submitted };
	queue->newest++;
	pthread_mutex_unlock(&queue->lock);
	return ret;
}

int copy_stream_submit(struct copy_stream *queue, enum direction direction,
		       const struct copy *copies, size_t count, uint64_t *fence)
{
	int ret = device_check(queue->device);

	*fence = queue->newest;
	if (ret)
		return ret;
	pthread_mutex_lock(&queue->submit_lock);
	ret = submit(queue, direction, copies, count);
	*fence = queue->newest;
	pthread_mutex_unlock(&queue->submit_lock);
	return ret;
}
