/* SPDX-License-Identifier: MIT */
/* The device that a suite runs on. */
#ifndef SUPPORT_DEVICE_H
#define SUPPORT_DEVICE_H

#include <semaphore.h>
#include <vramp/device.h>

#include "tests/fake-cuda/control.h"

/* VRAMP_TEST_DEVICE, or "host". */
const char *test_device_name(void);

/* Fails the test if it cannot. `options` may be NULL. */
struct vramp_device *test_device_open(const struct vramp_device_options *options);

/*
 * Pinned memory, for vramp_host_free(). A driver waits for the stream in a copy of any other, which
 * hides a missing fence, and never returns behind a gate.
 */
void *test_pinned(struct vramp_device *device, uint64_t bytes);

/* The fake driver's controls, or NULL when the test device is the host or a real GPU. */
const struct fake_cuda *fake_cuda(void);

/*
 * Holds a stream up on any device, by a host function that blocks. A real GPU runs one host
 * function at a time, and may wait for it in calls that free memory or copy pageable memory.
 */
struct gate {
	sem_t opened;
	sem_t left;
};

void gate_close(struct gate *gate, struct vramp_device *device, uint64_t stream);
/* Blocks until the stream has gone through. After a sticky error, use hold_stream() instead. */
void gate_open(struct gate *gate);

#endif
