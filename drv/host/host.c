// SPDX-License-Identifier: MIT
/* The back end that needs no GPU: its memory is the process's own, and its streams are threads. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "drv/backend.h"
#include "drv/host/dma.h"
#include "drv/host/queue.h"
#include "drv/mapping.h"

#define GRANULARITY 256
#define MOST_STREAMS 1024

/* A queue outlives its stream, since marks refer to it, and serves a later one once it is idle. */
struct slot {
	_Atomic uint64_t stream; /* its index plus a multiple of MOST_STREAMS, or 0 */
	struct host_queue *queue;
};

struct host {
	struct logger logger;
	pthread_mutex_t lock;
	uint64_t streams_made; /* under `lock` */
	size_t slots_used;     /* under `lock` */
	struct slot slots[MOST_STREAMS];
};

static int host_free_bytes(void *state, uint64_t *bytes)
{
	static const char label[] = "MemAvailable:";
	FILE *file = fopen("/proc/meminfo", "re");
	char line[128];

	(void)state;
	*bytes = mapping_physical_bytes();
	if (!file)
		return 0;
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, label, strlen(label))) {
			*bytes = min_u64(*bytes, strtoull(line + strlen(label), NULL, 10) * KIB);
			break;
		}
	}
	fclose(file);
	return 0;
}

static int host_describe(unsigned int index, struct vramp_device_info *info)
{
	if (index)
		return fail(ENODEV, "there is one host device");
	snprintf(info->name, sizeof(info->name), "host");
	snprintf(info->description, sizeof(info->description), "host memory");
	info->total_bytes = mapping_physical_bytes();
	info->granularity = GRANULARITY;
	info->numa_node = -1;
	return host_free_bytes(NULL, &info->free_bytes);
}

static int host_open(const char *which, uint32_t flags, const struct logger *logger,
		     struct backend_device *device)
{
	struct host *host;

	(void)flags;
	if (which)
		return fail(EINVAL, "'host:%.64s' is no device: the only one is named host", which);
	host = calloc(1, sizeof(*host));
	if (!host)
		return fail_no_memory();
	host->logger = *logger;
	pthread_mutex_init(&host->lock, NULL);
	device->state = host;
	return host_describe(0, &device->info);
}

static void host_close(void *state)
{
	uint64_t deadline = clock_deadline(0);
	struct host *host = state;

	for (size_t i = 0; i < host->slots_used; i++) {
		if (!host_mark_wait(host_queue_mark(host->slots[i].queue), deadline)) {
			log_message(&host->logger, VRAMP_LOG_ERROR,
				    "a stream is stuck, so the host device's threads are leaked");
			return;
		}
	}
	for (size_t i = 0; i < host->slots_used; i++)
		host_queue_close(host->slots[i].queue);
	pthread_mutex_destroy(&host->lock);
	free(host);
}

static int find_idle_slot(struct host *host, size_t *index)
{
	int ret;

	for (*index = 0; *index < host->slots_used; ++*index) {
		struct slot *slot = &host->slots[*index];

		if (!slot->stream && host_mark_passed(host_queue_mark(slot->queue)))
			return 0;
	}
	if (*index == MOST_STREAMS)
		return fail(EMFILE, "the host device has its limit of %d streams: destroy some",
			    MOST_STREAMS);
	ret = host_queue_open(&host->slots[*index].queue);
	if (!ret)
		host->slots_used++;
	return ret;
}

static int host_stream_create(void *state, uint64_t *stream)
{
	struct host *host = state;
	size_t index;
	int ret;

	pthread_mutex_lock(&host->lock);
	ret = find_idle_slot(host, &index);
	if (!ret) {
		*stream = ++host->streams_made * MOST_STREAMS + index;
		host->slots[index].stream = *stream;
	}
	pthread_mutex_unlock(&host->lock);
	return ret;
}

static int refuse_stream(uint64_t stream)
{
	return fail(EINVAL,
		    "%#" PRIx64 " is not a live stream from vramp_stream_create() on this device",
		    stream);
}

