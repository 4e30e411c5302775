/* SPDX-License-Identifier: MIT */
/* Files that pages are read from. */
#ifndef VRAMP_FILE_H
#define VRAMP_FILE_H

#include <vramp/common.h>

struct vramp_file;

/*
 * Opens a regular file and keeps its descriptor, so renaming or replacing the path changes
 * nothing. Once its size or modification time changes, reads from it fail with -ESTALE. May block.
 * -EISDIR. -EINVAL: it is a pipe, a socket or a device. Or an error of open(2).
 */
VRAMP_API int vramp_file_open(const char *path, struct vramp_file **file);

/* The file stays open for as long as a page refers to it. */
VRAMP_API void vramp_file_close(struct vramp_file *file);

VRAMP_API const char *vramp_file_path(const struct vramp_file *file);
VRAMP_API uint64_t vramp_file_bytes(const struct vramp_file *file);

/* How files are read. */
enum vramp_io {
	VRAMP_IO_AUTO,	/* io_uring, or threads where it is refused */
	VRAMP_IO_URING, /* never falls back */
	VRAMP_IO_THREADS,
};

#endif
