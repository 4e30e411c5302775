/* SPDX-License-Identifier: MIT */
/* Files that pages are read from. */
#ifndef VRAMP_FILE_H
#define VRAMP_FILE_H

#include <vramp/common.h>

struct vramp_file;

/*
 * Opens a regular file and keeps its descriptor, so renaming or replacing the path changes
 * nothing. Once it is written, or its modification time changes, reads fail with -ESTALE. May
 * block. -EISDIR. -EINVAL: it is a pipe, a socket or a device. Or an error of open(2).
 */
VRAMP_API int vramp_file_open(const char *path, struct vramp_file **file);

/*
 * Makes an empty, nameless file in `folder`, which only this handle changes, so it is never stale.
 * It is gone once it is closed, or the process dies. May block. The errors are those of open(2).
 */
VRAMP_API int vramp_file_create(const char *folder, struct vramp_file **file);

/*
 * Writes exactly `bytes`, blocking, and grows the file; a gap reads as zeroes. Other ranges may be
 * read and written meanwhile. No defined page may refer to this one. After a failure the range is
 * undefined, and the size as it was. -EBADF: the file is from vramp_file_open(). -ECHILD: in a
 * forked child. -ERANGE. Or an error of pwrite(2), such as -ENOSPC.
 */
VRAMP_API int vramp_file_write(struct vramp_file *file, const void *from, uint64_t offset,
			       uint64_t bytes);

/* The file stays open for as long as a page refers to it. */
VRAMP_API void vramp_file_close(struct vramp_file *file);

/* For a created file, words for a message: "a scratch file in FOLDER". */
VRAMP_API const char *vramp_file_path(const struct vramp_file *file);
VRAMP_API uint64_t vramp_file_bytes(const struct vramp_file *file);

/*
 * Reads exactly `bytes` with plain blocking reads, past any cache of pages: for headers and checks.
 * -ERANGE: they pass the end of the file. -ESTALE. Or an error of pread(2).
 */
VRAMP_API int vramp_file_read(struct vramp_file *file, void *to, uint64_t offset, uint64_t bytes);

/* How files are read. */
enum vramp_io {
	VRAMP_IO_AUTO,	/* io_uring, or threads where it is refused */
	VRAMP_IO_URING, /* never falls back */
	VRAMP_IO_THREADS,
};

/* Whether one of the fast paths is open to this process. */
struct vramp_io_feature {
	int32_t error;	  /* 0 when it works, or the negative errno of its refusal */
	char remedy[252]; /* empty when it works */
};

struct vramp_io_info {
	uint32_t size;
	uint32_t fallbacks;	/* enum vramp_fallback: those that a cache would take */
	uint64_t memlock_bytes; /* the soft RLIMIT_MEMLOCK; UINT64_MAX when there is none */
	struct vramp_io_feature uring;
	/* Registering the default 128 MiB of staging with io_uring. Refused if io_uring is. */
	struct vramp_io_feature fixed_buffers;
	/* O_DIRECT at the path. All zero when no path was given. */
	struct vramp_io_feature direct;
};

/*
 * Tries each fast path for real, so it blocks for some milliseconds. `path` is NULL, a file to read
 * one block of, or a folder to make a nameless temporary file in. A refusal is a result, not an
 * error: the errors are those of opening `path`.
 */
VRAMP_API int vramp_io_probe(const char *path, struct vramp_io_info *info);

#endif
