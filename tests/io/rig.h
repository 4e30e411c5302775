/* SPDX-License-Identifier: MIT */
/* A pipeline with a device, a source file and memory to load into, standing in for the cache. */
#ifndef IO_RIG_H
#define IO_RIG_H

#include <semaphore.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "drv/pipeline.h"
#include "drv/region.h"
#include "tests/io/source.h"
#include "tests/support/device.h"
#include "tests/support/test.h"

#define RIG_SOURCE_BYTES (6 * MIB + 1234)
#define RIG_TARGET_BYTES (16 * MIB)
#define RIG_SEEN_BYTES (2 * MIB)
#define RIG_PINNED_BYTES (RIG_TARGET_BYTES + RIG_SEEN_BYTES)
#define RIG_MAX_LOADS 1024

struct rig {
	enum vramp_io io;
	struct source source;
	struct vramp_device *device;
	struct copy_stream *queue;
	struct region *regions[2];
	uint64_t arena; /* RIG_TARGET_BYTES of each */
	char *host;
	char *seen; /* pinned, to read the device into */
	struct pipeline *pipeline;
	struct iovec lent[PIPELINE_MAX_STRETCHES];
	size_t lent_count;

	/* Written by the worker. Each post of `finishing` hands over one more of `finished`. */
	struct load *finished[RIG_MAX_LOADS];
	size_t finished_count;
	sem_t finishing;
	char log[4096];
	struct load hold;
	sem_t held;
	sem_t released;
};

/* As CMocka's fixtures. They open no pipeline. */
int rig_set_up_uring(void **state);
int rig_set_up_threads(void **state);
int rig_tear_down(void **state);

#define rig_test(function)                                                                         \
	cmocka_unit_test_setup_teardown(function, rig_set_up_threads, rig_tear_down)
#define rig_test_of(function, reader)                                                              \
	{                                                                                          \
#function " on " #reader, function, rig_set_up_##reader, rig_tear_down, NULL       \
	}
#define rig_tests_of_both_readers(function)                                                        \
	rig_test_of(function, uring), rig_test_of(function, threads)

/* Asserts nothing, so any thread may call it. */
int rig_try_open(struct rig *rig, uint64_t staging_bytes);
/* Skips the test if it is meant for io_uring and this machine refuses that. */
void rig_open(struct rig *rig, uint64_t staging_bytes);
void rig_close(struct rig *rig);
void skip_without_uring(void);

/* Lends new pinned memory, or with 0 none. Asserts nothing. */
int rig_lend(struct rig *rig, uint64_t bytes);
/* Waits for all that was lent, overwrites it and frees it. */
void rig_reclaim(struct rig *rig);

/* Stops the worker in its callback, so that several calls reach it at once. */
void rig_hold(struct rig *rig);
void rig_release(struct rig *rig);

void rig_submit(struct rig *rig, struct load *loads, size_t count);
/* Waits for so many more loads to finish. */
void rig_await(struct rig *rig, size_t count);
/* Submits and awaits. */
void rig_load(struct rig *rig, struct load *loads, size_t count);

/* A load of one extent, to this offset in the arena. */
struct load rig_upload(const struct rig *rig, const struct vramp_extent *extent, uint64_t offset);
/* Loads all the source and checks the bytes. */
void rig_load_source(struct rig *rig);

void rig_expect_device(struct rig *rig, uint64_t address, const void *expected, uint64_t bytes);
/* That it succeeded, and that its targets hold these bytes once its fence has passed. */
void rig_expect(struct rig *rig, const struct load *load, const void *expected, uint64_t bytes);
/* Frees the load's error. */
void expect_failed_load(struct load *load, int code, const char *words);

struct pipeline_stats rig_stats(const struct rig *rig);
void await_post(sem_t *semaphore);

#endif
