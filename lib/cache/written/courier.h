/* SPDX-License-Identifier: MIT */
/*
 * The thread that moves written pages between the tiers and the store, and carries out puts and
 * gets. A cache has one from its first written page, ticket or store on.
 */
#ifndef CACHE_WRITTEN_COURIER_H
#define CACHE_WRITTEN_COURIER_H

#include "base/numbers.h"
#include "cache/load.h"
#include "cache/written/written.h"

/* Enough to keep the link busy, and little enough that a miss does not queue for long behind it. */
#define MOST_COPYING_BYTES (64 * MIB)

/* The only way for a written page leads through the host tier, so nothing there is spared. */
static const struct claim courier_claim = {
	.kind = CLAIM_USE, .reach = RANK_KEPT, .insist = true, .hold = true, .next_use = UINT64_MAX
};

struct discards {
	struct vramp_key *keys; /* a ring of VRAMP_MAX_DISCARDED */
	uint64_t added, taken;
};

struct tickets {
	struct key_table handles;
	struct ticket **by_id; /* NULL where an id is free */
	size_t capacity;
	uint64_t serial;
	TAILQ_HEAD(, ticket) active;   /* with items that have yet to begin their copy */
	TAILQ_HEAD(, item) copying[2]; /* by direction, in the order of their fences */
	uint64_t copying_bytes[2];
	bool well_fed; /* at the last look, before more was queued, the link had plenty to do */
	int fd;
};

struct removals {
	TAILQ_HEAD(, store_call) running; /* oldest first */
	uint64_t begun, failed;
	struct error failure;  /* the last */
	struct key_table owed; /* to a server */
	bool lost_track; /* of what is owed, for want of memory: so nothing there is trusted */
	uint32_t next_retry;
	uint64_t retry_at;
};

/* What a flush, or closing, has to tell. */
struct flush_report {
	struct error failure;	/* the first */
	struct page_names lost; /* kept pages that will never be stored */
	LIST_ENTRY(flush_report) link;
};

struct flushes {
	LIST_HEAD(, flush_report) waiting;
	struct flush_report untold; /* for the next flush, or for closing */
	size_t due, overtaken;	    /* pages */
	uint64_t rounds;	    /* times that the last due page was concluded */
};

struct courier {
	pthread_t thread;
	pthread_cond_t wake;
	bool kicked;
	bool closing, stopping;
	struct copy_stream *downloads; /* for downloads */

	/* Written pages. Those that are merely dirty on the device are in their zone's queue. */
	struct written_list due;      /* dirty, and to be stored whatever the pressure */
	struct written_list stuck;    /* dirty, with no room in the host tier */
	struct written_list unstored; /* in the host tier, and next for the store */
	struct written_list refused;  /* by the store */
	struct written_list cold;     /* transient, and only in the store */
	struct written_list lost;
	struct error stuck_cause; /* of the last page that got stuck */
	uint64_t kept_bytes;	  /* with those of a folder's pages that have no record */
	struct discards discards;

	/* Loads of written pages. */
	struct load_list to_download;
	struct load_list downloading;
	struct load_list to_upload; /* once the host tier has the page */
	LIST_HEAD(, host_wait) host_waits;
	uint64_t download_bytes;
	struct error download_failure; /* the last */
	bool host_full;		       /* in this round, so later pages do not overtake */

	struct store *store;
	bool shared;
	uint64_t store_budget;
	uint64_t storing_bytes, fetching_bytes;
	size_t fetches;
	struct removals removals;
	uint64_t refused_at;
	struct error refusal; /* the last */
	struct flushes flushes;
	struct error closing_failure; /* of the store, once it has been closed */

	struct tickets tickets;
};

/* courier.c */
/* Does nothing if it is running. */
int courier_start(struct vramp_cache *cache);
/* These do nothing if it is not. */
void courier_kick(struct vramp_cache *cache);
/* A default deadline does not run while puts and gets wait for their callers' streams. */
void courier_await_streams(struct vramp_cache *cache, uint64_t *deadline);
/* Without the lock. Lets all that was submitted finish. -ETIMEDOUT: the cache must be leaked. */
int courier_stop(struct vramp_cache *cache, uint64_t deadline);
void courier_destroy(struct vramp_cache *cache);

/* clean.c: from the device to the host tier. */
/* The page is dirty on the device, and has just been used. */
void clean_later(struct vramp_cache *cache, struct written *written);
/* Takes it out of the queues, and lets its tier count on it again. */
void clean_withdraw(struct vramp_cache *cache, struct written *written);
/* Takes a load into the host tier of a page that is on the device. */
void clean_download(struct vramp_cache *cache, struct page_load *load);
/* Someone is about to wait for room: what could not be cleaned or stored gets another try. */
void clean_retry(struct vramp_cache *cache);
/* Adds to the message why written pages cannot leave a tier, if that is so. */
void clean_explain(struct vramp_cache *cache, enum vramp_tier tier);
/* The courier's steps return whether they got on, and may drop the lock. */
bool clean_advance(struct vramp_cache *cache);

