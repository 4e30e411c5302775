/* SPDX-License-Identifier: MIT */
/*
 * Reads what a cache recorded: see `trace` in struct vramp_cache_options, and vramp-trace(5).
 * The writer may have closed, died or be running still. Calls block on the file, and one reader is
 * for one thread at a time. Its strings live until it is closed, and are callers' bytes as they
 * came: escape them for wherever they are shown.
 */
#ifndef VRAMP_TRACE_H
#define VRAMP_TRACE_H

#include <vramp/cache.h>

/* A trace's first bytes. */
#define VRAMP_TRACE_MAGIC "\x89VRAMPT\n"
#define VRAMP_TRACE_NO_PAGE UINT32_MAX

struct vramp_trace;

/*
 * Takes the trace as it is now, and reads it through once. A cut or damaged one is read up to the
 * fault. -EBADMSG: it is no trace, or its header is cut or damaged. -ENOTSUP: its version is newer.
 * Or an error of open(2).
 */
VRAMP_API int vramp_trace_open(const char *path, struct vramp_trace **trace);
VRAMP_API void vramp_trace_close(struct vramp_trace *trace);

enum vramp_trace_flag {
	VRAMP_TRACE_RING = 1 << 0,
	VRAMP_TRACE_WRAPPED = 1 << 1,	 /* the ring overwrote its oldest events */
	VRAMP_TRACE_UNFINISHED = 1 << 2, /* the cache was not closed: it is running, or it died */
	VRAMP_TRACE_CUT = 1 << 3,	 /* the file is short or damaged after the last event */
	VRAMP_TRACE_STOPPED = 1 << 4,	 /* the recording ended early, for `error` */
};

struct vramp_trace_info {
	uint32_t size;
	uint32_t flags;
	uint32_t version;
	uint32_t pid;
	int32_t error; /* a negative errno */
	uint32_t pages;
	const char *name; /* the cache's; these three are never NULL */
	const char *device;
	const char *policy;
	uint64_t seed;
	uint32_t spared_pages;
	uint32_t reserved;
	uint64_t opened_unix_ns; /* when the cache opened, which is time 0 */
	uint64_t first_ns;
	uint64_t last_ns;
	uint64_t events;      /* that vramp_trace_read() gives */
	uint64_t events_lost; /* overwritten, or after the file stopped growing; not cut off */
	/* By tier: resident when a wrapped ring begins, in pages that it never mentions. */
	uint64_t unnamed_bytes[2];
};

VRAMP_API int vramp_trace_info(const struct vramp_trace *trace, struct vramp_trace_info *info);

enum vramp_trace_page_kind {
	VRAMP_TRACE_PAGE,  /* one with a key */
	VRAMP_TRACE_POOL,  /* the room of a pool */
	VRAMP_TRACE_ARENA, /* of a program */
};

struct vramp_trace_page {
	uint32_t size;
	uint32_t kind; /* enum vramp_trace_page_kind */
	struct vramp_key key;
	const char *label; /* its first 255 bytes; empty if it has none */
	uint64_t bytes;
	uint64_t tier_bytes[2]; /* what it takes in each tier, with padding */
};

/* Pages are numbered from 0 as they first appear. A key that is defined again is another page. */
VRAMP_API int vramp_trace_page(const struct vramp_trace *trace, uint32_t page,
			       struct vramp_trace_page *result);

/* Each kind's comment lists the fields that it sets beside `time_ns`, `tier` and `owner`. */
enum vramp_trace_kind {
	/* page, bytes, address. Those of the device are what vramp_stats() counts. */
	VRAMP_TRACE_HIT = 1,
	VRAMP_TRACE_MISS,

	/* page, bytes with padding, address, resident_bytes. A page lives from PLACE to EVICT. */
	VRAMP_TRACE_PLACE,
	VRAMP_TRACE_EVICT, /* reason */
	VRAMP_TRACE_MOVE,  /* previous_address */

