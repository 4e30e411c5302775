/* SPDX-License-Identifier: MIT */
/* One socket to a server, with exchanges pipelined on it. Nothing here blocks. */
#ifndef STORE_REDIS_CONNECTION_H
#define STORE_REDIS_CONNECTION_H

#include <netinet/in.h>
#include <poll.h>

#include "store/redis/exchange.h"
#include "store/redis/url.h"

struct addresses {
	int error; /* getaddrinfo()'s */
	size_t count;
	union address {
		struct sockaddr any;
		struct sockaddr_in6 largest;
	} list[8];
};

/* lookup.c. `fd` becomes readable. Close it after a failure too, or to abandon the lookup. */
int lookup_begin(const struct endpoint *endpoint, int *fd);
int lookup_finish(int fd, struct addresses *addresses);

enum connection_state {
	CONNECTION_CLOSED,
	CONNECTION_LOOKING_UP,
	CONNECTION_CONNECTING,
	CONNECTION_GREETING,
	CONNECTION_READY,
};

struct connection {
	enum connection_state state;
	int fd;
	const struct url *url;
	uint64_t deadline; /* for becoming ready */
	bool has_served;
	struct addresses addresses;
	size_t next_address;

	struct exchange greeting;
	struct exchange_list queue; /* in the order of their replies */
	struct exchange *unsent;    /* the first of them that has not gone out whole */
	uint64_t awaited_bytes;	    /* of the pieces that have been asked for */

	redisReader *reader;
	uint64_t reply_bytes; /* that the reader has had of its present reply */
	bool in_value;
	uint64_t value_at;
	size_t input_start, input_end;
	char input[16 * KIB];
};

void connection_init(struct connection *connection, const struct url *url);
/* After this or connection_advance() has failed, the connection must be closed. */
int connection_open(struct connection *connection, const struct endpoint *endpoint,
		    uint64_t deadline);
/* What was queued is added to the list. */
void connection_close(struct connection *connection, struct exchange_list *unanswered);

void connection_queue(struct connection *connection, struct exchange *exchange);
struct pollfd connection_interest(const struct connection *connection);
/*
 * Does a bounded amount of work. -EHOSTDOWN: no connection, or no longer. -EACCES, -EINVAL: the
 * server refused the password or the database. -EPROTO: it is no such server.
 */
int connection_advance(struct connection *connection, short events, struct exchange_list *answered);

#endif
