// SPDX-License-Identifier: MIT
#include "store/redis/node.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

#define FIRST_PAUSE (50 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)

void node_init(struct node *node, struct node_setting *setting, const struct endpoint *endpoint)
{
	*node = (struct node){ .setting = setting, .endpoint = *endpoint };
	for (size_t i = 0; i < CONNECTIONS; i++)
		connection_init(&node->connections[i], &setting->url);
}

int node_blame(const struct node *node, int code)
{
	error_set(strchr(node->endpoint.host, ':') ? "the server [%s]:%u: %s"
						   : "the server %s:%u: %s",
		  node->endpoint.host, node->endpoint.port, vramp_error_message());
	return code;
}

int node_timed_out(const struct node_setting *setting)
{
	return fail(ETIMEDOUT, "no answer within %" PRIu64 " ms, which is store_timeout_ms",
		    setting->timeout / MILLISECOND);
}

void node_close(struct node *node, int code)
{
	struct exchange_list lost = TAILQ_HEAD_INITIALIZER(lost);
	struct exchange *exchange;

	error_save(&node->failure, node_blame(node, code));
	for (size_t i = 0; i < CONNECTIONS; i++)
		connection_close(&node->connections[i], &lost);
	TAILQ_FOREACH(exchange, &lost, link)
		exchange->status = code;
	TAILQ_CONCAT(&node->setting->ended, &lost, link);
}

void node_fail(struct node *node, int code)
{
	uint64_t now = clock_now();

	node_close(node, code);
	if (!node->down)
		log_message(node->setting->logger, VRAMP_LOG_WARNING,
			    "%s; its pages are out of reach until it is back",
			    node->failure.message);
	node->pause = node->down ? min_u64(2 * node->pause, LONGEST_PAUSE) : FIRST_PAUSE;
	node->down = true;
	/* The clock's low digits keep many clients from coming back together. */
	node->retry_at = now + node->pause - now % (node->pause / 4);
}

static bool is_closed(const struct node *node)
{
	return node->connections[0].state == CONNECTION_CLOSED &&
	       node->connections[1].state == CONNECTION_CLOSED;
}

bool node_is_unused(const struct node *node)
{
	return !node->slots && !node->down && is_closed(node);
}

static void open_connection(struct node *node, struct connection *connection)
{
	int ret =
		connection_open(connection, &node->endpoint, clock_now() + node->setting->timeout);

	if (ret)
		node_fail(node, ret);
}

void node_send(struct node *node, struct exchange *exchange)
{
	struct connection *connection = &node->connections[exchange->direction == BODY_SENT];

	exchange_rewind(exchange);
	exchange->node = node;
	if (node->down) {
		exchange->status = node->failure.code == -EACCES ? -EACCES : -EHOSTDOWN;
		TAILQ_INSERT_TAIL(&node->setting->ended, exchange, link);
		return;
	}
	connection_queue(connection, exchange);
	if (connection->state == CONNECTION_CLOSED)
		open_connection(node, connection);
}

/* Servers and proxies drop connections in the course of things. Every exchange bears repeating. */
static void recover(struct node *node, struct connection *connection, int code)
{
	struct exchange_list again = TAILQ_HEAD_INITIALIZER(again);
	struct exchange *exchange;

	if (code != -EHOSTDOWN || !(connection->has_served || TAILQ_EMPTY(&connection->queue))) {
		node_fail(node, code);
		return;
	}
	connection_close(connection, &again);
	while ((exchange = TAILQ_FIRST(&again))) {
		TAILQ_REMOVE(&again, exchange, link);
		node_send(node, exchange);
	}
}

static bool is_opening(const struct connection *connection)
{
	return connection->state != CONNECTION_CLOSED && connection->state != CONNECTION_READY;
}

void node_advance(struct node *node, const struct pollfd events[CONNECTIONS])
{
	for (size_t i = 0; i < CONNECTIONS; i++) {
		struct connection *connection = &node->connections[i];
		int ret = events[i].revents ? connection_advance(connection, events[i].revents,
								 &node->setting->ended)
					    : 0;

		if (!ret && is_opening(connection) && clock_now() >= connection->deadline)
			ret = node_timed_out(node->setting);
		if (ret) {
			recover(node, connection, ret);
			return; /* the other's events may be of a socket that is closed now */
		}
	}
	if (!node->down)
		return;
	if (node->connections[0].state == CONNECTION_READY) {
		node->down = false;
		error_set("it is back");
		node_blame(node, 0);
		log_message(node->setting->logger, VRAMP_LOG_INFO, "%s", vramp_error_message());
	} else if (is_closed(node) && clock_now() >= node->retry_at) {
		/* One that serves nothing is left alone until it is wanted. */
		node->down = node->slots > 0;
		if (node->down)
			open_connection(node, &node->connections[0]);
	}
}

uint64_t node_alarm(const struct node *node)
{
	uint64_t alarm = node->down && is_closed(node) ? node->retry_at : UINT64_MAX;

	for (size_t i = 0; i < CONNECTIONS; i++) {
		if (is_opening(&node->connections[i]))
			alarm = min_u64(alarm, node->connections[i].deadline);
	}
	return alarm;
}
