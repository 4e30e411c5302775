/* SPDX-License-Identifier: MIT */
/* What a scenario has open, and its usual steps. Each retries after a fault, and checks bytes. */
#ifndef SWEEP_STAGE_H
#define SWEEP_STAGE_H

#include "tests/sweep/sweep.h"

/* More than the library reads from the page cache on the spot. */
#define PAGE (96 * KIB)
/* The least that has a host tier beside its staging. */
#define HOST_BUDGET (4 * MIB)
#define SOURCE_PATH "source"

struct stage {
	struct vramp_device *device;
	struct vramp_file *file;
	struct vramp_cache *cache;
	uint64_t streams[2];
	size_t stream_count;
	uint64_t lease;
	uint64_t ticket;
};

extern struct stage stage;

/* Pages are letters. Each has PAGE bytes of its own, which also lie in the source file. */
const char *bytes_of(char letter);
/* The keys of these letters. Valid until the next call. */
const struct vramp_key *keys_of(const char *letters);

/* For sweep_main(): writes the source. */
int stage_setup(void **state);

void stage_open_device(uint32_t flags);
/* With the device if need be, and reading as the sweep says. */
void stage_open(const struct vramp_cache_options *options);
void stage_close_cache(void);
void stage_close(void);
/* Takes the source out of the page cache, where the file system allows. */
void stage_chill(void);

void define(const char *letters, uint64_t bytes, uint32_t pool);
void acquire(const char *letters, uint32_t flags, uint64_t *addresses);
void release(void);
/* Acquires the pages together, checks their bytes, and releases them. */
void use(const char *letters);
/* Creates a page, and writes its bytes on the device. */
void write_page(char letter);
void check_device(uint64_t address, const void *expected, uint64_t bytes);
struct vramp_stats stats(void);

/* Submits one item and closes its ticket once that is done. Gives the item's status. */
int transfer(typeof(vramp_put) *submit, char letter, struct vramp_span span, uint32_t flags);
/* A page between the caller's host memory and the cache. */
void put(char letter, uint32_t flags);
void get(char letter);

#endif
