// SPDX-License-Identifier: MIT
#include "store/redis/connection.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "store/redis/greeting.h"

#define ASKING "*1\r\n$6\r\nASKING\r\n"
#define PARTS_PER_EXCHANGE 4
#define PARTS_PER_CALL 256
#define READS_PER_TURN 32
/* A server copies each reply as soon as it is asked, so more would only fill its memory. */
#define MOST_AWAITED_BYTES (6 * MIB)
/* Other than a piece. The longest is the map of a cluster whose every slot stands apart. */
#define MOST_REPLY_BYTES (16 * MIB)
#define LINE_END_BYTES 2
#define LONGEST_LENGTH_LINE 24
/* While a host has other addresses, one gets a share of the time-out, and less for connecting. */
#define MOST_SHARES 4
#define LONGEST_CONNECT (2 * SECOND)

void connection_init(struct connection *connection, struct peer *peer)
{
	*connection = (struct connection){ .wire.fd = -1, .peer = peer };
	TAILQ_INIT(&connection->queue);
}

int connection_open(struct connection *connection)
{
	struct connection_setting *setting = connection->peer->setting;

	greeting_compose(&connection->greeting, &setting->url);
	TAILQ_INSERT_HEAD(&connection->queue, &connection->greeting, link);
	connection->state = CONNECTION_LOOKING_UP;
	connection->serial = ++setting->serials;
	connection->deadline = clock_now() + setting->timeout;
	if (connection->greeting.out_of_memory)
		return fail_no_memory();
	return addresses_ask(&connection->peer->endpoint, &connection->wire.fd);
}

static bool has_begun_any(const struct connection *connection)
{
	return !TAILQ_EMPTY(&connection->queue) && TAILQ_FIRST(&connection->queue)->sent;
}

static void hang_up(struct connection *connection)
{
	wire_close(&connection->wire, has_begun_any(connection));
	if (connection->reader)
		redisReaderFree(connection->reader);
	connection->reader = NULL;
}

void connection_close(struct connection *connection, struct exchange_list *unanswered)
{
	hang_up(connection);
	if (TAILQ_FIRST(&connection->queue) == &connection->greeting)
		TAILQ_REMOVE(&connection->queue, &connection->greeting, link);
	exchange_clear(&connection->greeting);
	TAILQ_CONCAT(unanswered, &connection->queue, link);
	connection_init(connection, connection->peer);
}

void connection_queue(struct connection *connection, struct exchange *exchange)
{
	TAILQ_INSERT_TAIL(&connection->queue, exchange, link);
	if (!connection->unsent)
		connection->unsent = exchange;
}

bool connection_has_retired(const struct connection *connection)
{
	return connection->retiring && !has_begun_any(connection);
}

static void note_address(const struct connection *connection, bool failed)
{
	if (connection->addresses.count)
		connection->peer->last =
			(struct last_address){ connection->addresses.list[0], failed };
}

void connection_blame_address(const struct connection *connection)
{
	note_address(connection, true);
}

static uint64_t bytes_asked_for(const struct exchange *exchange)
{
	return exchange->direction == BODY_RECEIVED ? exchange->body_bytes : 0;
}

/* Until the greeting is answered, a command might reach the wrong database. */
static bool may_send(const struct connection *connection, const struct exchange *exchange,
		     uint64_t awaited_bytes)
{
	if (connection->state != CONNECTION_READY)
		return connection->state == CONNECTION_GREETING &&
		       exchange == &connection->greeting;
	return exchange && awaited_bytes < MOST_AWAITED_BYTES &&
	       (!connection->retiring || exchange->sent);
}

struct pollfd connection_interest(const struct connection *connection)
{
	bool sends = connection->state == CONNECTION_CONNECTING ||
		     wire_has_output(&connection->wire) ||
		     may_send(connection, connection->unsent, connection->awaited_bytes);

	return (struct pollfd){ connection->wire.fd, sends ? POLLIN | POLLOUT : POLLIN, 0 };
}

static uint64_t end_of_attempt(const struct connection *connection)
{
	size_t shares = min_u64(connection->addresses.count, MOST_SHARES);
	uint64_t share;

	if (shares < 2)
		return connection->deadline;
	share = connection->peer->setting->timeout / shares;
	if (connection->state == CONNECTION_CONNECTING)
		share = min_u64(share, LONGEST_CONNECT);
	return min_u64(connection->tried_at + share, connection->deadline);
}

