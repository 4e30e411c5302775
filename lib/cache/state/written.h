/* SPDX-License-Identifier: MIT */
/*
 * A written page has no source, so one of its copies must stay. A slot that holds the last copy is
 * dirty in its tier, which keeps it from eviction until there is a copy further down.
 *
 *                        a write lease           vramp_seal()
 *   vramp_create() -> BLANK --------> OPEN --------------> SEALED <- found in the store
 *                       ^              | |                  ^  |
 *                       +---- kept ----+ | discardable      |  |
 *                    the last copy goes  v                  |  | the last copy goes
 *                                       LOST <--------------|--+
 *                                        ^ a part fails     |
 *   vramp_put() ---------------------> PARTIAL -------------+ the last part lands
 */
#ifndef CACHE_STATE_WRITTEN_H
#define CACHE_STATE_WRITTEN_H

#include "cache/state/link.h"
#include "cache/state/page.h"
#include "cache/state/store.h"

enum written_state {
	WRITTEN_BLANK,
	WRITTEN_OPEN,
	WRITTEN_SEALED,
	WRITTEN_PARTIAL,
	WRITTEN_LOST, /* a miss with no key. Callers may have its id, so it stays until the sweep */
};

/* What the store has of it. */
enum stored_state {
	STORED_NOTHING,
	STORED_EARLIER, /* perhaps: a version that has been written over since */
	STORED_UNKEPT,	/* as discardable, or not known to be whole, though it is kept by now */
	STORED_CURRENT,
};

enum flush_state {
	FLUSH_NONE,
	FLUSH_DUE,
	FLUSH_OVERTAKEN, /* by a writer, and still due */
};

/* Keeps a page that was found from eviction, until it has been got. */
struct hold {
	struct store_call call; /* in a folder the find that began it, and then what ends it */
	struct written *written;
	uint64_t until;
	TAILQ_ENTRY(hold) of_page, among_all;
};

TAILQ_HEAD(hold_list, hold);

struct written {
	uint32_t page;
	enum written_state state;
	enum stored_state stored;
	enum flush_state flush;
	bool keep;
	bool transient;	 /* put or found, so its record may go once only the store has it */
	bool chained;	 /* after `parent` */
	bool doomed;	 /* by a reset that waits for it */
	bool was_stored; /* with these bytes */
	struct vramp_key parent;
	uint64_t stamp; /* of its bytes in a folder */

	struct hold_list holds;
	uint32_t host_holds; /* of those. The rest are in the folder */

	uint32_t readers, writers;  /* live leases */
	uint32_t unfinished_writes; /* leases, live or with a fence to pass */

	/* While it is partial: the parts that puts have taken on, for tsearch(), and the rest. */
	void *parts;
	uint64_t unpromised, unlanded;

	TAILQ_HEAD(, item) puts;    /* that wait for it to be stored */
	struct store_call *storing; /* the write, or the call that makes it kept, that is running */
	struct store_call *removal; /* made with the stored copy, so removing that cannot fail */

	struct written_list *list; /* the one queue that it is in, if any */
	TAILQ_ENTRY(written) link;
};

/* Written pages, oldest first. */
struct written_list {
	TAILQ_HEAD(, written) pages;
	size_t count;
	uint64_t size; /* in units of the device */
};

struct written_pages {
	size_t count;
	struct written_list dirty;    /* on the device, in zone 0. A pool has its own */
	struct written_list due;      /* dirty, and to be stored whatever the pressure */
	struct written_list stuck;    /* dirty, with no room in the host tier */
	struct written_list unstored; /* in the host tier, and next for the store */
	struct written_list refused;  /* by the store */
	struct written_list cold;     /* transient, and only in the store */
	struct written_list lost;
	struct error stuck_cause; /* of the last page that got stuck */
	uint64_t kept_bytes;
	int64_t kept_elsewhere;	    /* what a folder kept beyond our records, when last counted */
	uint64_t refused_beside[2]; /* its kept bytes and ours, when that count was of no help */
	uint64_t download_bytes;    /* being written back */
	size_t unfinished_writes;   /* released leases */
	bool host_full;		    /* in this turn of the thread, so later pages do not overtake */
	struct hold_list holds;	    /* oldest first */
	uint64_t holds_due;	    /* when to look for those whose time is over */
	uint64_t held_bytes;	    /* in the host tier */
	struct links links;
	struct vramp_key last_to_pass; /* through the host tier, at the far end of a chain */

