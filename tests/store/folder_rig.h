/* SPDX-License-Identifier: MIT */
/* The cache's rig with a folder store, and pages whose bytes follow from a number and a version. */
#ifndef STORE_FOLDER_RIG_H
#define STORE_FOLDER_RIG_H

#include <sys/resource.h>

#include "tests/cache/rig.h"
#include "tests/support/random.h"
#include "tests/support/refuse.h"

#define BLOCK (4 * KIB)
#define RECORD UINT64_C(64)
#define NAMESPACE "model rank 0"
/* The budget that leaves so many bytes for pages, as doc/store.md gives it. */
#define BUDGET_FOR(bytes) (3 * BLOCK + (bytes) / BLOCK * (BLOCK + RECORD))

#define KEEP 0
#define DISCARDABLE VRAMP_PAGE_DISCARDABLE
/* What getting a page gives if it succeeds with other bytes. */
#define WRONG_BYTES 1

/* Where the store is to be. It does not exist at the start of a test. */
#define FOLDER_BYTES 32
extern char folder[FOLDER_BYTES];

int folder_setup(void **state);
int folder_teardown(void **state);
#define folder_test(test) cmocka_unit_test_setup_teardown(test, folder_setup, folder_teardown)

/* Until the test ends, the kernel refuses a file past this as it does one on a full disk. */
void limit_files(rlim_t bytes);

/* Replaces the cache. By default it has `folder`, NAMESPACE, and a PAGE in each tier. */
int try_store(struct rig *rig, const struct vramp_cache_options *options);
#define open_store(rig, ...) assert_ok(try_store(rig, OPTIONS(cache, __VA_ARGS__)))
/* With threads for which a system call fails. */
int try_store_refusing(struct rig *rig, const struct vramp_cache_options *options,
		       const struct refusal *refusal);
void close_store(struct rig *rig);
/* One of a few more rigs on the same device, whose caches the end of the test closes. */
struct rig *other_rig(const struct rig *rig, size_t index);

struct sample {
	uint64_t number;
	uint64_t bytes;
	uint64_t version;
};

#define SAMPLE(...) ((struct sample){ __VA_ARGS__ })

/* These assert nothing, so any thread may call them. The bytes are to be freed. */
char *sample_bytes(struct sample sample);
/* Each waits until it is done, and gives the item's status with its message. */
int put_sample(struct vramp_cache *cache, struct sample sample, uint32_t flags);
int put_child(struct vramp_cache *cache, struct sample sample, uint32_t flags,
	      const struct vramp_key *parent);
int get_sample(struct vramp_cache *cache, struct sample sample);
int hold_page(struct vramp_cache *cache, uint64_t number);

/* The pages numbered from `first` up to `end`. Getting them reads the store. */
void put_range(struct rig *rig, uint64_t first, uint64_t end, uint64_t bytes, uint32_t flags);
void assert_range(struct rig *rig, uint64_t first, uint64_t end, uint64_t bytes, int status);

/* What inspecting the folder finds. */
struct findings {
	struct vramp_store_info info; /* without its namespace */
	uint64_t whole, corrupt, torn, removed;
	uint64_t runs;
};

struct findings inspect_store(void);
/* Says for each number below `count` whether the folder's index has that page. Returns how many. */
uint64_t list_store(bool *has, uint64_t count);
/* The folder has so many pages, and nothing is wrong with it. */
void assert_sound(uint64_t pages);

/* Of a file in the folder. The path is valid until the next call. */
const char *path_of(const char *name);
uint64_t size_of(const char *name);
/* Of the folder and all its files, in whole blocks. */
uint64_t disk_usage(void);
void read_at(const char *name, uint64_t offset, void *to, size_t bytes);
void write_at(const char *name, uint64_t offset, const void *from, size_t bytes);
void flip_bit(const char *name, uint64_t offset);

#endif
