/* SPDX-License-Identifier: MIT */
/*
 * Files that are written through a mapping, for other processes to read. A store that the disk has
 * no room for would raise SIGBUS, so the room is taken first. Neither call sets a message.
 */
#ifndef BASE_SHARED_FILE_H
#define BASE_SHARED_FILE_H

#include <stdint.h>

/* A new file that its user may write and its group read. Returns a descriptor. -EEXIST. */
int shared_file_create(int folder, const char *path);

/* Grows the file to cover the range. A forked child does not inherit the mapping. */
int shared_file_map(int fd, uint64_t offset, uint64_t bytes, void **mapping);

#endif