uint64_t connection_alarm(const struct connection *connection)
{
	if (connection->may_have_input || connection_has_retired(connection))
		return 0;
	if (TAILQ_EMPTY(&connection->queue))
		return UINT64_MAX;
	return connection->state == CONNECTION_READY ? pace_alarm(&connection->pace)
						     : end_of_attempt(connection);
}

/* Nothing but the greeting has gone to any address before. */
static int try_first_address(struct connection *connection)
{
	hang_up(connection);
	exchange_rewind(&connection->greeting);
	connection->unsent = &connection->greeting;
	connection->reply_bytes = connection->input_start = connection->input_end = 0;
	connection->may_have_input = false;
	connection->state = CONNECTION_CONNECTING;
	connection->tried_at = clock_now();
	connection->reader = redisReaderCreate();
	if (!connection->reader)
		return fail_no_memory();
	return wire_connect(&connection->wire, &connection->addresses.list[0]);
}

/* Lists what has yet to be sent of it, and gives the size of that. */
static size_t list_unsent(const struct exchange *exchange, struct msghdr *message)
{
	const struct iovec parts[PARTS_PER_EXCHANGE] = {
		{ ASKING, exchange->asking ? strlen(ASKING) : 0 },
		{ exchange->text, exchange->body_at },
		{ exchange->body, exchange->direction == BODY_SENT ? exchange->body_bytes : 0 },
		{ exchange->text + exchange->body_at, exchange->text_bytes - exchange->body_at },
	};
	size_t skip = exchange->sent, bytes = 0;

	for (const struct iovec *part = parts; part < parts + PARTS_PER_EXCHANGE; part++) {
		size_t gone = min_u64(skip, part->iov_len);

		skip -= gone;
		bytes += part->iov_len - gone;
		if (gone < part->iov_len)
			message->msg_iov[message->msg_iovlen++] =
				(struct iovec){ (char *)part->iov_base + gone,
						part->iov_len - gone };
	}
	return bytes;
}

static int transmit(struct connection *connection)
{
	struct iovec parts[PARTS_PER_CALL];
	size_t sizes[PARTS_PER_CALL], count = 0;
	struct msghdr message = { .msg_iov = parts };
	uint64_t awaited = connection->awaited_bytes;
	ssize_t sent;

	for (struct exchange *at = connection->unsent;
	     may_send(connection, at, awaited) &&
	     message.msg_iovlen + PARTS_PER_EXCHANGE <= PARTS_PER_CALL;
	     at = TAILQ_NEXT(at, link)) {
		sizes[count++] = list_unsent(at, &message);
		awaited += bytes_asked_for(at);
	}
	sent = wire_send(&connection->wire, parts, message.msg_iovlen);
	if (sent < 0)
		return sent;
	for (size_t i = 0, left = sent; i < count && left; left -= sizes[i++]) {
		connection->unsent->sent += min_u64(left, sizes[i]);
		if (left < sizes[i])
			break;
		connection->awaited_bytes += bytes_asked_for(connection->unsent);
		connection->unsent = TAILQ_NEXT(connection->unsent, link);
	}
	return 0;
}

static int count_reply(struct connection *connection, struct exchange_list *answered)
{
	struct exchange *exchange = TAILQ_FIRST(&connection->queue);
	bool is_greeting = exchange == &connection->greeting;
	int ret = is_greeting && exchange_refused(exchange, "")
			  ? greeting_judge(exchange, &connection->peer->setting->url)
			  : 0;

	if (ret || ++exchange->replies < exchange->commands + exchange->asking)
		return ret;
	/* It has given up on a command halfway, as it does past its limit for a value's size. */
	if (exchange == connection->unsent)
		return exchange_refused(exchange, "") ? exchange_explain(exchange, EPROTO)
						      : exchange_is_nonsense();
	if (is_greeting && exchange->reply->type != REDIS_REPLY_STATUS &&
	    !exchange_refused(exchange, ""))
		return exchange_is_nonsense();
	TAILQ_REMOVE(&connection->queue, exchange, link);
	connection->awaited_bytes -= bytes_asked_for(exchange);
	if (is_greeting) {
		connection->state = CONNECTION_READY;
		note_address(connection, false);
		return 0;
	}
	connection->has_served = connection->pace.answered = true;
	exchange->connection = connection->serial;
	TAILQ_INSERT_TAIL(answered, exchange, link);
	return 0;
}

