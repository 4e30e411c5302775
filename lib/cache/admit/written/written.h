/* SPDX-License-Identifier: MIT */
/* The ways of written pages between the tiers and the store, and puts and gets. */
#ifndef CACHE_ADMIT_WRITTEN_WRITTEN_H
#define CACHE_ADMIT_WRITTEN_WRITTEN_H

#include "cache/admit/admit.h"

/* Enough to keep the link busy, and little enough that a miss does not queue for long behind it. */
#define MOST_COPYING_BYTES (64 * MIB)

/* From puts, or waiting in the host tier, or being written. With no store, only the first. */
static inline uint64_t bytes_on_way_to_store(const struct vramp_cache *cache)
{
	return cache->tickets.copying_bytes[COPY_DOWNLOAD] + cache->written.unstored.size * UNIT +
	       cache->store.storing_bytes;
}

/* hold.c */
/* NULL, with no message, if memory has run out. Submit its call to have the folder hold the page.
 */
struct hold *hold_new(struct vramp_key key, bool in_folder);
bool hold_fits_host(struct vramp_cache *cache, const struct written *written);
/* The folder has found the page for it, or else the host tier has the bytes. */
void hold_begin(struct vramp_cache *cache, struct hold *hold, struct written *written, uint64_t ns);
/* Of one that the folder has taken, and that has not begun. */
void hold_cancel(struct vramp_cache *cache, struct hold *hold);
/* The oldest, or else the newest. Returns whether the page had any. It may be of any kind, or
 * NO_ID. */
bool hold_end(struct vramp_cache *cache, uint32_t page, bool oldest);
/* Ends those whose time is over. Returns when to call again, or UINT64_MAX. */
uint64_t holds_expire(struct vramp_cache *cache);

/* chain.c: prefix chains. */
/* Has both tiers and the folder evict the page before its parent. With NULL it has none. */
int chain_link(struct vramp_cache *cache, uint32_t page, const struct vramp_key *parent);
/* Takes the link from an item, or for a put that has none from an earlier get that missed. */
void chain_learn(struct vramp_cache *cache, const struct item *item);
/* Tells a folder of a use that memory has served. */
void chain_note_use(struct vramp_cache *cache, const struct written *written);
/* Of a lost page, so that the policy knows it again if it is put again. */
void chain_save_history(struct vramp_cache *cache, const struct written *written);
/* A claim in the host tier that leaves the heads of chains there. -EAGAIN may ask for a pause. */
int chain_claim(struct vramp_cache *cache, uint32_t page, bool loads);

/* ticket.c. Each failure has its message. */
int tickets_init(struct tickets *tickets);
void tickets_destroy(struct tickets *tickets);
/* Gives it a handle, and takes it on unless that fails. */
int ticket_open(struct vramp_cache *cache, struct ticket *ticket);
int ticket_find(struct vramp_cache *cache, uint64_t handle, struct ticket **ticket);
/* None of its items waits for its turn any more. */
void ticket_retire(struct vramp_cache *cache, struct ticket *ticket);
/* It has been copied. */
void ticket_close(struct vramp_cache *cache, struct ticket *ticket);
void ticket_free(struct ticket *ticket);
/* Tells the caller if the ticket has reached a new state. */
void ticket_update(struct vramp_cache *cache, struct ticket *ticket);
int item_attach(struct vramp_cache *cache, struct item *item, uint32_t page);
/* Leaves the item to wait for the answer. The call may be NULL, for want of memory. */
int item_ask_store(struct vramp_cache *cache, struct item *item, struct store_call *call);
/* Takes a get out of its page's `gets`. */
void item_unlist(struct item *item);
/* Its spans are no longer in use, and it ends once its page has been stored or refused. */
void item_await_store(struct vramp_cache *cache, struct item *item, struct written *written);
/* From any stage, but no copy of its is running. */
void item_finish(struct vramp_cache *cache, struct item *item, int status);
/* The wait for a page to be stored is over, for its puts; and for those and a flush. */
void puts_conclude(struct vramp_cache *cache, struct written *written, int status);
void written_conclude(struct vramp_cache *cache, struct written *written, int status);

/* storage.c: between the host tier and the store. */
/* Before a page can get into the store, so that removal_begin() cannot fail. */
int storage_prepare_removal(struct written *written);
/* The host tier has just got the bytes of a page that the store lacks, or it has been sealed. */
void storage_offer(struct vramp_cache *cache, struct written *written);
/* Makes a discardable page kept. -ENOENT, with no message: the store had just evicted it. */
int written_keep(struct vramp_cache *cache, struct written *written);
/* Has a folder keep what it has of the page, or is being given. It evicts that no more. */
int storage_keep(struct vramp_cache *cache, struct written *written);
/* The page's copy in a tier, or with TIER_COUNT in the store, is going. It calls no tier. */
void written_note_gone(struct vramp_cache *cache, uint32_t page, int tier);
/* What could not be cleaned, or only what could not be stored, gets another try. */
void written_retry(struct vramp_cache *cache);
void storage_retry(struct vramp_cache *cache);
bool storage_advance(struct vramp_cache *cache);
void storage_finish_write(struct vramp_cache *cache, const struct transfer *write, int status);
void storage_finish_read(struct vramp_cache *cache, const struct transfer *read, int status);
void storage_finish_keep(struct vramp_cache *cache, const struct store_call *call);
/* The store has turned out to lack the page. */
void storage_lose(struct vramp_cache *cache, struct written *written);
/* Leaves the key free for other bytes, unless the page is in use. It stays in the store. */
bool storage_give_up(struct vramp_cache *cache, struct written *written);
/*
 * Asks a folder whether another process has removed or replaced the page, and acts on it. False if
 * so, when the page may have lost its key.
 */
