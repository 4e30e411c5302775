/* SPDX-License-Identifier: MIT */
/* A tunnel on loopback, which may be slow, and may be turned to another server. */
#ifndef STORE_REDIS_RELAY_H
#define STORE_REDIS_RELAY_H

#include "tests/store/redis_rig.h"

struct relay {
	atomic_int target;	   /* the port for new connections */
	_Atomic uint64_t up, down; /* bytes a second on each connection; 0 is no limit */
	atomic_int connections;

	int port;
	char url[40];
	char first_bytes[1024]; /* of the first connection; to be read after relay_stop() */

	int listener;
	pthread_t thread;
	atomic_bool stopping;
	struct pump *pumps;
};

void relay_start(struct relay *relay, int target);
/* Does nothing to one that is all zero, or has stopped. */
void relay_stop(struct relay *relay);

#endif
