/* SPDX-License-Identifier: MIT */
/*
 * Put and get, for engines that own their memory. Bytes pass through the host tier, so the device
 * budget may be nothing. A call only submits: it gives a ticket, and never waits for a disk.
 */
#ifndef VRAMP_TRANSFER_H
#define VRAMP_TRANSFER_H

#include <vramp/page.h>

#define VRAMP_MAX_ITEMS (1 << 20)
#define VRAMP_MAX_SPANS (1 << 24) /* in one call */

/*
 * For a span's `tier`: it lies in a dma-buf that the CPU can map. Its copy waits for the fences on
 * the dma-buf, which the ticket keeps until it is closed, so the descriptor may be closed at once.
 * Submitting fails with -EBADF, -EACCES for a read-only target, or -ENOTSUP if it cannot be
 * mapped.
 */
#define VRAMP_SPAN_DMA_BUF 0x100

/* A run of the caller's memory, and where it lies in the page. */
struct vramp_span {
	uint64_t address; /* on the host, a pointer to any memory; in a dma-buf, the offset */
	uint64_t page_offset;
	uint64_t bytes;
	uint32_t tier; /* enum vramp_tier, or VRAMP_SPAN_DMA_BUF */
	int32_t fd;    /* of the dma-buf; otherwise 0 */
};

struct vramp_item {
	struct vramp_key key;
	const struct vramp_span *spans; /* in any order; a put's may not overlap in the page */
	size_t span_count;
	size_t span_size;
	/*
	 * The size of the whole page. A put's default is the end of its last span, and with more it
	 * puts a part. A get takes any size by default.
	 */
	uint64_t page_bytes;
	/*
	 * The page before this one in a prefix chain, which both tiers and a folder then evict only
	 * after it. Neither page need exist: a get that misses leaves it for a put that names none.
	 */
	const struct vramp_key *parent;
};

struct vramp_transfer_options {
	uint32_t size;
	uint32_t flags; /* for a put: enum vramp_page_flag */
	/*
	 * No span is touched before the work queued on it so far has run. Device spans may lie on
	 * any one GPU, and it is then a stream of that GPU; with VRAMP_NO_STREAM, on several.
	 */
	uint64_t stream;
	uint32_t timeout_ms; /* an item whose copy has not begun by then fails with -ETIMEDOUT */
	uint32_t reserved;
	/*
	 * For a get's items with no spans: each page that they find is held from eviction until a
	 * get copies its last byte, vramp_unhold() names it, or this long has passed. Of a chain,
	 * only the pages before the first miss are held.
	 */
	uint64_t hold_ms;
};

/*
 * Makes a sealed page of each item, and sends it to the store. A page that is put in parts is a
 * miss until all of its bytes are there, and is dropped if a part fails. The spans' memory is
 * borrowed until the ticket is VRAMP_TICKET_COPIED. A ticket is never 0.
 * -EINVAL: an item is malformed, and none was submitted. -EPERM: the stream is being captured.
 * An item's -EEXIST: the page, or that part, is there already. Its bytes stay, and a put that is
 * not discardable has made it kept. -ENOSPC: it cannot be kept.
 * With an error of the store's the page is still in the host tier.
 */
VRAMP_API int vramp_put(struct vramp_cache *cache, const struct vramp_item *items, size_t count,
			size_t item_size, const struct vramp_transfer_options *options,
			uint64_t *ticket);

/*
 * Copies from any page of the cache or its store, after earlier puts and writers of it. An item
 * with no spans only asks for the page: that is how to find a prefix's length, and how a page on a
 * server becomes known to vramp_acquire(). Gets of one page that wait together share one read of
 * it. An item's -ENOENT is a miss. -ERANGE: the page has another size. -EBADMSG: the
 * stored page was corrupt. After any of these its spans are untouched.
 */
VRAMP_API int vramp_get(struct vramp_cache *cache, const struct vramp_item *items, size_t count,
			size_t item_size, const struct vramp_transfer_options *options,
			uint64_t *ticket);

/* Ends one hold on each of the pages that has any. */
VRAMP_API int vramp_unhold(struct vramp_cache *cache, const struct vramp_key *keys, size_t count);

enum vramp_ticket_state {
	VRAMP_TICKET_PENDING,
	VRAMP_TICKET_COPIED, /* the spans are the caller's again, on any stream */
	VRAMP_TICKET_DONE,   /* and a put's pages are in the store, if there is one */
};

struct vramp_ticket_info {
	uint32_t size;
	uint32_t state; /* enum vramp_ticket_state */
	uint64_t items;
	uint64_t failed;   /* items, misses included */
	uint64_t bytes;	   /* copied so far */
	uint64_t copy_ns;  /* from submitting to VRAMP_TICKET_COPIED, or 0 */
	char message[256]; /* why the first item failed; -EEXIST gives way to any other cause */
};

/*
 * Either result may be NULL. `statuses` receives for each item 0, a negative errno or -EINPROGRESS.
 * -EBADF: not an open ticket of this cache.
 */
VRAMP_API int vramp_ticket_poll(struct vramp_cache *cache, uint64_t ticket,
				struct vramp_ticket_info *info, int32_t *statuses);

/* Blocks until it has reached the state. Items that failed are no error here. -ETIMEDOUT. */
VRAMP_API int vramp_ticket_wait(struct vramp_cache *cache, uint64_t ticket,
				enum vramp_ticket_state state, uint32_t timeout_ms);

/*
 * Orders a stream after the copies of the first `items` items, or with 0 of all. It blocks only
 * until each of those has its copy queued, or has ended: so every miss among them is known.
 * -ETIMEDOUT. -EPERM: the stream is being captured.
 */
VRAMP_API int vramp_ticket_order(struct vramp_cache *cache, uint64_t ticket, size_t items,
				 uint64_t stream, uint32_t timeout_ms);

/*
 * Cancels the items whose copy has not begun, and blocks for the others' copies, but not for the
 * store. -ETIMEDOUT: the ticket stays open, and its spans borrowed.
 */
VRAMP_API int vramp_ticket_close(struct vramp_cache *cache, uint64_t ticket);

/* The cache's own eventfd, which counts changes of its tickets' states. Read it to rearm it. */
VRAMP_API int vramp_ticket_fd(struct vramp_cache *cache, int *fd);

/* Takes up to `capacity` of the open tickets whose state has changed since they were last taken. */
VRAMP_API int vramp_tickets_changed(struct vramp_cache *cache, uint64_t *tickets, size_t capacity,
				    size_t *count);

#endif
