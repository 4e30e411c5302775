/* SPDX-License-Identifier: MIT */
/*
 * Who gets room, and when. This layer claims places from the tiers, submits the transfers that fill
 * them, and takes those back when they are done. A file calls only files that come before it here.
 */
#ifndef CACHE_ADMIT_ADMIT_H
#define CACHE_ADMIT_ADMIT_H

#include "cache/observe/observe.h"
#include "cache/state/workspace.h"
#include "cache/transfer/transfer.h"

/* staging.c: the part of the host tier that reads borrow. */
#define LEAST_STAGING (2 * MIB)
/* With one tier it comes on top of the device budget, so it is small. */
#define ONE_TIER_STAGING (32 * MIB)
uint64_t budget_staging(uint64_t host_budget);
/* The most that this cache's reads borrow. */
uint64_t staging_limit(const struct vramp_cache *cache);
/* The least host budget that holds this many bytes of pages while files are read. */
uint64_t budget_for_host_tier(uint64_t bytes);
/* A read that needs some has been counted. It goes on even if there is no room. */
void staging_borrow(struct vramp_cache *cache);
bool staging_is_idle(struct vramp_cache *cache);
/* It has room that an order has other plans for, and is about to give that back. */
bool staging_is_excessive(const struct vramp_cache *cache);
/* Gives it back if that is due, or borrows what is owed. Returns when to call again, or UINT64_MAX.
 */
uint64_t staging_advance(struct vramp_cache *cache);

/* exchange.c: the host tier as the level below the pools. */
/* The page is on its way to the device, and may have a copy in the host tier. */
void exchange_note_copy(struct vramp_cache *cache, uint32_t page);
/* The page is leaving the device. Returns whether it is worth copying down. */
bool exchange_note_eviction(struct vramp_cache *cache, uint32_t page);

/* load.c. Its transfers start with the next transfers_start(). */
/* The only way for a written page leads through the host tier, so nothing there is spared. */
static const struct claim passing_claim = {
	.kind = CLAIM_USE, .reach = RANK_KEPT, .insist = true, .next_use = UINT64_MAX
};
/* tier_claim(), and the transfers of its moves and loads. */
int loads_claim(struct vramp_cache *cache, enum vramp_tier which, const uint32_t *pages,
		size_t count, const struct claim *claim);
/*
 * Claims one page ahead of its use, if there is room at no protected page's cost. -ENODATA: it is
 * a written page that is not to be read now.
 */
int loads_prefetch(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page);
/* Gives pages their places, beside one free stretch of that size. The list has room for one more.
 */
int loads_reserve(struct vramp_cache *cache, enum vramp_tier tier, uint32_t *pages, size_t count,
		  uint64_t stretch);
/* Loads the page to the weight's place. */
int load_weight(struct vramp_cache *cache, uint32_t page, struct weight *weight);
/* Pages that are evicted from the device while `loads.demotions` is set, and where they still lie.
 */
struct demotions {
	struct move *items;
	size_t count, capacity;
	bool of_any_page; /* and not only of those that are worth copying down */
};
/* The page is leaving the device. */
void loads_note_eviction(struct vramp_cache *cache, uint32_t page);
/* Saves those that the host tier has room for at once, and frees the list. It comes before moves.
 */
void loads_demote(struct vramp_cache *cache, struct demotions *demotions);
/* Tells the loads of these pages that a caller waits. */
void loads_hurry(struct vramp_cache *cache, enum vramp_tier tier, const uint32_t *pages,
		 size_t count);
/* Tells its slots, and those who wait for them, how it has ended. */
void load_finish(struct vramp_cache *cache, const struct transfer *load, int status);
bool page_needs_server(struct vramp_cache *cache, uint32_t page);
/* Whether the store should be given more, beside that many bytes in the same direction. */
bool store_has_room(struct vramp_cache *cache, uint64_t running);

