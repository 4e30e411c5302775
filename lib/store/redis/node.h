/* SPDX-License-Identifier: MIT */
/*
 * One server. While it is down its exchanges fail at once, and it is tried at growing intervals.
 * What it refuses as it does in a failover goes out again on new connections, for a while.
 */
#ifndef STORE_REDIS_NODE_H
#define STORE_REDIS_NODE_H

#include "base/error.h"
#include "base/log.h"
#include "store/redis/connection.h"

/* A lookup never queues behind pages that go out. The last is seldom opened. */
enum {
	FOR_QUESTIONS,
	FOR_WRITES,
	FOR_THE_URGENT,
	CONNECTIONS
};

/* What the nodes of a store share. */
struct node_setting {
	struct connection_setting connections;
	const struct logger *logger;
	struct exchange_list ended; /* answered, or with a status */
};

struct node {
	struct node_setting *setting;
	struct peer peer;
	unsigned int slots;
	struct connection connections[CONNECTIONS];

	bool down;
	struct error failure; /* the last */
	uint64_t pause, retry_at;

	bool has_written;
	enum hindrance hindrance;  /* until it accepts the like of what it refused */
	uint64_t patience_ends;	   /* with that */
	struct exchange_list held; /* for the next connections */
	uint64_t reconnect_at;	   /* at the earliest */
};

void node_init(struct node *node, struct node_setting *setting, const struct endpoint *endpoint);
/* Ends its exchanges with this thread's message. */
void node_close(struct node *node, int code);
bool node_is_unused(const struct node *node);

void node_send(struct node *node, struct exchange *exchange);
void node_advance(struct node *node, const struct pollfd events[CONNECTIONS], uint64_t polled_at);
/* When it must advance though nothing has happened. */
uint64_t node_alarm(const struct node *node);

/* Puts its name before this thread's message. */
int node_blame(const struct node *node, int code);

#endif