	/* page, bytes, duration_ns since it was asked for. The tier is where the bytes went. */
	VRAMP_TRACE_READ,	/* from files */
	VRAMP_TRACE_UPLOAD,	/* its last copy was queued */
	VRAMP_TRACE_WRITE_BACK, /* from the device to the host tier */
	VRAMP_TRACE_FETCH,	/* from the store */
	/* page, bytes */
	VRAMP_TRACE_STORE, /* the page is missing if it was forgotten meanwhile */
	VRAMP_TRACE_PUT,
	VRAMP_TRACE_GET,

	VRAMP_TRACE_LEASE,   /* bytes; value: a number that no other live lease has */
	VRAMP_TRACE_RELEASE, /* duration_ns; value: the same */
	VRAMP_TRACE_PIN,     /* page, bytes: an owner's first pin of it */
	VRAMP_TRACE_UNPIN,   /* and the end of its last */

	VRAMP_TRACE_WAIT,     /* reason, and the page if there is one: a call begins to wait */
	VRAMP_TRACE_STALL,    /* the same with duration_ns, once it is over */
	VRAMP_TRACE_FAILURE,  /* of an acquire, pin or reservation; value: the errno, positive */
	VRAMP_TRACE_BUDGET,   /* bytes, or VRAMP_NO_LIMIT; resident_bytes */
	VRAMP_TRACE_FALLBACK, /* value: one enum vramp_fallback */
	VRAMP_TRACE_FORGET,   /* page: by vramp_forget() */
};

enum vramp_trace_reason {
	/* Of an eviction. The first five are what vramp_stats() counts. */
	VRAMP_TRACE_FOR_ROOM = 1, /* also of a wait */
	VRAMP_TRACE_FOR_STREAMING,
	VRAMP_TRACE_FOR_GROUP,
	VRAMP_TRACE_FOR_BUDGET,
	VRAMP_TRACE_FOR_POOL,	  /* it was resized */
	VRAMP_TRACE_FOR_CLEAR,	  /* vramp_clear(), or a copy went stale */
	VRAMP_TRACE_FOR_FORGET,	  /* or a pool or an arena gave its room back */
	VRAMP_TRACE_FOR_UNFILLED, /* the place never got its bytes */
	/* Of a wait. */
	VRAMP_TRACE_FOR_TURN,	/* behind older calls */
	VRAMP_TRACE_FOR_WRITER, /* a written page is in use */
	VRAMP_TRACE_FOR_LOAD,
	VRAMP_TRACE_FOR_UPLOAD, /* by a caller with no stream */
};

enum vramp_trace_event_flag {
	/* The place lies in a pool's room, which is what `resident_bytes` counts. */
	VRAMP_TRACE_IN_POOL = 1 << 0,
	/* A PLACE, BUDGET or FALLBACK that was already so when a wrapped ring begins. */
	VRAMP_TRACE_EARLIER = 1 << 1,
	VRAMP_TRACE_PREFETCHED = 1 << 2, /* a MISS whose load had been started ahead */
	VRAMP_TRACE_WRITES = 1 << 3,	 /* a LEASE */
};

struct vramp_trace_event {
	uint32_t kind;
	uint32_t tier;
	uint32_t reason;
	uint32_t flags;
	uint32_t page; /* or VRAMP_TRACE_NO_PAGE */
	uint32_t reserved;
	const char *owner;    /* whose call caused it, or empty; equal names are one pointer */
	uint64_t time_ns;     /* never less than the last event's */
	uint64_t duration_ns; /* ending at that time */
	uint64_t bytes;
	uint64_t address;
	uint64_t previous_address;
	uint64_t resident_bytes; /* of the tier, afterwards; without the host's staging */
	uint64_t value;
};

/*
 * Gives the next events, and a `count` of 0 at the end. Every EVICT and MOVE follows a PLACE of its
 * page, in a wrapped ring too. -EIO: the file changed or could not be read.
 */
VRAMP_API int vramp_trace_read(struct vramp_trace *trace, struct vramp_trace_event *events,
			       size_t capacity, size_t event_size, size_t *count);
VRAMP_API int vramp_trace_rewind(struct vramp_trace *trace);

/* "hit", "write-back"; "room". NULL for 0 and past the last. */
VRAMP_API const char *vramp_trace_kind_name(uint32_t kind);
VRAMP_API const char *vramp_trace_reason_name(uint32_t reason);

#endif