/* fetch.c: into the host tier, and from there up. */
/* Takes a load of a written page that the host tier could not serve. */
int fetch_take(struct vramp_cache *cache, struct page_load *load);
/* Whether a prefetch of any page into the host tier stays within a server's share of it. */
bool fetch_has_room_ahead(struct vramp_cache *cache, uint32_t page);
/* Whether others are ahead in the line for room there. */
bool host_is_taken(const struct vramp_cache *cache);
/* 1 when the page is there and held, 0 when not yet, or an error. The first and last end the wait.
 */
int host_wait_advance(struct vramp_cache *cache, struct host_wait *wait, struct load_batch *batch);
void host_wait_cancel(struct vramp_cache *cache, struct host_wait *wait);
/* A load into the host tier has failed, with this thread's message. */
void host_waits_fail(struct vramp_cache *cache, uint32_t page, int code);
/* For a claim in the host tier that found no room: 0 if some will come, or the error. */
int host_room_check(struct vramp_cache *cache, uint32_t page);
bool fetch_advance(struct vramp_cache *cache);

/* storage.c: between the host tier and the store. */
/* Without the lock. */
int storage_open(struct vramp_cache *cache, const struct vramp_cache_options *options);
/* The host tier has just got the bytes of a page that the store lacks, or it has been sealed. */
void storage_offer(struct vramp_cache *cache, struct written *written);
/* Whether the page belongs in the store. */
bool storage_takes(const struct vramp_cache *cache, const struct written *written);
/* The wait for it to be stored is over, for a put and for a flush. A failure has its message. */
void storage_conclude(struct vramp_cache *cache, struct written *written, int status);
/* The same, for puts alone. */
void storage_conclude_puts(struct vramp_cache *cache, struct written *written, int status);
/* What the store has, or is being given, becomes an earlier version. */
void storage_disown(struct written *written);
/* Has a folder keep what it has of the page, or is being given. It evicts that no more. */
int storage_keep(struct vramp_cache *cache, struct written *written);
/* Learns of an eviction that a folder has yet to tell. False if the page went with it. */
bool storage_confirm(struct vramp_cache *cache, struct written *written);
/* Then storage_keep() finds out, and the page goes if it is. */
bool storage_may_be_torn(struct vramp_cache *cache, const struct written *written);
bool storage_is_shared(const struct vramp_cache *cache);
/* Whether a folder has the key. */
bool storage_has(struct vramp_cache *cache, struct vramp_key key);
bool storage_may_fetch(struct vramp_cache *cache);
int storage_fetch(struct vramp_cache *cache, struct page_load *load);
/* How many loads may be waiting for a server. */
size_t storage_server_loads(const struct vramp_cache *cache);
/* Asks a server. item_found() gets the answer, unless the call is abandoned first. */
int storage_find(struct vramp_cache *cache, struct item *item, struct vramp_key key,
		 struct store_call **call);
void storage_abandon(struct store_call *call);
void storage_retry(struct vramp_cache *cache);
uint32_t storage_fallbacks(struct vramp_cache *cache);
void storage_stats(struct vramp_cache *cache, struct vramp_stats *stats);
bool storage_advance(struct vramp_cache *cache);

/* removal.c: out of the store. */
/* Before a page can get into the store, so that removal_begin() cannot fail. */
int removal_prepare(struct written *written);
/* Of every version that the store has, or is being given. */
void removal_begin(struct vramp_cache *cache, struct written *written);
/* On a server, of those keys for which removal_begin() would do nothing: all of them or none. */
int removals_begin_blind(struct vramp_cache *cache, const struct vramp_key *keys, size_t count);
/* Until a folder has carried out those so far, so that no kill can bring their pages back. */
int removals_await_folder(struct vramp_cache *cache, uint64_t deadline);
void removals_advance(struct vramp_cache *cache);

/* flush.c */
/* The page will never be stored, for the reason in this thread's message. */
void flush_note_loss(struct vramp_cache *cache, struct written *written, int status);
/* A write lease on the page is being granted. */
void flush_note_writer(struct vramp_cache *cache, struct written *written);
/* Whether a writer must wait until the page has been stored. */
bool flush_holds_back(const struct vramp_cache *cache, const struct written *written);
/* Stores a folder's kept pages. The deadline moves on while that makes progress. */
void flush_for_closing(struct vramp_cache *cache, uint64_t *deadline);
/* Once the courier has stopped: adds what the store lacks to the result of the rest of closing. */
int flush_closing_result(struct vramp_cache *cache, int ret);

#endif