/* guests.c: the pages of resting phases. These need an order, but for the first. */
void guests_leave(struct vramp_cache *cache);
/* Keeps those that fit beside the sizes in the order's schedule, and returns the room left. */
uint64_t guests_admit(struct vramp_cache *cache, enum vramp_tier which, uint64_t room);
/* Lists those that need a place on the device, and counts them. */
size_t guests_list_kept(struct vramp_cache *cache, uint32_t *pages);
/* The longest part of the device tier with no pin in it, and unless they yield, no kept page. */
uint64_t guests_longest_stretch(struct vramp_cache *cache, bool kept_pages_yield);
void guests_begin_pass(struct vramp_cache *cache, bool is_last, bool is_unbounded);
/* Reckons what the pass may load beyond its end. */
void guests_set_allowance(struct vramp_cache *cache);
/* Whether the next phase is expected to have begun by that position of the order. */
bool guests_take_over_at(const struct vramp_cache *cache, uint64_t at);
/* For the page at the order's `ahead`. With no message, -EDQUOT is the end of the allowance. */
int guests_prefetch_own(struct vramp_cache *cache, uint32_t page);
/* Sees to one page of the phases to come. With no message, it fails when there is none to load. */
int guests_prefetch(struct vramp_cache *cache);

/* reads.c: what the host tier keeps of an order, and the reads of the rest. These need an order. */
/* Follows the device's split. */
void reads_split(struct vramp_cache *cache);
/* Starts reads as far as there is room. */
void reads_run_ahead(struct vramp_cache *cache);
/* Whether the device's next prefetch is to wait for its page's turn in the window. */
bool reads_hold_back(struct vramp_cache *cache);
/* Whether the window gets room when an upload lands, which tells nobody. */
bool reads_wait_for_link(struct vramp_cache *cache);

/* order.c. Those that need an order do nothing without one. */
int order_replace(struct vramp_cache *cache, const uint32_t *pages, size_t count,
		  const size_t *step_sizes, size_t steps);
void order_end(struct vramp_cache *cache);
/* Splits it anew, if that is due and can be done now. */
void order_refresh(struct vramp_cache *cache);
size_t order_uses_of(const struct vramp_cache *cache, uint32_t page);
size_t order_unpinned_pages(struct vramp_cache *cache);

/* follow.c. These too do nothing without an order. */
/* Splits it if that is due, and lets prefetching begin before the next acquire. */
void order_start(struct vramp_cache *cache);
void order_begin_pass(struct vramp_cache *cache);
void order_note_eviction(struct vramp_cache *cache, uint32_t page);
/* Notes that these pages are about to be claimed. */
void order_follow(struct vramp_cache *cache, const uint32_t *pages, size_t count);
/* Starts prefetches as far as there is room. */
void order_prefetch(struct vramp_cache *cache);

/* phase.c: the orders that take turns. Those without an argument for it concern the active one. */
int phases_reserve(struct vramp_cache *cache, size_t count);
void phases_reset(struct vramp_cache *cache);
/* What the host tier must hold for a round of them to read nothing; 0 if there is only one. */
uint64_t phases_host_bytes(struct vramp_cache *cache);
/* Takes pages as order_replace() does. */
int phase_record(struct vramp_cache *cache, struct phase *phase, const uint32_t *pages,
		 size_t count, const size_t *step_sizes, size_t steps);
void phase_forget(struct phase *phase);
/* Its next split prefers the pages that are kept now. */
void phase_note_kept(struct vramp_cache *cache);
/*
 * Ends its run, and makes another the active one. The order is still to be replaced. A detour, as
 * back to the first text encoder for a second prompt, does not change what is expected next.
 */
void phase_change(struct vramp_cache *cache, uint32_t next, bool is_detour);
/* Makes it the order. There is none if this fails, or the phase is not known. */
int phase_install(struct vramp_cache *cache);
/* One that was taken to be brief and is not is installed anew. */
int phase_count_pass(struct vramp_cache *cache);
void phase_begin_pass(struct vramp_cache *cache);
bool phase_is_worth_pinning(const struct vramp_cache *cache);
/* Whether another phase's pins can stay until its next run. */
bool phase_can_spare(struct vramp_cache *cache, uint32_t pinned);
/* Whether it alternates with that one, which needs no more room, as a target does with its draft.
 */
