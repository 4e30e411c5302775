/* SPDX-License-Identifier: MIT */
/*
 * A replay: the decisions of a cache's device tier, with no device and no bytes. Each request is
 * decided as an acquire of one page would be, with nothing else held and no host tier.
 * It computes on the calling thread, and one replay is for one thread at a time.
 */
#ifndef VRAMP_REPLAY_H
#define VRAMP_REPLAY_H

#include <vramp/common.h>

#define VRAMP_REPLAY_MAX_PAGES (UINT32_C(1) << 30)
#define VRAMP_NEVER UINT64_MAX

struct vramp_replay;

enum vramp_replay_flag {
	VRAMP_REPLAY_PAGES = 1 << 0, /* the budget counts pages, whatever their bytes */
};

struct vramp_replay_options {
	uint32_t size;
	uint32_t flags;
	uint64_t budget; /* bytes, rounded down to VRAMP_PAGE_ALIGNMENT; by default nothing fits */
	/* "fifo", "lru", "pinned-recent-fifo", "s3fifo", "adaptive" (the default) or "optimal" */
	const char *policy;
	uint64_t seed; /* these two are as in struct vramp_cache_options */
	uint32_t spared_pages;
	uint32_t reserved;
};

/* `*replay` is the caller's to close. -EINVAL: no such policy. -ENOMEM. */
VRAMP_API int vramp_replay_open(const struct vramp_replay_options *options,
				struct vramp_replay **replay);
VRAMP_API void vramp_replay_close(struct vramp_replay *replay);

enum vramp_request_flag {
	VRAMP_REQUEST_PARENT = 1 << 0, /* `parent` holds */
	VRAMP_REQUEST_FORGET = 1 << 1, /* no use, but vramp_forget() of the page */
};

struct vramp_request {
	uint32_t page; /* number them densely from 0: memory follows the highest */
	uint32_t flags;
	uint32_t parent; /* the page before this one in a prefix chain */
	uint32_t reserved;
	uint64_t bytes;
	/* Only "optimal" reads it: the position of this page's next request, or VRAMP_NEVER. */
	uint64_t next_use;
};

/*
 * Decides the requests in order. A page larger than the budget is a miss that evicts nothing. One
 * whose padded size has changed is forgotten and defined anew, so it misses too.
 * -E2BIG names a request that is past a limit. -ENOMEM. Those before it have been counted.
 */
VRAMP_API int vramp_replay_feed(struct vramp_replay *replay, const struct vramp_request *requests,
				size_t count, size_t request_size);

struct vramp_replay_stats {
	uint32_t size;
	uint32_t reserved;
	uint64_t hits;
	uint64_t misses;
	uint64_t misses_oversized; /* of those, pages larger than the budget */
	uint64_t misses_resized;   /* and resident pages whose size had changed */
	uint64_t evictions;
	uint64_t bytes_uploaded;	/* the `bytes` of every miss; it stops at UINT64_MAX */
	uint64_t bytes_moved_on_device; /* to join holes; padding included */
	/*
	 * How much of the budget, in its own unit, was in pages after each load since the first
	 * eviction. Both are 0 until then.
	 */
	uint64_t mean_resident;
	uint64_t least_resident;
};

VRAMP_API int vramp_replay_stats(const struct vramp_replay *replay,
				 struct vramp_replay_stats *stats);

#endif
