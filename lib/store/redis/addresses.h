/* SPDX-License-Identifier: MIT */
/* A host's addresses, in the order in which to try them. */
#ifndef STORE_REDIS_ADDRESSES_H
#define STORE_REDIS_ADDRESSES_H

#include <netinet/in.h>

#include "store/redis/url.h"

union address {
	struct sockaddr any;
	struct sockaddr_in6 largest;
};

struct addresses {
	int error; /* getaddrinfo()'s */
	size_t count;
	union address list[8]; /* the first is being tried */
};

/* The latest news of any of a host's addresses. */
struct last_address {
	union address address;
	bool failed;
};

/* `fd` becomes readable. Close it after a failure too, or to abandon the lookup. */
int addresses_ask(const struct endpoint *endpoint, int *fd);
/* They start at the last one if that worked, and after it if it failed. */
int addresses_take(int fd, const struct last_address *last, struct addresses *addresses);
/* Moves the first to the end, or drops it. */
void addresses_pass(struct addresses *addresses, bool for_good);

#endif
