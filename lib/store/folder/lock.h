/* SPDX-License-Identifier: MIT */
/* Locks on whole files, and one that ends with its process whatever children that has forked. */
#ifndef STORE_FOLDER_LOCK_H
#define STORE_FOLDER_LOCK_H

#include <stdbool.h>
#include <stdint.h>

struct lock;

/* With no message: -EBUSY if another still has it after so many nanoseconds, or fcntl()'s error. */
int file_lock(int fd, uint64_t patience);
void file_unlock(int fd);
bool file_is_locked(int fd);

/* Takes over a locked descriptor, or closes it and fails. */
int lock_hold(int fd, struct lock **result);
/* Accepts NULL. */
void lock_release(struct lock *lock);

#endif
