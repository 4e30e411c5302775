/* SPDX-License-Identifier: MIT */
/*
 * Keeps a view in step with the index. One opener at a time has the turn: it writes slots, and then
 * posts their numbers on a board in the header's file. The others read those slots again, for which
 * they need no turn. Every call needs the lock, and those that write let go of it meanwhile.
 */
#ifndef STORE_FOLDER_BOARD_H
#define STORE_FOLDER_BOARD_H

#include "store/folder/files.h"
#include "store/folder/view.h"

#define NOTICES_AT_ONCE 256

/* As the file has it. */
struct board_state {
	uint64_t checksum; /* of the rest */
	uint64_t posted;   /* how many slots, of which a ring has the last */
	uint64_t digest;   /* of them all, by which a follower knows that it has missed none */
	uint32_t ring;	   /* its length */
	uint32_t changing; /* slots have been written and not posted */
	uint64_t next_serial, clock;
	uint64_t holders[MOST_HOLDERS]; /* the opener that has each bit, or 0 */
};

struct board {
	struct files *files;
	struct view *view;
	pthread_mutex_t *lock;
	uint64_t followed, digest; /* of the posted slots that the view has */
	bool has_read;		   /* the whole index, once */

	bool has_turn;
	struct error refusal;		   /* what writing gives without it */
	struct board_state state, found;   /* in a turn, and as it began */
	bool interrupted;		   /* an earlier turn was, and has left the index untidy */
	bool unposted;			   /* the disk refused, so another turn must post */
	bool posts_all;			   /* which sends everyone to read the whole index */
	uint32_t written[NOTICES_AT_ONCE]; /* and not posted yet */
	size_t written_count;
};

/* The first opener, which has the files' turn, makes the board. The last takes it away. */
int board_make(struct board *board);
void board_take_away(const struct board *board);

/* Takes in what others have posted. It never waits for them. */
int board_follow(struct board *board);
/* Reads the slot again, posted or not. */
int board_reread(struct board *board, uint32_t slot);

/* With the files' turn. After a success the view is complete, and stays so until board_end(). */
int board_begin(struct board *board);
/* NULL empties the slot. The view changes only with a success. */
int board_write(struct board *board, uint32_t slot, const struct record *record);
void board_end(struct board *board);

#endif
