/* SPDX-License-Identifier: MIT */
#ifndef DRV_FILE_H
#define DRV_FILE_H

#include <stdatomic.h>
#include <sys/stat.h>
#include <vramp/file.h>

#include "drv/page_cache.h"
#include "drv/version.h"

/* Every address, offset and length of a direct read is a multiple of this. */
#define FILE_BLOCK 4096

struct vramp_file {
	atomic_size_t references;
	int fd;
	int direct_fd;		   /* the same file with O_DIRECT, or -1 */
	atomic_int direct_refusal; /* the errno, once O_DIRECT has been refused */
	struct stat opened;
	struct version *version;
	struct page_cache page_cache;
	char path[];
};

/* A reference of one's own, dropped with vramp_file_close(). */
void file_retain(struct vramp_file *file);

/* -ESTALE if the file has changed since it was opened. Call it after reading. */
int file_check(const struct vramp_file *file);

#endif