bool phase_can_pin_beside(struct vramp_cache *cache, uint32_t pinned);

/* learn.c: learning the order from the acquires of a pass, and noticing that it has changed. */
/* Notes a granted acquire. Only for a cache that has a learner. */
void learn_record(struct vramp_cache *cache, const uint32_t *pages, size_t count);
int learn_expect(struct vramp_cache *cache, uint32_t model, const uint32_t *pages, size_t count,
		 const size_t *step_sizes, size_t steps);
/* Gives an enum vramp_order_change. After a failure, the call can be made again. */
int learn_begin_pass(struct vramp_cache *cache, uint32_t model);
void learn_reset(struct vramp_cache *cache);
void learn_destroy(struct vramp_cache *cache);

/* written/ has its own header, and comes here. */

/* page.c: keys, and the end of pages. */
/* Looks in the cache, then in its folder. With no message: -ENOENT, or -EAGAIN to ask a server. */
int page_find(struct vramp_cache *cache, struct vramp_key key, uint32_t *page);
/* Pages that only the cache's folder has become known. -ENOENT names the key. */
int pages_find(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t *pages);
/* A page for a put, or with WRITTEN_SEALED for one that the store has. */
int page_add_transient(struct vramp_cache *cache, struct vramp_key key, struct store_page shape,
		       enum written_state state, struct written **result);
/* It is not leased, pinned or being loaded. */
void page_forget(struct vramp_cache *cache, uint32_t page);
/* Forgets a page that only the store has, and leaves it there, unless something needs the record.
 */
bool page_drop_cold(struct vramp_cache *cache, struct written *written);
/* Forgets lost pages, and the oldest of too many cold ones. No list of page ids may be in use. */
void pages_trim(struct vramp_cache *cache);

/* lease.c */
/* A live lease holds its pages for a caller. */
void lease_begin(struct vramp_cache *cache, struct lease *lease);
void lease_end(struct vramp_cache *cache, struct lease *lease);
/* Takes one that is in no list and has its fences, and drops it when they have passed. */
void lease_watch(struct vramp_cache *cache, struct lease *lease);
/* Drops the holds of one that is in no list at once, and recycles it. */
void lease_drop(struct vramp_cache *cache, struct lease *lease);
/* Fails with the lease still live. */
int lease_release(struct vramp_cache *cache, struct lease *lease);
/* Leaves a live lease for the cache to release. */
void lease_abandon(struct vramp_cache *cache, struct lease *lease);
/* Releases the abandoned leases that can now be. Only on callers' threads. Keeps the message. */
void leases_release_abandoned(struct vramp_cache *cache);

/* weight.c: the loads of programs. */
/* -ENOENT or -EINVAL, naming it. */
int weight_find(struct vramp_cache *cache, const struct expected_page *expected, uint32_t *page);
/* They are loaded once the work queued on the workspace's stream so far has run. */
int weights_start(struct workspace *workspace, const uint32_t *indexes, size_t count);
/* Loads those that have waited long enough, in every workspace. Returns whether any still wait. */
bool weights_advance(struct vramp_cache *cache);
/* Drops those that wait. */
void weights_cancel(struct workspace *workspace);
/* Lets the host tier evict the pages like any others again. */
void weights_release_copies(struct workspace *workspace);
/* Its load has ended. A failure's cause is this thread's message. */
void weight_finish(struct weight *weight, uint64_t fence, int status);

/* finish.c */
/* Ends the leases and transfers whose fences have passed. Returns whether there were any. */
bool cache_settle(struct vramp_cache *cache);
/* The pipeline's and the store's callbacks, without the lock. */
void reads_finished(void *context, struct load *reads);
void store_ops_finished(void *context, struct store_op *ops);

/* From here on, functions may drop the lock. */

