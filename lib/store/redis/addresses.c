// SPDX-License-Identifier: MIT
/* They are found without blocking: the resolver takes no deadline. */
#include "store/redis/addresses.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/thread.h"

/* A thread has this to itself, so it may outlive the store. */
struct question {
	struct endpoint endpoint;
	int fd;
};

static void *answer(void *argument)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM }, *found;
	struct question *question = argument;
	struct addresses addresses;
	char port[8];

	memset(&addresses, 0, sizeof(addresses));
	snprintf(port, sizeof(port), "%u", question->endpoint.port);
	addresses.error = getaddrinfo(question->endpoint.host, port, &hints, &found);
	if (!addresses.error) {
		for (const struct addrinfo *at = found; at; at = at->ai_next) {
			if (addresses.count < ARRAY_SIZE(addresses.list) &&
			    at->ai_addrlen <= sizeof(union address))
				memcpy(&addresses.list[addresses.count++], at->ai_addr,
				       at->ai_addrlen);
		}
		freeaddrinfo(found);
	}
	send(question->fd, &addresses, sizeof(addresses), MSG_NOSIGNAL);
	close(question->fd);
	free(question);
	return NULL;
}

/* A host that is an address already needs no resolver, and so no thread. */
static int ask(const struct endpoint *endpoint, int fd)
{
	struct question *question = malloc(sizeof(*question));
	pthread_t thread;
	int ret;

	if (!question)
		return fail_no_memory();
	*question = (struct question){ *endpoint, fd };
	if (host_is_address(endpoint->host)) {
		answer(question);
		return 0;
	}
	ret = thread_start(&thread, "vramp-lookup", answer, question);
	if (ret)
		free(question);
	else
		pthread_detach(thread);
	return ret;
}

int addresses_ask(const struct endpoint *endpoint, int *fd)
{
	int ends[2], ret;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return fail(EHOSTDOWN, "cannot make a socket: %m");
	*fd = ends[0];
	ret = ask(endpoint, ends[1]);
	if (ret)
		close(ends[1]);
	return ret;
}

int addresses_take(int fd, const struct last_address *last, struct addresses *addresses)
{
	if (recv(fd, addresses, sizeof(*addresses), 0) != sizeof(*addresses))
		addresses->error = EAI_FAIL;
	if (addresses->error || !addresses->count)
		return fail(EHOSTDOWN, "cannot find its address: %s",
			    gai_strerror(addresses->error ?: EAI_FAMILY));
	/* Without it, a whole turn leaves the resolver's order. */
	for (size_t i = 0; i < addresses->count; i++) {
		bool is_last = !memcmp(&addresses->list[0].largest, &last->address.largest,
				       sizeof(last->address.largest));

		if (!is_last || last->failed)
			addresses_pass(addresses, false);
		if (is_last)
			break;
	}
	return 0;
}

void addresses_pass(struct addresses *addresses, bool for_good)
{
	union address first = addresses->list[0];

	memmove(addresses->list, addresses->list + 1, (addresses->count - 1) * sizeof(first));
	addresses->list[addresses->count - 1] = first;
	addresses->count -= for_good;
}