static int host_stream_destroy(void *state, uint64_t stream)
{
	struct slot *slot = &((struct host *)state)->slots[stream % MOST_STREAMS];
	uint64_t expected = stream;

	if (!stream || !atomic_compare_exchange_strong(&slot->stream, &expected, 0))
		return refuse_stream(stream);
	return 0;
}

/* Stream 0 is the calling thread, and has no queue. */
static int find_queue(struct host *host, uint64_t stream, struct host_queue **queue)
{
	struct slot *slot = &host->slots[stream % MOST_STREAMS];

	if (stream && slot->stream != stream)
		return refuse_stream(stream);
	*queue = stream ? slot->queue : NULL;
	return 0;
}

static int host_stream_check(void *state, uint64_t stream, enum stream_kind *kind)
{
	struct host_queue *queue;

	*kind = stream ? STREAM_SHARED : STREAM_CALLER;
	return find_queue(state, stream, &queue);
}

static int host_stream_query(void *state, uint64_t stream)
{
	struct host_queue *queue;
	int ret = find_queue(state, stream, &queue);

	return ret ? ret : host_mark_passed(host_queue_mark(queue));
}

static int host_stream_copy(void *state, uint64_t stream, enum direction direction,
			    const struct copy *copies, size_t count)
{
	struct host_queue *queue;
	int ret = find_queue(state, stream, &queue);

	(void)direction;
	if (ret)
		return ret;
	if (queue)
		return host_queue_copy(queue, copies, count);
	for (size_t i = 0; i < count; i++)
		host_copy_now(&copies[i]);
	return 0;
}

static int host_stream_call(void *state, uint64_t stream, void (*function)(void *), void *argument)
{
	struct host_queue *queue;
	int ret = stream ? find_queue(state, stream, &queue) : refuse_stream(stream);

	return ret ? ret : host_queue_call(queue, function, argument);
}

static int host_stream_follow(void *state, uint64_t stream, void *event)
{
	struct host_queue *queue;
	int ret = stream ? find_queue(state, stream, &queue) : refuse_stream(stream);

	return ret ? ret : host_queue_follow(queue, *(struct host_mark *)event);
}

static int host_event_create(void *state, void **event)
{
	(void)state;
	*event = calloc(1, sizeof(struct host_mark));
	return *event ? 0 : fail_no_memory();
}

static void host_event_destroy(void *state, void *event)
{
	(void)state;
	free(event);
}

static int host_event_record(void *state, void *event, uint64_t stream)
{
	struct host_queue *queue;
	int ret = find_queue(state, stream, &queue);

	if (!ret)
		*(struct host_mark *)event = host_queue_mark(queue);
	return ret;
}

static int host_event_query(void *state, void *event)
{
	(void)state;
	return host_mark_passed(*(struct host_mark *)event);
}

static void host_event_sleep(void *state, void *event, uint64_t deadline)
{
	(void)state;
	host_mark_wait(*(struct host_mark *)event, deadline);
}

static int host_reserve(void *state, uint64_t bytes, uint64_t *address)
{
	(void)state;
	return mapping_reserve(bytes, -1, address);
}

static void host_unreserve(void *state, uint64_t address, uint64_t bytes)
{
	(void)state;
	mapping_unreserve(address, bytes);
}

static int host_map(void *state, uint64_t address, uint64_t bytes)
{
	(void)state;
	return mapping_map(address, bytes);
}

static int host_unmap(void *state, uint64_t address, uint64_t bytes)
{
	(void)state;
	return mapping_unmap(address, bytes);
}

const struct backend host_backend = {
	.name = "host",
	.seamless = true,
	.describe = host_describe,
	.open = host_open,
	.close = host_close,
	.free_bytes = host_free_bytes,
	.stream_create = host_stream_create,
	.stream_destroy = host_stream_destroy,
	.stream_check = host_stream_check,
	.stream_query = host_stream_query,
	.stream_copy = host_stream_copy,
	.stream_call = host_stream_call,
	.stream_follow = host_stream_follow,
	.event_create = host_event_create,
	.event_destroy = host_event_destroy,
	.event_record = host_event_record,
	.event_query = host_event_query,
	.event_sleep = host_event_sleep,
	.reserve = host_reserve,
	.unreserve = host_unreserve,
	.map = host_map,
	.unmap = host_unmap,
};