/* wait.c */
/* These three need no lock. */
uint64_t cache_deadline(const struct vramp_cache *cache, uint32_t timeout_ms);
bool deadline_is_default(uint64_t deadline);
/* After progress, or behind the caller's work: a default deadline starts afresh. */
uint64_t deadline_renew(uint64_t deadline);
/* How long to sleep before polling a fence again. `polls` starts at 0. */
uint64_t poll_pause(unsigned int *polls);
/* Queues the copies that callers may, up to that priority, and settles. Returns whether it got on.
 */
bool cache_advance(struct vramp_cache *cache, enum priority priority);
/*
 * The one wait: `while (!ret && !done()) ret = cache_wait(cache, &wait);`. It gives 0 when
 * something may have changed, or the device's error. Or it sets `expired`, and leaves the message
 * to the caller: -ETIMEDOUT, or -EAGAIN if no time was given.
 */
int cache_wait(struct vramp_cache *cache, struct wait *wait);
/* Orders a stream after the uploads up to a fence. The caller's own thread waits for them. */
int wait_for_uploads(struct vramp_cache *cache, struct wait *wait, uint64_t fence, uint64_t stream,
		     enum stream_kind kind);
/* Until the pages that are to move in the wait's tier have left their old places. */
int wait_for_moves(struct vramp_cache *cache, struct wait *wait);
/* Has staging that no read uses given back now, which takes a moment. Returns whether there was
 * any. */
bool wait_for_staging(struct vramp_cache *cache);
/* For one that had a reason. Returns whether it stalled. */
bool wait_end(struct vramp_cache *cache, struct wait *wait);

/* Keeps later calls out of its tier. The oldest request has its turn. */
void request_queue(struct vramp_cache *cache, struct request *request);
/* Has written pages cleaned, and staging returned, for it until it is unqueued. */
void request_want_room(struct vramp_cache *cache, struct request *request);
void request_unqueue(struct vramp_cache *cache, struct request *request);

/* budget.c */
int budget_set(struct vramp_cache *cache, enum vramp_tier tier, uint64_t budget, uint64_t deadline);
/* Takes the rest of a budget that was deferred. It comes before any page is put in that tier. */
int budget_take(struct vramp_cache *cache, enum vramp_tier tier);
/* Grows each tier with no limit until that many more units fit. */
int budget_cover(struct vramp_cache *cache, const uint64_t units[TIER_COUNT]);
/* The same for what page_note_lag() has noted, unless another thread is resizing the tier. */
void budget_catch_up(struct vramp_cache *cache, enum vramp_tier tier);
/* tier_place_low() on the device. What it evicts is saved as in a shrink. */
int budget_place_low(struct vramp_cache *cache, uint32_t page);
/* Until tier_vacate() succeeds. -EBUSY, with no message, gives the page that stays in the way. */
int budget_vacate(struct vramp_cache *cache, struct request *turn, uint16_t zone, uint64_t size,
		  uint32_t *held);

/* request.c */
int request_fulfil(struct vramp_cache *cache, struct request *request);
/* Waits for a live lease's bytes, and orders a stream after them and after leases that conflict. */
int lease_complete(struct vramp_cache *cache, struct lease *lease, struct wait *wait,
		   uint64_t stream, enum stream_kind kind);
/*
 * A page with no key and no bytes that never moves, for a pool or a program's arena. It is claimed
 * together with places for the request's keys, so that it cannot lie in their way, and the
 * request's lease holds those. Earlier transfers may touch its range until the newest upload has
 * landed.
 */
int reservation_make(struct vramp_cache *cache, const struct page_shape *shape,
		     struct request *request, uint32_t *page);
/* Only the upload stream may still be using the range. */
void reservation_end(struct vramp_cache *cache, uint32_t page);

/* thread.c */
int transfer_thread_start(struct vramp_cache *cache);
/* Lets all that was submitted finish, and then ends the thread. -ETIMEDOUT: it did not finish. */
int transfer_thread_stop(struct vramp_cache *cache, uint64_t deadline);

#endif
