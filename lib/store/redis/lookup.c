// SPDX-License-Identifier: MIT
#include "store/redis/lookup.h"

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

static void resolve(const struct endpoint *endpoint, int flags, struct addresses *addresses)
{
	struct addrinfo hints = { .ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	char port[8];

	memset(addresses, 0, sizeof(*addresses));
	snprintf(port, sizeof(port), "%u", endpoint->port);
	addresses->error = getaddrinfo(endpoint->host, port, &hints, &found);
	if (addresses->error)
		return;
	for (const struct addrinfo *at = found; at; at = at->ai_next) {
		if (addresses->count < ARRAY_SIZE(addresses->list) &&
		    at->ai_addrlen <= sizeof(union address))
			memcpy(&addresses->list[addresses->count++], at->ai_addr, at->ai_addrlen);
	}
	freeaddrinfo(found);
}

static void answer(int fd, const struct addresses *addresses)
{
	send(fd, addresses, sizeof(*addresses), MSG_NOSIGNAL);
	close(fd);
}

static void *run(void *argument)
{
	struct question question = *(struct question *)argument;
	struct addresses addresses;

	free(argument);
	resolve(&question.endpoint, 0, &addresses);
	answer(question.fd, &addresses);
	return NULL;
}

static int ask_on_thread(const struct endpoint *endpoint, int fd)
{
	struct question *question = malloc(sizeof(*question));
	pthread_t thread;
	int ret;

	if (!question)
		return fail_no_memory();
	*question = (struct question){ *endpoint, fd };
	ret = thread_start(&thread, "vramp-lookup", run, question);
	if (ret)
		free(question);
	else
		pthread_detach(thread);
	return ret;
}

int lookup_begin(const struct endpoint *endpoint, int *fd)
{
	struct addresses addresses;
	int ends[2], ret = 0;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return fail(EHOSTDOWN, "cannot make a socket: %m");
	resolve(endpoint, AI_NUMERICHOST, &addresses);
	if (addresses.error)
		ret = ask_on_thread(endpoint, ends[1]);
	else
		answer(ends[1], &addresses);
	if (ret) {
		close(ends[0]);
		close(ends[1]);
		return ret;
	}
	*fd = ends[0];
	return 0;
}

int lookup_finish(int fd, struct addresses *addresses)
{
	if (recv(fd, addresses, sizeof(*addresses), 0) != sizeof(*addresses))
		addresses->error = EAI_FAIL;
	if (addresses->error || !addresses->count)
		return fail(EHOSTDOWN, "cannot find its address: %s",
			    gai_strerror(addresses->error ?: EAI_FAMILY));
	return 0;
}