/* Where the value's next bytes belong. With no address they are dropped. */
static struct iovec value_target(struct connection *connection)
{
	struct exchange *exchange = TAILQ_FIRST(&connection->queue);
	uint64_t at = connection->value_at, bytes = exchange->value_bytes;
	uint64_t header = min_u64(sizeof(exchange->header), bytes);

	if (at < header)
		return (struct iovec){ (char *)&exchange->header + at, header - at };
	if (at < bytes && bytes - header == exchange->body_bytes)
		return (struct iovec){ exchange->body + (at - header), bytes - at };
	return (struct iovec){ NULL, bytes + LINE_END_BYTES - at };
}

static int take_value(struct connection *connection, const char *input, size_t available,
		      struct exchange_list *answered)
{
	const struct exchange *exchange = TAILQ_FIRST(&connection->queue);
	struct iovec target = value_target(connection);
	size_t bytes = min_u64(available, target.iov_len);

	if (target.iov_base)
		memcpy(target.iov_base, input, bytes);
	connection->input_start += bytes;
	connection->value_at += bytes;
	if (connection->value_at < (uint64_t)exchange->value_bytes + LINE_END_BYTES)
		return 0;
	connection->in_value = false;
	return count_reply(connection, answered);
}

/* 1 if its first line has yet to come. */
static int begin_value(struct connection *connection, const char *input, size_t available,
		       struct exchange_list *answered)
{
	struct exchange *exchange = TAILQ_FIRST(&connection->queue);
	const char *last = memchr(input, '\n', min_u64(available, LONGEST_LENGTH_LINE));
	char *end;

	if (!last)
		return available < LONGEST_LENGTH_LINE ? 1 : exchange_is_nonsense();
	if (input[1] != '-' && (input[1] < '0' || input[1] > '9'))
		return exchange_is_nonsense();
	exchange->value_bytes = strtoll(input + 1, &end, 10);
	if (end + 1 != last || exchange->value_bytes < NO_VALUE)
		return exchange_is_nonsense();
	connection->input_start += last + 1 - input;
	connection->value_at = 0;
	connection->in_value = exchange->value_bytes != NO_VALUE;
	return connection->in_value ? 0 : count_reply(connection, answered);
}

/* The reader gets a line at a time, so that it never holds the start of the next reply. */
static int take_line(struct connection *connection, const char *input, size_t available,
		     struct exchange_list *answered)
{
	struct exchange *exchange = TAILQ_FIRST(&connection->queue);
	const char *last = memchr(input, '\n', available);
	size_t bytes = last ? (size_t)(last + 1 - input) : available;
	void *reply = NULL;

	connection->input_start += bytes;
	connection->reply_bytes += bytes;
	if (connection->reply_bytes > MOST_REPLY_BYTES ||
	    redisReaderFeed(connection->reader, input, bytes) != REDIS_OK ||
	    redisReaderGetReply(connection->reader, &reply) != REDIS_OK)
		return exchange_is_nonsense();
	if (!reply)
		return 0;
	connection->reply_bytes = 0;
	if (exchange_refused(exchange, "")) {
		freeReplyObject(reply);
	} else {
		if (exchange->reply)
			freeReplyObject(exchange->reply);
		exchange->reply = reply;
		exchange->blame = exchange->replies;
	}
	return count_reply(connection, answered);
}

static int parse_input(struct connection *connection, struct exchange_list *answered)
{
	int ret = 0;

	while (!ret && connection->input_start < connection->input_end) {
		const struct exchange *exchange = TAILQ_FIRST(&connection->queue);
		const char *input = connection->input + connection->input_start;
		size_t available = connection->input_end - connection->input_start;

		if (!exchange)
			return exchange_is_nonsense();
		if (connection->in_value)
			ret = take_value(connection, input, available, answered);
		else if (exchange->direction == BODY_RECEIVED && *input == '$' &&
			 !connection->reply_bytes)
			ret = begin_value(connection, input, available, answered);
		else
			ret = take_line(connection, input, available, answered);
	}
	connection->input_end -= connection->input_start;
	memmove(connection->input, connection->input + connection->input_start,
		connection->input_end);
	connection->input_start = 0;
	return ret < 0 ? ret : 0;
}

