/* SPDX-License-Identifier: MIT */
/* What the files of the device layer share. Neither back ends nor the layers above include it. */
#ifndef DRV_DEVICE_PRIVATE_H
#define DRV_DEVICE_PRIVATE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/thread.h"
#include "drv/backend.h"

struct event {
	void *handle;
	atomic_uint references;
	struct event *next_spare;
	struct event *next_made;
};

struct vramp_device {
	const struct backend *backend;
	void *state;
	uint64_t own_stream;
	bool takes_reads;
	bool scatters;
	struct vramp_device_info info; /* as it was on opening */
	struct logger logger;
	uint32_t flags;
	atomic_uint references;
	atomic_uint fallbacks;
	struct chunks chunks;
	struct chunks allocations; /* from vramp_host_alloc(): `owner` is the region */

	pthread_mutex_t peer_lock; /* for adding one */
	struct vramp_device *_Atomic peers;
	struct vramp_device *next_peer; /* these two are set in a peer */
	unsigned int index;

	char *fork_guard; /* a page that reads 0 in a child, or NULL where the kernel has none */
	pid_t owner;

	pthread_mutex_t lock;
	struct event *spare_events; /* under `lock` */
	struct event *made_events;  /* under `lock` */
	struct error failure;	    /* written once, under `lock`, before `failed` */
	atomic_bool failed;
	atomic_bool lost; /* it failed and runs nothing any more */
};

int device_open(const struct backend *backend, const char *which, uint32_t flags,
		const struct logger *logger, struct vramp_device **device);

bool device_forked(const struct vramp_device *device);

/* Fails every later call with this thread's message, unless one is latched already. Gives -EIO. */
int device_latch(struct vramp_device *device);

/* Passes on what a back end returned, having latched it if the device is lost. */
int device_result(struct vramp_device *device, int ret);

/*
 * Fences are no use once an error is latched, though the device may well be running. In that case
 * alone this blocks until it is idle, so that memory can be freed.
 */
void device_settle(struct vramp_device *device);

/* Takes a slower path from now on, for the reason in this thread's message. Logs it once. */
void device_fall_back(struct vramp_device *device, enum vramp_fallback fallback);

/* Queues copies, merged and split at chunk boundaries. `queued`: the driver saw some. */
int device_copy(struct vramp_device *device, uint64_t stream, enum direction direction,
		const struct copy *copies, size_t count, bool *queued);

/* Queues a plain copy for each chunk that it touches, which is all that a capture takes. */
int device_upload_singly(struct vramp_device *device, uint64_t stream, struct copy copy);

/* Queues the copies of a batch that suit either way, and leaves the rest in it. 0 or -EIO. */
int scatter(struct vramp_device *device, uint64_t stream, enum direction direction,
	    struct copy *batch, size_t *count, struct allocations *met);

/* Makes a stream of one device wait for what is queued on a stream of another. */
int peer_follow(struct vramp_device *follower, uint64_t follower_stream,
		struct vramp_device *leader, uint64_t leader_stream);
void peers_close(struct vramp_device *device);

int event_pool_grow(struct vramp_device *device);
void event_pool_destroy(struct vramp_device *device);

/* The two halves of event_record(), for work that must not start without an event to follow it. */
int event_take(struct vramp_device *device, struct event **event);
int event_stamp(struct vramp_device *device, struct event *event, uint64_t stream);

/* One more event_recycle() is then needed before it returns to the pool. */
void event_retain(struct event *event);

/* Blocks. -ETIMEDOUT. */
int event_wait(struct vramp_device *device, struct event *event, uint64_t deadline);

#endif
