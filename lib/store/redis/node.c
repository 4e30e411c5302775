// SPDX-License-Identifier: MIT
#include "store/redis/node.h"

#include <string.h>

#include "base/clock.h"

#define FIRST_PAUSE (50 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
/* For a failover to end. A server that has never taken a write is more likely a mere replica. */
#define LONGEST_PATIENCE (5 * SECOND)
#define PATIENCE_WITH_REPLICA (500 * MILLISECOND)
/* Between reconnections, while the patience lasts and afterwards. */
#define EAGER_PAUSE (100 * MILLISECOND)
#define RESIGNED_PAUSE SECOND

void node_init(struct node *node, struct node_setting *setting, const struct endpoint *endpoint)
{
	*node = (struct node){ .setting = setting,
			       .peer = { &setting->connections, .endpoint = *endpoint } };
	TAILQ_INIT(&node->held);
	for (size_t i = 0; i < CONNECTIONS; i++)
		connection_init(&node->connections[i], &node->peer);
}

int node_blame(const struct node *node, int code)
{
	error_set(strchr(node->peer.endpoint.host, ':') ? "the server [%s]:%u: %s"
							: "the server %s:%u: %s",
		  node->peer.endpoint.host, node->peer.endpoint.port, vramp_error_message());
	return code;
}

void node_close(struct node *node, int code)
{
	struct exchange_list lost = TAILQ_HEAD_INITIALIZER(lost);
	struct exchange *exchange;

	error_save(&node->failure, node_blame(node, code));
	for (size_t i = 0; i < CONNECTIONS; i++)
		connection_close(&node->connections[i], &lost);
	TAILQ_CONCAT(&lost, &node->held, link);
	TAILQ_FOREACH(exchange, &lost, link)
		exchange->status = code;
	TAILQ_CONCAT(&node->setting->ended, &lost, link);
}

static void node_fail(struct node *node, int code)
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
	for (size_t i = 0; i < CONNECTIONS; i++) {
		if (node->connections[i].state != CONNECTION_CLOSED)
			return false;
	}
	return TAILQ_EMPTY(&node->held);
}

bool node_is_unused(const struct node *node)
{
	return !node->slots && !node->down && is_closed(node);
}

static void open_connection(struct node *node, struct connection *connection)
{
	int ret = connection_open(connection);

	if (ret)
		node_fail(node, ret);
}