/* 1 if more may be waiting. Inside a value the input buffer is empty, and takes what follows. */
static int receive(struct connection *connection, struct exchange_list *answered)
{
	struct iovec parts[2] = { { 0 },
				  { connection->input + connection->input_end,
				    sizeof(connection->input) - connection->input_end } };
	size_t direct;
	ssize_t got;

	if (connection->in_value && value_target(connection).iov_base)
		parts[0] = value_target(connection);
	got = wire_receive(&connection->wire, parts);
	if (got < 0)
		return got == -EAGAIN ? 0 : got;
	connection->pace.moved += got;
	direct = min_u64(got, parts[0].iov_len);
	connection->value_at += direct;
	connection->input_end += got - direct;
	return parse_input(connection, answered)
		       ?: connection->wire.session || got - direct == parts[1].iov_len;
}

static int converse(struct connection *connection, short events, struct exchange_list *answered)
{
	int ret = events & ~POLLOUT || connection->may_have_input;

	for (int reads = 0; ret > 0 && reads < READS_PER_TURN; reads++)
		ret = receive(connection, answered);
	connection->may_have_input = ret > 0;
	if (ret < 0)
		return ret;
	ret = transmit(connection);
	if (ret && connection->state == CONNECTION_GREETING) {
		int reason = receive(connection, answered); /* it may have said why it hung up */

		return reason < 0 ? reason : ret;
	}
	return ret;
}

static int act(struct connection *connection, short events, struct exchange_list *answered)
{
	const struct peer *peer = connection->peer;
	int ret = 0;

	if (connection->state == CONNECTION_LOOKING_UP)
		return addresses_take(connection->wire.fd, &peer->last, &connection->addresses)
			       ?: try_first_address(connection);
	if (connection->state == CONNECTION_CONNECTING) {
		ret = wire_connected(&connection->wire, peer->setting->tls, peer->endpoint.host);
		if (ret)
			return ret;
		connection->state = CONNECTION_SHAKING_HANDS;
	}
	if (connection->state == CONNECTION_SHAKING_HANDS) {
		ret = wire_shake_hands(&connection->wire);
		if (ret)
			return ret == -EAGAIN ? 0 : ret;
		connection->state = CONNECTION_GREETING;
	}
	return converse(connection, events, answered);
}

static int timed_out(const struct connection *connection)
{
	connection_blame_address(connection);
	return fail(ETIMEDOUT, "no answer within %" PRIu64 " ms, which is store_timeout_ms%s",
		    connection->peer->setting->timeout / MILLISECOND,
		    connection->state == CONNECTION_SHAKING_HANDS
			    ? "; if it has no TLS, use redis://"
			    : "");
}

/* An address that has failed is dropped. One that is silent may get another turn. */
static int tend_opening(struct connection *connection, int ret, uint64_t polled_at)
{
	if (!ret && polled_at >= connection->deadline)
		return timed_out(connection);
	while ((ret == -EHOSTDOWN || (!ret && polled_at >= end_of_attempt(connection))) &&
	       connection->addresses.count > 1) {
		connection_blame_address(connection);
		addresses_pass(&connection->addresses, ret != 0);
		ret = try_first_address(connection);
		if (!ret)
			return 0;
	}
	if (ret == -EHOSTDOWN && connection->state == CONNECTION_GREETING &&
	    !connection->wire.session && !connection->greeting.reply)
		error_set("%s; if it wants TLS, use rediss://", vramp_error_message());
	return ret;
}

int connection_advance(struct connection *connection, short events, uint64_t polled_at,
		       struct exchange_list *answered)
{
	int ret = events || connection->may_have_input ? act(connection, events, answered) : 0;

	if (connection->state != CONNECTION_CLOSED && connection->state != CONNECTION_READY)
		return tend_opening(connection, ret, polled_at);
	if (TAILQ_EMPTY(&connection->queue))
		connection->pace = (struct pace){ 0 };
	else if (!ret && !pace_keeps_up(&connection->pace, &connection->wire,
					connection->peer->setting->timeout, polled_at))
		return timed_out(connection);
	return ret;
}
