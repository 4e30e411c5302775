/* SPDX-License-Identifier: MIT */
/* An open DRM node, and the buffers of host memory that it can address. The CPU copies. */
#ifndef DRV_DRM_DRM_H
#define DRV_DRM_DRM_H

#include "base/error.h"
#include "base/numbers.h"
#include "drv/dma_buf.h"
#include "drv/host/host.h"

/* Each buffer takes a descriptor, so none is small. */
#define DRM_GRANULARITY (2 * MIB)

/*
 * A bracket covers a whole buffer, whose other pages other threads are writing. Where caches are
 * not coherent, one for reading would discard those writes; this one waits for every fence, and
 * flushes.
 */
#define DRM_ACCESS DMA_BUF_SYNC_WRITE

/* A udmabuf or a dumb buffer, mapped at `address`. */
struct drm_buffer {
	uint64_t address;
	uint64_t bytes;
	int dma_buf;
	uint32_t handle; /* the node's own; or 0 */
	int memfd;	 /* behind a udmabuf, and borrowed from its reservation */
	uint64_t offset; /* in the memfd */
};

struct drm {
	struct host_streams streams;
	struct backend operations;
	int node;
	int udmabuf; /* /dev/udmabuf, or -1 where the buffers are dumb ones */
	uint64_t largest_buffer;

	struct chunks reservations; /* `fd` is a sparse memfd of the same length, or -1 */
	struct chunks buffers;	    /* `owner` is the struct drm_buffer */

	pthread_rwlock_t copying; /* shared by running copies, so that none outlasts a failure */
	struct error failure;	  /* written once, under `copying`, before `failed` */
	atomic_bool failed;
};

/* node.c */
int drm_describe(unsigned int index, struct vramp_device_info *info);
/* The path in a described node's name. */
const char *drm_node_path(const struct vramp_device_info *info);
/* Describes the node at a path, which may be a link to it. */
int drm_node_find(const char *path, struct vramp_device_info *info);
int drm_node_open(const char *path, int *fd);
int drm_udmabuf_open(int *fd);
/* The kernel's limit on one udmabuf. */
uint64_t drm_udmabuf_limit(void);

/* buffer.c */
int drm_memfd_open(uint64_t bytes, int *memfd);
int drm_udmabuf_create(const struct drm *drm, int memfd, uint64_t offset, uint64_t bytes, int *fd);
/* Given its place and no dma-buf. Destroy it even after a failure: the address stays reserved. */
int drm_buffer_create(const struct drm *drm, struct drm_buffer *buffer);
int drm_buffer_destroy(const struct drm *drm, const struct drm_buffer *buffer);

/* memory.c */
int drm_reserve(void *state, uint64_t bytes, uint64_t *address);
void drm_unreserve(void *state, uint64_t address, uint64_t bytes);
int drm_map(void *state, uint64_t address, uint64_t bytes);
int drm_unmap(void *state, uint64_t address, uint64_t bytes);
int drm_share(void *state, uint64_t address, uint64_t bytes, struct shared_range *range);

/* copy.c */
int drm_stream_copy(void *state, uint64_t stream, enum direction direction,
		    const struct copy *copies, size_t count);
int drm_stream_query(void *state, uint64_t stream);
int drm_event_query(void *state, void *event);

#endif
