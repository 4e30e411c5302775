/* SPDX-License-Identifier: MIT */
/*
 * The named caches on this machine, seen from outside. Each publishes a file four times a second,
 * for its user and group, in the folder VRAMP_STATUS_DIR or else /dev/shm. Names are callers' bytes
 * as they came: escape them for wherever they are shown.
 */
#ifndef VRAMP_STATUS_H
#define VRAMP_STATUS_H

#include <vramp/lease.h>

#define VRAMP_STATUS_MAX_OWNERS 32

struct vramp_status;

/* Blocks to read every cache's file once, oldest cache first. `folder` may be NULL. */
VRAMP_API int vramp_status_open(const char *folder, struct vramp_status **status, size_t *caches);
VRAMP_API void vramp_status_close(struct vramp_status *status);

enum vramp_status_state {
	VRAMP_STATUS_RUNNING,
	VRAMP_STATUS_SILENT, /* for seconds: its process is stopped, or stuck in the driver */
	VRAMP_STATUS_DEAD,   /* its process ended without closing it; the figures are its last */
	VRAMP_STATUS_UNREADABLE, /* only `path` and `problem` are set */
};

/* What a cache did in about its last two seconds. */
struct vramp_status_recent {
	uint64_t duration_ns;
	uint64_t hits;
	uint64_t misses;
	uint64_t bytes_read;
	uint64_t bytes_uploaded;
	uint64_t bytes_downloaded;
	uint64_t stall_ns;
};

/* Its strings live until the status is closed, and none is NULL. */
struct vramp_status_cache {
	uint32_t size;
	uint32_t state;
	const char *path;
	const char *problem;
	const char *name;
	const char *program;
	const char *device;
	const char *device_description;
	const char *device_uuid;
	const char *id; /* sets it apart from any other cache that is or was open */
	uint32_t pid; /* as the reader's namespace knows it; 0 if it cannot see it, or it is dead */
	uint32_t own_pid; /* as the process knows itself */
	uint32_t uid;
	uint32_t owners;
	uint64_t opened_unix_ns;
	uint64_t updated_unix_ns;
	struct vramp_status_recent recent;
	uint64_t longest_wait_ns; /* of the calls that wait for room or a load now */
	uint64_t oldest_lease_ns; /* 0 if there is none */
	const char *oldest_lease_owner;
};

VRAMP_API int vramp_status_cache(const struct vramp_status *status, size_t index,
				 struct vramp_status_cache *cache, struct vramp_stats *stats);

/* Bytes include padding. A page counts once in each figure of each owner that holds it. */
struct vramp_status_owner {
	uint32_t size;
	uint32_t owners; /* 1, or how many of the smallest this last entry sums */
	char name[VRAMP_OWNER_MAX + 1];
	uint64_t leased_bytes;
	uint64_t pinned_bytes[2]; /* by tier */
	uint64_t reserved_bytes;  /* a program's arena, or a pool */
};

/* Largest first. */
VRAMP_API int vramp_status_owner(const struct vramp_status *status, size_t cache, size_t index,
				 struct vramp_status_owner *owner);

#endif
