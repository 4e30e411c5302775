// SPDX-License-Identifier: MIT
/* Opening a node, and choosing the kind of buffer that works on it. */
#include <stdlib.h>
#include <unistd.h>

#include "drv/drm/drm.h"

/* As a picture, 4 KiB by 16,384 rows. Drivers have their limits on both. */
#define LARGEST_DUMB_BUFFER (64 * MIB)

/* Capabilities do not tell: a driver may claim PRIME, and import only its own buffers. */
static int try_a_buffer(struct drm *drm)
{
	uint64_t address;
	int ret = drm_reserve(drm, DRM_GRANULARITY, &address);

	if (ret)
		return ret;
	ret = drm_map(drm, address, DRM_GRANULARITY) ?: drm_unmap(drm, address, DRM_GRANULARITY);
	drm_unreserve(drm, address, DRM_GRANULARITY);
	return ret;
}

static int use_udmabufs(struct drm *drm, uint32_t flags)
{
	int ret = flags & VRAMP_DEVICE_NO_UDMABUF ? fail(ENOTSUP, "VRAMP_DEVICE_NO_UDMABUF is set")
						  : drm_udmabuf_open(&drm->udmabuf);

	if (ret)
		return ret;
	drm->largest_buffer = drm_udmabuf_limit();
	ret = try_a_buffer(drm);
	if (ret) {
		close(drm->udmabuf);
		drm->udmabuf = -1;
	}
	return ret;
}

static int choose_buffers(struct drm *drm, uint32_t flags, struct vramp_device_info *info)
{
	struct error no_udmabuf;
	int ret = use_udmabufs(drm, flags);

	if (!ret)
		return 0;
	error_save(&no_udmabuf, ret);
	drm->largest_buffer = LARGEST_DUMB_BUFFER;
	ret = try_a_buffer(drm);
	if (ret)
		return fail(-ret,
			    "%s can hold no memory. Not in udmabufs: %s. Nor in dumb buffers: %s",
			    drm_node_path(info), no_udmabuf.message, vramp_error_message());
	info->fallbacks |= VRAMP_FALLBACK_NO_UDMABUF;
	error_restore(&no_udmabuf);
	log_fallback(&drm->streams.logger, info->name, VRAMP_FALLBACK_NO_UDMABUF);
	return 0;
}

static void drm_close(void *state)
{
	struct drm *drm = state;

	if (!host_streams_finish(&drm->streams))
		return;
	if (drm->node >= 0)
		close(drm->node);
	if (drm->udmabuf >= 0)
		close(drm->udmabuf);
	pthread_rwlock_destroy(&drm->copying);
	chunks_destroy(&drm->reservations);
	chunks_destroy(&drm->buffers);
	free(drm);
}

/* The streams and events are the host device's. */
static void set_operations(struct backend *operations)
{
	*operations = host_backend;
	operations->name = drm_backend.name;
	operations->plain_memory = false;
	operations->close = drm_close;
	operations->stream_query = drm_stream_query;
	operations->stream_copy = drm_stream_copy;
	operations->event_query = drm_event_query;
	operations->reserve = drm_reserve;
	operations->unreserve = drm_unreserve;
	operations->map = drm_map;
	operations->unmap = drm_unmap;
	operations->share = drm_share;
}

/* The device's info describes the node. */
static int open_node(uint32_t flags, const struct logger *logger, struct backend_device *device)
{
	struct drm *drm = calloc(1, sizeof(*drm));
	int ret;

	if (!drm)
		return fail_no_memory();
	host_streams_init(&drm->streams, logger);
	chunks_init(&drm->reservations);
	chunks_init(&drm->buffers);
	pthread_rwlock_init(&drm->copying, NULL);
	drm->udmabuf = -1;
	ret = drm_node_open(drm_node_path(&device->info), &drm->node)
		      ?: choose_buffers(drm, flags, &device->info);
	/* A bracket may wait for another device, which the calling thread could not time out. */
	if (!ret)
		ret = host_backend.stream_create(drm, &device->own_stream);
	if (ret) {
		drm_close(drm);
		return ret;
	}
	set_operations(&drm->operations);
	device->backend = &drm->operations;
	device->state = drm;
	device->takes_reads = drm->udmabuf >= 0;
	return 0;
}

/* If none works, the first one's failure stands for them all. */
static int open_any(uint32_t flags, const struct logger *logger, struct backend_device *device)
{
	struct error first = { 0 };

	for (unsigned int index = 0;; index++) {
		int ret;

		device->info = (struct vramp_device_info){ 0 };
		ret = drm_describe(index, &device->info);
		if (ret)
			return index ? error_restore(&first) : ret;
		ret = open_node(flags, logger, device);
		if (!ret)
			return 0;
		if (!index)
			error_save(&first, ret);
	}
}

static int drm_open(const char *which, uint32_t flags, const struct logger *logger,
		    struct backend_device *device)
{
	if (!which)
		return open_any(flags, logger, device);
	return drm_node_find(which, &device->info) ?: open_node(flags, logger, device);
}

const struct backend drm_backend = { .name = "drm", .describe = drm_describe, .open = drm_open };
