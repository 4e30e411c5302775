// SPDX-License-Identifier: MIT
/* The back end that needs no GPU: its memory is the process's own, and its streams are threads. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "drv/host/streams.h"
#include "drv/mapping.h"

#define GRANULARITY 256

static int host_describe(unsigned int index, struct vramp_device_info *info)
{
	if (index)
		return fail(ENODEV, "there is one host device");
	snprintf(info->name, sizeof(info->name), "host");
	snprintf(info->description, sizeof(info->description), "host memory");
	info->total_bytes = mapping_physical_bytes();
	info->granularity = GRANULARITY;
	info->numa_node = -1;
	info->free_bytes = mapping_available_bytes();
	return 0;
}

static int host_open(const char *which, uint32_t flags, const struct logger *logger,
		     struct backend_device *device)
{
	struct host_streams *streams;

	(void)flags;
	if (which)
		return fail(EINVAL, "'host:%.64s' is no device: the only one is named host", which);
	streams = calloc(1, sizeof(*streams));
	if (!streams)
		return fail_no_memory();
	host_streams_init(streams, logger);
	device->state = streams;
	return host_describe(0, &device->info);
}

static void host_close(void *state)
{
	if (host_streams_finish(state))
		free(state);
}

static int host_free_bytes(void *state, uint64_t *bytes)
{
	(void)state;
	*bytes = mapping_available_bytes();
	return 0;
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
	.plain_memory = true,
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
	.timer_create = host_timer_create,
	.timers_read = host_timers_read,
	.reserve = host_reserve,
	.unreserve = host_unreserve,
	.map = host_map,
	.unmap = host_unmap,
};
