/* SPDX-License-Identifier: MIT */
/* A host's addresses, found without blocking: the resolver takes no deadline. */
#ifndef STORE_REDIS_LOOKUP_H
#define STORE_REDIS_LOOKUP_H

#include <netinet/in.h>

#include "store/redis/url.h"

struct addresses {
	int error; /* getaddrinfo()'s */
	size_t count;
	union address {
		struct sockaddr any;
		struct sockaddr_in6 largest;
	} list[8];
};

/* Gives a descriptor that becomes readable. Closing it abandons the lookup. */
int lookup_begin(const struct endpoint *endpoint, int *fd);
int lookup_finish(int fd, struct addresses *addresses);

#endif
