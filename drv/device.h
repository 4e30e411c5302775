/* SPDX-License-Identifier: MIT */
/* What the layers above use of a device, whichever its back end. Safe from any thread. */
#ifndef DRV_DEVICE_H
#define DRV_DEVICE_H

#include <stdbool.h>
#include <vramp/device.h>

enum direction {
	COPY_UPLOAD,
	COPY_DOWNLOAD,
	COPY_WITHIN,
};

/* A host pointer travels as its integer value. */
struct allocations;

struct copy {
	uint64_t target;
	uint64_t source;
	uint64_t bytes;
};

/* A reference of one's own, dropped with vramp_device_close(). */
void device_retain(struct vramp_device *device);

/* 0; -ECHILD after a fork; or the latched device error. Takes no lock and makes no system call. */
int device_check(struct vramp_device *device);

uint32_t device_fallbacks(struct vramp_device *device);

/* Whether it is the host device or an integrated GPU. */
bool device_shares_memory(const struct vramp_device *device);

/* Whether a file can be read straight into the arena, as if it were pinned memory. */
bool device_takes_reads(const struct vramp_device *device);

/*
 * The device whose memory a caller's address is: this one, or a peer of its kind that lasts as
 * long. From then on this device's uploads and downloads reach that peer's memory too. May block.
 * `met`, unless it is NULL, saves asking the driver about an allocation again.
 */
int device_holding(struct vramp_device *device, uint64_t address, struct allocations *met,
		   struct vramp_device **holder);

/* Where device memory lies in a dma-buf. */
struct shared_range {
	int fd;
	uint64_t offset;
	uint64_t bytes;
};

/* Exports as many of the first bytes as one dma-buf can hold. -ENOTSUP says why not. */
int device_share(struct vramp_device *device, uint64_t address, uint64_t bytes,
		 struct shared_range *range);

enum stream_kind {
	STREAM_CALLER,	   /* no queue: VRAMP_NO_STREAM, or the host's 0 */
	STREAM_SHARED,	   /* the same stream in every thread */
	STREAM_PER_THREAD, /* the handle means another stream in each thread */
};

/* Classifies a caller's stream. -EPERM, with `kind` set, while it is being captured. */
int device_stream_check(struct vramp_device *device, uint64_t stream, enum stream_kind *kind);
/* The same, but a capture that can take copies is no error. `capture` tells which, or is 0. */
int device_stream_capture(struct vramp_device *device, uint64_t stream, enum stream_kind *kind,
			  uint64_t *capture);

/* A point in a stream, taken from a pool: a steady state allocates nothing. */
struct event;

int event_record(struct vramp_device *device, uint64_t stream, struct event **result);
/* 1 when it has passed, 0 when not yet, or the device's error, which is then latched. */
int event_passed(struct vramp_device *device, struct event *event);
/* Makes a queued stream, not STREAM_CALLER, wait for it on the device. */
int event_order(struct vramp_device *device, struct event *event, uint64_t stream);
void event_recycle(struct vramp_device *device, struct event *event);

#endif
