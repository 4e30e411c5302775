/* SPDX-License-Identifier: MIT */
/*
 * How long streams wait for an event, on the device's own clock: a timer is recorded on each side
 * of the wait, and the two are read once they have passed. Nothing here blocks.
 */
#ifndef DRV_STALL_METER_H
#define DRV_STALL_METER_H

#include <pthread.h>
#include <sys/queue.h>

#include "drv/device.h"

struct stall_meter {
	struct vramp_device *device;
	pthread_mutex_t lock;
	STAILQ_HEAD(, timed_wait) unread;
	STAILQ_HEAD(, timed_wait) spare;
	uint64_t total_ns;
};

void stall_meter_init(struct stall_meter *meter, struct vramp_device *device);
void stall_meter_destroy(struct stall_meter *meter);

/* event_order(), timed. A wait that cannot be timed is still made. */
int stall_meter_order(struct stall_meter *meter, struct event *event, uint64_t stream);

/* The sum of the waits that have ended. */
uint64_t stall_meter_read(struct stall_meter *meter);

#endif
