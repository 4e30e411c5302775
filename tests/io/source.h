/* SPDX-License-Identifier: MIT */
/* A file of seeded bytes in the current folder, since /tmp often has no disk behind it. */
#ifndef IO_SOURCE_H
#define IO_SOURCE_H

#include <stdbool.h>
#include <vramp/page.h>

struct source {
	char path[32];
	int fd; /* for writing */
	char *bytes;
	uint64_t size;
	struct vramp_file *file;
};

/* It starts out in the page cache. */
void source_make(struct source *source, uint64_t seed, uint64_t size);
void source_remove(struct source *source);
void source_reopen(struct source *source);

/* Asks for a range, or with no bytes all from `offset` on, to leave the page cache. */
void source_chill(const struct source *source, uint64_t offset, uint64_t bytes);
uint64_t source_cached_bytes(const struct source *source);
/* Chills all of it. False if it stays cached, or cannot be read with O_DIRECT. */
bool source_make_cold(const struct source *source);

struct vramp_extent source_run(const struct source *source, uint64_t offset, uint64_t bytes);

#endif
