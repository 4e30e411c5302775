/* SPDX-License-Identifier: MIT */
/*
 * Files for other processes to read, whose writing must never kill this one. They are never mapped,
 * since truncation or a full disk would raise SIGBUS, nor written past the limit that raises
 * SIGXFSZ. No call sets a message.
 */
#ifndef BASE_SHARED_FILE_H
#define BASE_SHARED_FILE_H

#include <stddef.h>
#include <stdint.h>

/* A new file that its user may write and its group read. Returns a descriptor. -EEXIST. */
int shared_file_create(int folder, const char *path);

/* Gives the file this size, and the room for it. */
int shared_file_reserve(int fd, uint64_t bytes);

int shared_file_write(int fd, const void *from, size_t bytes, uint64_t offset);

#endif
