/* SPDX-License-Identifier: MIT */
/* The test device with a copy stream, a stream and memory, as most of these tests need it. */
#ifndef DEVICE_RIG_H
#define DEVICE_RIG_H

#include "base/clock.h"
#include "base/numbers.h"
#include "drv/copy_stream.h"
#include "drv/mapping.h"
#include "drv/region.h"
#include "tests/support/device.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

/* Several chunks on a GPU. */
#define RIG_BYTES (6 * MIB)

struct rig {
	struct vramp_device *device;
	struct copy_stream *queue;
	uint64_t stream;
	struct region *arena_region;
	struct region *pinned_region;
	uint64_t arena; /* RIG_BYTES each */
	uint64_t source;
	uint64_t back;
	char log[4096];
};

/* `source`, of random bytes, and `back` are pinned. Close it even after a failure. */
int rig_open(struct rig *rig, uint32_t flags);
/* With fewer bytes than RIG_BYTES, and of no use to rig_round_trip(). */
int rig_open_with(struct rig *rig, uint32_t flags, uint64_t bytes);
void rig_close(struct rig *rig);

static inline bool same_bytes(uint64_t left, uint64_t right, uint64_t bytes)
{
	return !memcmp(pointer_to(left), pointer_to(right), bytes);
}

/* For CMocka. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* A vramp_log_fn that appends to a rig's log. */
void rig_log(void *context, enum vramp_log_level level, const char *message);

/* Copies on the copy stream, and waits for whatever was queued. */
int rig_copy(struct rig *rig, enum direction direction, const struct copy *copies, size_t count);

/*
 * Uploads `count` pages of `source` to scattered places, and gathers them into `back`, which must
 * then be equal. Gives the first error of the device's.
 */
int rig_round_trip(struct rig *rig, size_t count, uint64_t page_bytes);

#endif
