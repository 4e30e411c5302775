/* SPDX-License-Identifier: MIT */
/*
 * A store in a folder, which any number of openers share. A page's blocks are reserved in the
 * index, then written, then given their records, and its head is erased before they are used again.
 * So at every moment the index describes whole pages only, and what a dead opener had begun can be
 * undone. A kept page is erased only after a sync of its successor.
 */
#ifndef STORE_FOLDER_FOLDER_H
#define STORE_FOLDER_FOLDER_H

#include "store/folder/board.h"
#include "store/folder/disk.h"

struct sync {
	struct job job;
	const struct files *files;
	struct error result; /* the job's own while it runs */

	bool wanted, for_flushes;
	uint32_t begun, ended;
	struct entry_list successors; /* that it makes durable */
	/* The kernel reports a lost write once, so the first failure stands for good. */
	struct error failure;
};

struct folder {
	struct store store;
	uint64_t limit;	   /* in blocks */
	uint64_t patience; /* with another opener, in nanoseconds */
	pthread_t thread;
	atomic_bool closing;

	pthread_mutex_t telling; /* held across callbacks, and guards the next two */
	bool ended, abandoned;
	pthread_cond_t has_ended;

	/* Guards the next four. The thread lets go of it for whatever may wait. */
	pthread_mutex_t lock;
	struct entries entries;
	struct view view;
	struct board board;
	bool wants_turn; /* for a debt or a repair */

	/* The thread's own. */
	struct files files;
	struct disk disk;
	struct entry_list reads, reserved;	 /* that wait for the disk */
	struct entry_list changes;		 /* for the turn */
	struct entry_list writes;		 /* for room */
	struct entry_list successors;		 /* for the next sync */
	size_t writing;				 /* writes that have had their room */
	uint64_t data_blocks;			 /* at least */
	uint32_t holder;			 /* this opener's bit, or 0 */
	uint64_t turn_missed_at, room_missed_at; /* since when they have been, or 0 */
	uint64_t followed_when_missed;		 /* which tells whether others get on */
	struct vramp_key *evicted;		 /* and not told yet */
	size_t evicted_count, evicted_capacity;
	struct thread_pool *syncer;
	struct sync sync;
};

/* work.c. Runs on the thread until `closing` is set and nothing is left to do. */
void folder_work(struct folder *folder);
void folder_sync(struct job *job);

/*
 * The rest need the lock. Those that write to the index fail without the turn, as the board says.
 *
 * change.c. What is done to a page that is there. Noting needs no turn, and leaves a debt.
 */
void change_note(struct folder *folder, struct stored_page *page, const struct store_op *op,
		 bool use);
void change_note_unhold(struct folder *folder, struct vramp_key key);
void change_note_removal(struct folder *folder, struct stored_page *page);
/* While this fails no write or flush succeeds, since a removed page could come back. */
int change_pay_debts(struct folder *folder);
int change_erase(struct folder *folder, struct vramp_key key, uint64_t version);
int change_remove(struct folder *folder, struct vramp_key key);
int change_clear(struct folder *folder);
/* These two give -ENOENT with no message. */
int change_hold(struct folder *folder, struct vramp_key key);
int change_keep(struct folder *folder, struct vramp_key key);
bool page_may_be_torn(const struct folder *folder, const struct stored_page *page);

/* repair.c. Takes back what the dead had reserved or held, and what this opener has released. */
int repair_leftovers(struct folder *folder);
/* Empties every slot that is of no whole page. `lost` receives how many pages that costs. */
int repair_index(struct folder *folder, size_t *lost);

/* room.c. Evicts what it must, and reserves the write's pieces. */
enum {
	ROOM_LATER = 1,
	ROOM_ONLY_ANCESTORS, /* of the page could make it */
};
int room_reserve(struct folder *folder, struct entry *entry);
/* For an opening. `evicted` receives how many pages. */
int room_fit_limit(struct folder *folder, size_t *evicted);
void room_trim(struct folder *folder);
/* For the thread to tell. It needs memory, which the first call takes. */
int room_prepare_telling(struct folder *folder);

/* write.c. The stages of a write, each of which queues the entry for the next. */
void write_queue(struct folder *folder, struct entry *entry);
/* False if it has to wait. */
bool write_start(struct folder *folder, struct entry *entry);
void write_landed(struct folder *folder, const struct transfer *transfer);
void write_go_on(struct folder *folder, struct entry *entry);

#endif
