/* SPDX-License-Identifier: MIT */
/*
 * A written page has no source, so one of its copies must stay. A slot that holds the last copy is
 * dirty in its tier, which keeps it from eviction until the courier has made a copy further down.
 */
#ifndef CACHE_WRITTEN_WRITTEN_H
#define CACHE_WRITTEN_WRITTEN_H

#include "cache/page.h"
#include "store/store.h"

struct lease;
struct request;

struct written {
	uint32_t page;
	bool keep;
	bool sealed;
	bool transient; /* put or found, so its record may go once only the store has it */
	bool has_bytes;
	bool lost;
	bool stored;
	bool stored_discardable; /* or not known to be whole, though it is kept by now */
	bool outdated;		 /* the folder may have an earlier version */
	bool flush_due;
	bool overtaken; /* by a writer, while it is due */

	bool marked; /* scratch */
	bool writing;
	uint32_t readers;	    /* live leases */
	uint32_t unfinished_writes; /* leases, live or with a fence to pass */

	struct assembly *assembly;  /* while parts are being put */
	TAILQ_HEAD(, item) puts;    /* that wait for it to be stored */
	struct store_call *storing; /* the write, or the call that makes it kept, that is running */
	struct store_call *removal; /* made with the stored copy, so removing that cannot fail */

	struct written_list *list; /* the one queue that it is in, if any */
	TAILQ_ENTRY(written) link;
};

/* The first few of some pages, as many as a message has room for. All zero is empty. */
struct page_names {
	size_t count, named;
	char text[400];
};

/* NULL for a page with a source. */
static inline struct written *written_of(struct vramp_cache *cache, uint32_t page)
{
	const struct page_extra *extra = cache->courier ? cache->pages[page].extra : NULL;

	return extra ? extra->written : NULL;
}

static inline struct slot *written_slot(struct vramp_cache *cache, const struct written *written,
					enum vramp_tier tier)
{
	return &cache->levels[tier].tier.slots[written->page];
}

/* record.c */
void written_list_init(struct written_list *list);
/* To the back of a queue, or with NULL out of its own. */
void written_move(struct vramp_cache *cache, struct written *written, struct written_list *list);
/* A page for a put, or for one that the store has. It never drops the lock. */
int written_new_transient(struct vramp_cache *cache, struct vramp_key key, uint64_t bytes,
			  bool keep, struct written **written);
/* Makes a record of a page in the store. */
int written_adopt(struct vramp_cache *cache, struct vramp_key key, struct store_page stored,
		  uint32_t *page);
/* Makes a discardable page kept. -ENOENT, with no message: the store had just evicted it. */
int written_keep(struct vramp_cache *cache, struct written *written);
/* Looks in the cache and then in its folder. With no message: -ENOENT, or -EAGAIN to ask a server.
 */
int written_find(struct vramp_cache *cache, struct vramp_key key, uint32_t *page);
/* 0, or why it cannot be read. */
int written_check_bytes(struct vramp_cache *cache, const struct written *written);
/* As vramp_lookup() says it, given what its slots say. */
uint32_t written_where(const struct written *written, uint32_t where);
/* The page is being forgotten. */
void written_end(struct vramp_cache *cache, struct written *written);
void written_free(struct written *written);

/* loss.c */
/* The page's copy in a tier, or with TIER_COUNT in the store, is going. It may not call the tier.
 */
void written_note_gone(struct vramp_cache *cache, uint32_t page, int tier);
/* A move on the device has failed, with this thread's message, so the copy there is going. */
void written_note_spoilt(struct vramp_cache *cache, uint32_t page, int status);
void written_note_discard(struct vramp_cache *cache, struct vramp_key key);
/* It is a miss from now on. */
void written_lose(struct vramp_cache *cache, struct written *written);
/* As last heard: a server does not tell what it evicts. `written` may be NULL. */
bool written_is_only_on_server(struct vramp_cache *cache, const struct written *written);
/* Frees the record of a page that only the store has, unless something needs it. */
bool written_drop_cold(struct vramp_cache *cache, struct written *written);
/* Forgets lost pages, and the oldest of too many cold ones. No list of page ids may be in use. */
void written_sweep(struct vramp_cache *cache);
/* Gathers names for a message. */
void page_names_add(struct page_names *names, const char *name);
/* Puts them before this thread's message, as in "the page 1, the page 2 and 3 more were FATE: ". */
void page_names_explain(const struct page_names *names, const char *fate);
/* Adds the pages that were only on the failed device to the message. */
void written_explain_losses(struct vramp_cache *cache);

/* access.c: leases on written pages. */
/* -EAGAIN, with no message, while another lease or a transfer is in the way. */
int access_admit(struct vramp_cache *cache, struct request *request);
/* Fails if a page has been discarded since it was admitted. */
int access_check_intact(struct vramp_cache *cache, const struct lease *lease);
/* Whether a page may be loaded with no lease. */
bool access_may_prefetch(struct vramp_cache *cache, uint32_t page);
void access_begin(struct vramp_cache *cache, const struct lease *lease);
/* Orders a stream after the released leases that conflict. May drop the lock. */
int access_follow(struct vramp_cache *cache, const struct lease *lease, uint64_t stream,
		  enum stream_kind kind, uint64_t deadline);
/* The caller is about to get the lease. */
void access_grant(struct vramp_cache *cache, const struct lease *lease);
void access_end(struct vramp_cache *cache, const struct lease *lease);
/* Its work has finished. */
void access_finish(struct vramp_cache *cache, const struct lease *lease);

#endif
