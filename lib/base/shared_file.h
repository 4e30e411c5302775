/* SPDX-License-Identifier: MIT */
/*
 * Files for other processes to read, whose writing must never kill this one. A store to a mapping
 * that the disk has no room for raises SIGBUS, so the room is taken first. No call sets a message.
 */
#ifndef BASE_SHARED_FILE_H
#define BASE_SHARED_FILE_H

#include <stdint.h>

/* A new file that its user may write and its group read. Returns a descriptor. -EEXIST. */
int shared_file_create(int folder, const char *path);

/* -EFBIG where a file of this size would raise SIGXFSZ. */
int shared_file_check_limit(uint64_t bytes);

/* Grows the file to cover the range. A forked child does not inherit the mapping. */
int shared_file_map(int fd, uint64_t offset, uint64_t bytes, void **mapping);

#endif