void node_send(struct node *node, struct exchange *exchange)
{
	size_t usual = exchange->direction == BODY_SENT ? FOR_WRITES : FOR_QUESTIONS;
	struct connection *connection =
		&node->connections[exchange->urgent ? FOR_THE_URGENT : usual];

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

/* Every exchange bears repeating. */
static void send_again(struct node *node, struct exchange_list *exchanges)
{
	struct exchange *exchange;

	while ((exchange = TAILQ_FIRST(exchanges))) {
		TAILQ_REMOVE(exchanges, exchange, link);
		node_send(node, exchange);
	}
}

static void replace(struct node *node, struct connection *connection)
{
	struct exchange_list unanswered = TAILQ_HEAD_INITIALIZER(unanswered);

	connection_close(connection, &unanswered);
	send_again(node, &unanswered);
}

static bool is_patient(const struct node *node)
{
	return node->hindrance && !node->down && clock_now() < node->patience_ends;
}

/* Servers and proxies drop connections in the course of things. */
static void recover(struct node *node, struct connection *connection, int code)
{
	if (code == -EHOSTDOWN && (connection->has_served || TAILQ_EMPTY(&connection->queue)))
		replace(node, connection);
	else if (code == -EHOSTDOWN && is_patient(node))
		connection_close(connection, &node->held);
	else
		node_fail(node, code);
}

static void note_hindrance(struct node *node, enum hindrance hindrance)
{
	uint64_t patience = hindrance == HINDERS_WRITES && !node->has_written
				    ? PATIENCE_WITH_REPLICA
				    : LONGEST_PATIENCE;

	if (!node->hindrance)
		node->patience_ends = clock_now() + min_u64(patience, node->peer.setting->timeout);
	node->hindrance = hindrance;
}

static void note_acceptance(struct node *node, const struct exchange *exchange)
{
	node->has_written |= exchange->direction == BODY_SENT;
	if (exchange->direction == BODY_SENT ||
	    (exchange->direction == BODY_RECEIVED && node->hindrance == HINDERS_ALL))
		node->hindrance = HINDERS_NOTHING;
}

/* Once the patience is spent, an exchange gets one more try if there is to be a new connection. */
static bool deserves_retry(const struct node *node, const struct connection *connection,
			   struct exchange *exchange)
{
	uint64_t now = clock_now();

	if (exchange->give_up_at)
		return now < exchange->give_up_at;
	exchange->give_up_at = node->patience_ends;
	return now < node->patience_ends || now >= node->reconnect_at || connection->retiring;
}

/* Passes the answers on, but for refusals that another server behind the name might not give. */
static void sift(struct node *node, struct connection *connection, struct exchange_list *answered,
		 struct exchange_list *again)
{
	struct exchange *exchange;

	while ((exchange = TAILQ_FIRST(answered))) {
		enum hindrance hindrance = exchange_hindrance(exchange);
		struct exchange_list *list = &node->setting->ended;

		if (hindrance) {
			note_hindrance(node, hindrance);
			if (!connection->retiring)
				connection_blame_address(connection);
			if (deserves_retry(node, connection, exchange))
				list = connection->retiring ? again : &node->held;
		} else if (!exchange_refused(exchange, "")) {
			note_acceptance(node, exchange);
		}
		TAILQ_REMOVE(answered, exchange, link);
		TAILQ_INSERT_TAIL(list, exchange, link);
	}
}

/* False if connections may have been closed. */
static bool serve(struct node *node, struct connection *connection, short events,
		  uint64_t polled_at)
{
	struct exchange_list answered = TAILQ_HEAD_INITIALIZER(answered);
	struct exchange_list again = TAILQ_HEAD_INITIALIZER(again);
	int ret = connection_advance(connection, events, polled_at, &answered);
	bool lasts = !ret && !connection_has_retired(connection);

	sift(node, connection, &answered, &again);
	if (ret)
		recover(node, connection, ret);
	else if (!lasts)
		replace(node, connection);
	send_again(node, &again);
	return lasts;
}

/* The name is looked up anew. The old connections first finish what they have begun. */
static void reconnect(struct node *node)
{
	struct exchange_list held = TAILQ_HEAD_INITIALIZER(held);

	for (size_t i = 0; i < CONNECTIONS; i++)
		node->connections[i].retiring = node->connections[i].state == CONNECTION_READY;
	node->reconnect_at = clock_now() + (is_patient(node) ? EAGER_PAUSE : RESIGNED_PAUSE);
	TAILQ_CONCAT(&held, &node->held, link);
	send_again(node, &held);
}

static void tend_absence(struct node *node)
{
	struct connection *probe = &node->connections[FOR_QUESTIONS];

	if (probe->state == CONNECTION_READY) {
		node->down = false;
		error_set("it is back");
		node_blame(node, 0);
		log_message(node->setting->logger, VRAMP_LOG_INFO, "%s", vramp_error_message());
	} else if (is_closed(node) && clock_now() >= node->retry_at) {
		/* One that serves nothing is left alone until it is wanted. */
		node->down = node->slots > 0;
		if (node->down)
			open_connection(node, probe);
	}
}

void node_advance(struct node *node, const struct pollfd events[CONNECTIONS], uint64_t polled_at)
{
	for (size_t i = 0; i < CONNECTIONS; i++) {
		if (!serve(node, &node->connections[i], events[i].revents, polled_at))
			return; /* the others' events may be of sockets that are gone */
	}
	if (node->down)
		tend_absence(node);
	else if (!TAILQ_EMPTY(&node->held) && clock_now() >= node->reconnect_at)
		reconnect(node);
}

uint64_t node_alarm(const struct node *node)
{
	uint64_t alarm = node->down && is_closed(node) ? node->retry_at : UINT64_MAX;

	if (!TAILQ_EMPTY(&node->held))
		alarm = min_u64(alarm, node->reconnect_at);
	for (size_t i = 0; i < CONNECTIONS; i++)
		alarm = min_u64(alarm, connection_alarm(&node->connections[i]));
	return alarm;
}