	struct vramp_key *discards; /* a ring of VRAMP_MAX_DISCARDED, by `counters.discards` */
	uint64_t discards_taken;
};

static inline bool written_has_bytes(const struct written *written)
{
	return written->state == WRITTEN_OPEN || written->state == WRITTEN_SEALED;
}

/* No lease may write it. */
static inline bool written_is_sealed(const struct written *written)
{
	return written->state >= WRITTEN_SEALED;
}

static inline bool written_is_stored(const struct written *written)
{
	return written->stored >= STORED_UNKEPT;
}

/* Whether puts that were submitted cover all of a page that is not whole yet. */
static inline bool put_will_complete(const struct written *written)
{
	return written->state == WRITTEN_PARTIAL && !written->unpromised;
}

/* written.c */
int written_init(struct vramp_cache *cache);
/* A page with a record. The store's pages start sealed, and a put's partial. */
int written_create(struct vramp_cache *cache, struct vramp_key key, struct page_shape *shape,
		   enum written_state state, bool keep, struct written **result);
void written_free(struct written *written);
/* -ENOSPC unless the page could be kept beside the others. */
int written_check_keep(struct vramp_cache *cache, const struct page_shape *shape);
uint64_t written_kept_share(const struct vramp_cache *cache, uint64_t bytes);

void written_become(struct vramp_cache *cache, struct written *written, enum written_state state);
/* What the store has, or is being given, becomes an earlier version. */
void written_disown(struct written *written);
/* The store has it no more. */
void written_unstore(struct written *written);
void written_note_discard(struct vramp_cache *cache, struct vramp_key key);
/* Tells the host tier whether its copy must stay, and whether for longer than a write takes. */
void written_protect(struct vramp_cache *cache, const struct written *written);

/* 0, or why it cannot be read. */
int written_check_bytes(struct vramp_cache *cache, const struct written *written);
/* Whether any page may be loaded with no lease. */
bool page_may_be_read(struct vramp_cache *cache, uint32_t page);
bool written_may_fill_host(struct vramp_cache *cache, const struct written *written);
/* In a tier other than `but`, which may be TIER_COUNT. */
bool written_is_in_memory(struct vramp_cache *cache, const struct written *written, int but);
/* As last heard: others evict without telling. `written` may be NULL. */
bool written_is_only_in_store(struct vramp_cache *cache, const struct written *written);
bool written_is_only_on_server(struct vramp_cache *cache, const struct written *written);
/* Whether its record may go, to be made again from what the store says. */
bool written_is_cold(struct vramp_cache *cache, const struct written *written);
/* Whether it is leased, or being loaded or copied. */
bool written_is_busy(struct vramp_cache *cache, const struct written *written);
/* Whether the store lacks it, and should have it. */
bool written_is_for_store(const struct vramp_cache *cache, const struct written *written);

void written_list_init(struct written_list *list);
/* To the back of a queue, or with NULL out of its own. */
void written_move(struct vramp_cache *cache, struct written *written, struct written_list *list);
struct written_list *dirty_pages_of(struct vramp_cache *cache, uint16_t zone);
bool zone_is_too_dirty(struct vramp_cache *cache, uint16_t index);
/* The page is dirty on the device, and has just been used. */
void clean_later(struct vramp_cache *cache, struct written *written);
/* Takes it out of the queues, and lets its tier count on it again. */
void clean_withdraw(struct vramp_cache *cache, struct written *written);

/* flush.c. Each failure has its message. */
bool flush_is_due(const struct vramp_cache *cache, const struct written *written);
void flush_note_failure(struct flushes *flushes, int status, const char *lost);
/* The wait for a page to be stored is over. */
void flush_conclude(struct vramp_cache *cache, struct written *written, int status);
/* The page will never be stored. */
void flush_note_loss(struct vramp_cache *cache, struct written *written, int status);
/* A write lease on the page is being granted. */
void flush_note_writer(struct vramp_cache *cache, struct written *written);
/* Whether a writer must wait until the page has been stored. */
bool flush_holds_back(const struct vramp_cache *cache, const struct written *written);
/* Puts the pages that the store lacks before this thread's message. */
void flush_explain_missing(struct vramp_cache *cache, const struct flush_report *report);

#endif
