/* SPDX-License-Identifier: MIT */
/* One socket to a server, with exchanges pipelined on it. Nothing here blocks. */
#ifndef STORE_REDIS_CONNECTION_H
#define STORE_REDIS_CONNECTION_H

#include <poll.h>

#include "store/redis/exchange.h"
#include "store/redis/pace.h"

/* What the connections of a store share. */
struct connection_setting {
	struct url url;
	struct tls *tls; /* or NULL */
	uint64_t timeout;
	uint64_t serials;
};

/* What those to one server share. */
struct peer {
	struct connection_setting *setting;
	struct endpoint endpoint;
	struct last_address last;
};

enum connection_state {
	CONNECTION_CLOSED,
	CONNECTION_LOOKING_UP,
	CONNECTION_CONNECTING,
	CONNECTION_SHAKING_HANDS,
	CONNECTION_GREETING,
	CONNECTION_READY,
};

struct connection {
	enum connection_state state;
	struct peer *peer;
	struct wire wire; /* while looking up, its descriptor is the lookup's */
	uint64_t serial;
	bool has_served;
	bool retiring; /* it begins no more exchanges */

	/* Until it is ready. */
	uint64_t deadline;
	struct addresses addresses;
	uint64_t tried_at; /* the first of those */

	struct pace pace; /* from then on */

	struct exchange greeting;
	struct exchange_list queue; /* in the order of their replies */
	struct exchange *unsent;    /* the first of them that has not gone out whole */
	uint64_t awaited_bytes;	    /* of the pieces that have been asked for */

	redisReader *reader;
	uint64_t reply_bytes; /* that the reader has had of its present reply */
	bool may_have_input;  /* of which poll() would not tell */
	bool in_value;
	uint64_t value_at;
	size_t input_start, input_end;
	char input[16 * KIB];
};

void connection_init(struct connection *connection, struct peer *peer);
/* After this or connection_advance() has failed, the connection must be closed. */
int connection_open(struct connection *connection);
/* What was queued is added to the list. */
void connection_close(struct connection *connection, struct exchange_list *unanswered);

void connection_queue(struct connection *connection, struct exchange *exchange);
/* Whether it is retiring, and all that it had begun is answered. */
bool connection_has_retired(const struct connection *connection);
/* The next connection to its peer tries any other address first. */
void connection_blame_address(const struct connection *connection);

struct pollfd connection_interest(const struct connection *connection);
/* When it must advance though nothing has happened. */
uint64_t connection_alarm(const struct connection *connection);
/*
 * Does a bounded amount of work, after a poll() that began at `polled_at`. -EHOSTDOWN: no
 * connection, or no longer. -ETIMEDOUT: no progress. -EACCES, -EINVAL: a certificate, the password
 * or the database was refused. -EPROTO: it is no such server.
 */
int connection_advance(struct connection *connection, short events, uint64_t polled_at,
		       struct exchange_list *answered);

#endif
