/* SPDX-License-Identifier: MIT */
/* A store's folder: its three files, their locks and their permissions. Every call blocks. */
#ifndef STORE_FOLDER_FILES_H
#define STORE_FOLDER_FILES_H

#include <pthread.h>
#include <semaphore.h>

#include "store/folder/format.h"

/* An opener that has died, and whose locks have yet to go. */
struct death {
	uint64_t id;
	uint64_t seen_at;
};

struct files {
	char *path;
	int folder_fd, header_fd;
	int index_fd, data_fd; /* -1 for a reader, if a store's making was cut short */
	struct header header;
	uint64_t boot; /* this one */

	/* lock.c's */
	uint64_t id;	   /* of this opener, among all that there have been */
	uint64_t patience; /* for the turn while it opens, in nanoseconds */
	bool first;	   /* no other had joined when this one did */
	bool locked, exclusive;
	int lock_fd; /* the header again, since children inherit the others */
	pthread_t lock_holder;
	sem_t lock_held, lock_released;
	struct death *deaths;
	size_t death_count, death_capacity;
};

/*
 * Makes the store if there is none, and joins its openers. Returns with the turn, and the header as
 * it was found. After a failure of any of these, the files still need closing.
 */
int files_open_to_write(struct files *files, const struct store_options *options);
/* The same for a store that is there, whatever its namespace. -EBUSY if it has openers. */
int files_open_to_clear(struct files *files, const char *path);
/* Changes nothing, and takes no lock. */
int files_open_to_read(struct files *files, const char *path);
void files_close(struct files *files);

/*
 * lock.c. Takes an id that is alive until this process ends, whatever children it has forked, and
 * waits for the turn, in which it joins. -EBUSY, -ETIMEDOUT.
 */
int files_lock(struct files *files);
/* One opener at a time has the turn, and may change the index. Trying never waits. */
bool files_try_turn(struct files *files);
int files_await_turn(struct files *files);
void files_end_turn(const struct files *files);
int files_fail_turn(const struct files *files, uint64_t patience);
/* Whether any other has joined, which only changes in a turn or by a death. */
bool files_have_others(struct files *files);
/* The first opener waits for the writes that the dead have left with the kernel. */
void files_lock_data(const struct files *files);
/* Ends the turn, and no longer counts as joined. */
void files_leave(const struct files *files);
/* Undoes all that. */
void files_unlock(struct files *files);
bool files_have_writer(const struct files *files);
bool opener_is_alive(const struct files *files, uint64_t id);
/* Whether it is dead, and its last writes have landed. */
bool opener_has_gone(struct files *files, uint64_t id);

/* Whether the machine has gone down since a writer left changes that were not durable. */
bool files_lost_power(const struct files *files);

/* 0, or with no message the negative errno of O_DIRECT's refusal. */
int files_set_direct(const struct files *files, bool direct);
/* Whole blocks, through the page cache if O_DIRECT is refused now. They fail as read_exactly(). */
int files_read_data(const struct files *files, char *to, size_t bytes, uint64_t offset);
int files_write_data(const struct files *files, const char *from, size_t bytes, uint64_t offset);

static inline bool refuses_direct(int error)
{
	return error == -EINVAL || error == -ENOTSUP || error == -EFAULT;
}

/* Durably. */
int files_write_header(struct files *files);
/* -ENODATA, with no message and an empty slot, beyond the file's end. */
int files_read_slot(const struct files *files, uint32_t slot, struct sealed_record *sealed);
int files_count_slots(const struct files *files, uint32_t *slots);
/* Visits those from `first` up to `end`, until a visit fails. */
typedef int slot_visitor(void *context, uint32_t slot, const struct sealed_record *sealed);
int files_read_slots(const struct files *files, uint32_t first, uint32_t end, slot_visitor *visit,
		     void *context);
int files_write_slot(const struct files *files, uint32_t slot, const struct sealed_record *sealed);
/* Durably and at once. The records get the slots from 0 up. */
int files_replace_index(struct files *files, const struct sealed_record *records, size_t count);
/* The same with no need for room on the disk, but a crash meanwhile loses pages. */
int files_overwrite_index(const struct files *files, const struct sealed_record *records,
			  size_t count);
/* Takes the disk's space for the data file's blocks from `from` up to `to`, or changes nothing. */
int files_grow(const struct files *files, uint64_t from, uint64_t to);
int files_truncate(const struct files *files, uint64_t blocks);
int files_truncate_index(const struct files *files, uint64_t slots);
int files_sync(const struct files *files);

/* 0 for a file that is not there. */
uint64_t file_size(int fd);

/* Sets the message for a negative errno. Every way of being full becomes -ENOSPC. */
int files_fail(const struct files *files, const char *verb, const char *name, int error);

#endif
