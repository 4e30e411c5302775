/* SPDX-License-Identifier: MIT */
/* One server. While it is down its exchanges fail at once, and it is tried at growing intervals. */
#ifndef STORE_REDIS_NODE_H
#define STORE_REDIS_NODE_H

#include "base/error.h"
#include "base/log.h"
#include "store/redis/connection.h"

/* Pages go out on the second, so that a lookup never queues behind them. */
#define CONNECTIONS 2

/* What the nodes of a store share. */
struct node_setting {
	struct url url;
	uint64_t timeout;
	const struct logger *logger;
	struct exchange_list ended; /* answered, or with a status */
};

struct node {
	struct node_setting *setting;
	struct endpoint endpoint;
	unsigned int slots;
	struct connection connections[CONNECTIONS];

	bool down;
	struct error failure; /* the last */
	uint64_t pause, retry_at;
};

void node_init(struct node *node, struct node_setting *setting, const struct endpoint *endpoint);
/* Ends its exchanges with this thread's message. */
void node_close(struct node *node, int code);
/* The same, and it is down. */
void node_fail(struct node *node, int code);
bool node_is_unused(const struct node *node);

void node_send(struct node *node, struct exchange *exchange);
void node_advance(struct node *node, const struct pollfd events[CONNECTIONS]);
/* When it must advance though nothing has happened. */
uint64_t node_alarm(const struct node *node);

/* Puts its name before this thread's message. */
int node_blame(const struct node *node, int code);
int node_timed_out(const struct node_setting *setting);

#endif
