// SPDX-License-Identifier: MIT
/* Callers' memory on another device of the same kind, which is opened when it is first met. */
#include <stdio.h>

#include "base/numbers.h"
#include "drv/device-private.h"

static int open_peer(struct vramp_device *device, unsigned int index, struct vramp_device **peer)
{
	SCOPED_LOCK(&device->peer_lock);
	char which[16];
	int ret;

	for (*peer = device->peers; *peer; *peer = (*peer)->next_peer) {
		if ((*peer)->index == index)
			return 0;
	}
	snprintf(which, sizeof(which), "%u", index);
	ret = device_open(device->backend, which, device->flags | DEVICE_IS_PEER, &device->logger,
			  peer);
	if (ret)
		return fail(-ret, "the memory is on %s:%u: %s", device->backend->name, index,
			    vramp_error_message());
	(*peer)->index = index;
	(*peer)->next_peer = device->peers;
	device->peers = *peer;
	return 0;
}

static int locate(struct vramp_device *device, uint64_t address, struct vramp_device **holder)
{
	unsigned int index = 0;
	int ret = device->backend->locate(device->state, address, &index);

	return ret > 0 ? open_peer(device, index, holder) : device_result(device, ret);
}

int device_holding(struct vramp_device *device, uint64_t address, struct allocations *met,
		   struct vramp_device **holder)
{
	const struct address_range *known = met ? allocations_find(met, address) : NULL;
	struct address_range range;
	int ret;

	*holder = known ? known->owner : device;
	if (known || !device->backend->locate)
		return 0;
	ret = locate(device, address, holder);
	if (ret || !met || met->count == ARRAY_SIZE(met->ranges) || !device->backend->inspect ||
	    device->backend->inspect((*holder)->state, address, &range))
		return ret;
	range.owner = *holder;
	met->ranges[met->count++] = range;
	return 0;
}

int peer_follow(struct vramp_device *follower, uint64_t follower_stream,
		struct vramp_device *leader, uint64_t leader_stream)
{
	struct event *event;
	int ret = event_record(leader, leader_stream, &event);

	if (ret)
		return ret;
	ret = event_order(follower, event, follower_stream);
	event_recycle(leader, event);
	return ret;
}

void peers_close(struct vramp_device *device)
{
	for (struct vramp_device *peer = device->peers, *next; peer; peer = next) {
		next = peer->next_peer;
		vramp_device_close(peer);
	}
}