bool storage_confirm(struct vramp_cache *cache, struct written *written, bool is_put);
/* The store's callback, without the lock. */
void storage_evicted(void *context, struct vramp_key key);

/* removal.c: out of the store. */
/* Of every version that the store has, or is being given. */
void removal_begin(struct vramp_cache *cache, struct written *written);
/* Of those keys for which removal_begin() would do nothing: all of them or none. */
int removals_begin_blind(struct vramp_cache *cache, const struct vramp_key *keys, size_t count);
/* Takes note of any finished operation, and makes a miss of one that found a forgotten page. */
void removals_observe(struct vramp_cache *cache, struct store_op *op);
void removal_finish(struct vramp_cache *cache, struct store_call *call);
/* Tries again so many of those that a server has failed. */
void removals_retry(struct vramp_cache *cache, size_t most);
/* Fails, and names them, while a server may still have forgotten pages. */
int removals_check(struct vramp_cache *cache);

/* access.c: leases on written pages. */
/* -EAGAIN, with no message, while another lease or a transfer is in the way. */
int access_admit(struct vramp_cache *cache, struct request *request);
/* Fails if a page has been discarded since it was admitted. */
int access_check_intact(struct vramp_cache *cache, const struct lease *lease);
void access_begin(struct vramp_cache *cache, const struct lease *lease);
/*
 * Orders a stream after the released leases that conflict. -EAGAIN, with no message, if the calling
 * thread is the stream and has yet to wait.
 */
int access_follow(struct vramp_cache *cache, const struct lease *lease, uint64_t stream,
		  enum stream_kind kind);
/* The caller is about to get the lease. */
void access_grant(struct vramp_cache *cache, const struct lease *lease);
void access_end(struct vramp_cache *cache, const struct lease *lease);
/* Its work has finished. */
void access_finish(struct vramp_cache *cache, const struct lease *lease);

/* The steps of the transfer thread return whether they got on. */

/* host.c: slots in the host tier for transfers that pass through it. */
/* Whether others are ahead in the line for room there. */
bool host_is_taken(struct vramp_cache *cache);
/* For a claim there: 1 if it succeeded, 0 if room will come, or the error. */
int host_claim_result(struct vramp_cache *cache, uint32_t page, int ret);
/* 1 when the transfer holds its page's bytes there, 0 when not yet, or an error. */
int host_bring(struct vramp_cache *cache, struct transfer *transfer);
bool host_advance_loads(struct vramp_cache *cache);

/* clean.c: from the device to the host tier. */
bool clean_advance(struct vramp_cache *cache);
void clean_finish(struct vramp_cache *cache, const struct transfer *write_back, int status);

/* put.c and get.c. A beginning that fails leaves the item for the caller to finish. */
int put_begin(struct vramp_cache *cache, struct item *item);
int get_begin(struct vramp_cache *cache, struct item *item);
/* A server has said whether it still has the page. */
void put_found(struct vramp_cache *cache, struct item *item, int status);
/* As host_bring(). */
int put_claim(struct vramp_cache *cache, struct transfer *transfer);
void put_land(struct vramp_cache *cache, struct item *item);
/* A server has answered. */
void get_found(struct vramp_cache *cache, struct item *item, uint64_t bytes, int status);
/* The folder has answered for a hold, which this takes over. */
void get_held(struct vramp_cache *cache, struct hold *hold);
/* Ends an item with no spans, whose page is in the host tier now, or is not to be held there. */
void get_hold(struct vramp_cache *cache, struct item *item, struct written *written);
void get_land(struct vramp_cache *cache, struct item *item);

/* items.c: each item's turn. */
bool tickets_advance(struct vramp_cache *cache);
void item_land(struct vramp_cache *cache, const struct transfer *transfer, int status);

/* flush.c. These may drop the lock. */
int flush_run(struct vramp_cache *cache, uint32_t timeout_ms);
/* Until a folder has carried out the removals so far, so that no kill can bring the pages back. */
int flush_removals(struct vramp_cache *cache, struct wait *wait);
/* Has the store drop all but a folder's kept pages, once the removals so far have been made. */
int flush_clear(struct vramp_cache *cache, struct wait *wait);
/* Stores a folder's kept pages. The deadline moves on while that makes progress. */
void flush_for_closing(struct vramp_cache *cache, uint64_t *deadline);
/* Once the store is closed: adds what it lacks to the result of the rest of closing. */
int flush_closing_result(struct vramp_cache *cache, int ret);

#endif
