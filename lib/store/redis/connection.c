// SPDX-License-Identifier: MIT
#include "store/redis/connection.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/error.h"

#define ASKING "*1\r\n$6\r\nASKING\r\n"
#define PARTS_PER_EXCHANGE 4
#define PARTS_PER_CALL 256
#define READS_PER_TURN 8
/* A server copies each reply as soon as it is asked, so more would only fill its memory. */
#define MOST_AWAITED_BYTES (6 * MIB)
/* Other than a piece. The longest is the map of a cluster whose every slot stands apart. */
#define MOST_REPLY_BYTES (16 * MIB)
#define LINE_END_BYTES 2
#define LONGEST_LENGTH_LINE 24
#define KEEPALIVE_SECONDS 30

#define not_a_server() fail(EPROTO, "its answer is not that of Redis or Valkey")

void connection_init(struct connection *connection, const struct url *url)
{
	*connection = (struct connection){ .fd = -1, .url = url };
	TAILQ_INIT(&connection->queue);
}

int connection_open(struct connection *connection, const struct endpoint *endpoint,
		    uint64_t deadline)
{
	const struct url *url = connection->url;
	struct exchange *greeting = &connection->greeting;

	if (url->user.length)
		exchange_add(greeting, "AUTH %b %b", url->user.bytes, url->user.length,
			     url->password.bytes, url->password.length);
	else if (url->password.length)
		exchange_add(greeting, "AUTH %b", url->password.bytes, url->password.length);
	if (url->database)
		exchange_add(greeting, "SELECT %u", url->database);
	exchange_add(greeting, "PING");
	TAILQ_INSERT_HEAD(&connection->queue, greeting, link);
	connection->unsent = greeting;
	connection->state = CONNECTION_LOOKING_UP;
	connection->deadline = deadline;
	connection->reader = redisReaderCreate();
	if (!connection->reader || greeting->out_of_memory)
		return fail_no_memory();
	return lookup_begin(endpoint, &connection->fd);
}

void connection_close(struct connection *connection, struct exchange_list *unanswered)
{
	/* Unsent bytes are dropped, so that a write that was given up does not land much later. */
	struct linger reset = { .l_onoff = !TAILQ_EMPTY(&connection->queue) };

	if (connection->fd >= 0) {
		setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
		close(connection->fd);
	}
	if (TAILQ_FIRST(&connection->queue) == &connection->greeting)
		TAILQ_REMOVE(&connection->queue, &connection->greeting, link);
	exchange_clear(&connection->greeting);
	TAILQ_CONCAT(unanswered, &connection->queue, link);
	if (connection->reader)
		redisReaderFree(connection->reader);
	connection_init(connection, connection->url);
}

void connection_queue(struct connection *connection, struct exchange *exchange)
{
	TAILQ_INSERT_TAIL(&connection->queue, exchange, link);
	if (!connection->unsent)
		connection->unsent = exchange;
}

static uint64_t bytes_asked_for(const struct exchange *exchange)
{
	return exchange->direction == BODY_RECEIVED ? exchange->body_bytes : 0;
}

/* Until the greeting is answered, a command might reach the wrong database. */
static bool may_send(const struct connection *connection, const struct exchange *exchange,
		     uint64_t awaited_bytes)
{
	return exchange && awaited_bytes < MOST_AWAITED_BYTES &&
	       (connection->state == CONNECTION_READY || exchange == &connection->greeting);
}

struct pollfd connection_interest(const struct connection *connection)
{
	bool sends = connection->state != CONNECTION_LOOKING_UP &&
		     may_send(connection, connection->unsent, connection->awaited_bytes);

	return (struct pollfd){ connection->fd, sends ? POLLIN | POLLOUT : POLLIN, 0 };
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

/* `error` is why the address before failed. */
static int try_next_address(struct connection *connection, int error)
{
	while (connection->next_address < connection->addresses.count) {
		union address *address = &connection->addresses.list[connection->next_address++];
		int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
				0);

		if (fd < 0) {
			error = errno;
			continue;
		}
		close(connection->fd);
		connection->fd = fd;
		connection->state = CONNECTION_CONNECTING;
		set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
		set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
		set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
		if (!connect(fd, &address->any, sizeof(*address)) || errno == EINPROGRESS)
			return 0;
		error = errno;
	}
	return fail(EHOSTDOWN, "cannot connect: %s", strerror(error));
}

static int finish_connecting(struct connection *connection)
{
	socklen_t size = sizeof(int);
	int error = 0;

	if (getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &error, &size))
		error = errno;
	if (error)
		return try_next_address(connection, error);
	connection->state = CONNECTION_GREETING;
	return 0;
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
	sent = count ? sendmsg(connection->fd, &message, MSG_NOSIGNAL) : 0;
	if (sent < 0)
		return errno == EAGAIN ? 0 : fail(EHOSTDOWN, "the connection broke: %m");
	for (size_t i = 0, left = sent; i < count && left; left -= sizes[i++]) {
		connection->unsent->sent += min_u64(left, sizes[i]);
		if (left < sizes[i])
			break;
		connection->awaited_bytes += bytes_asked_for(connection->unsent);
		connection->unsent = TAILQ_NEXT(connection->unsent, link);
	}
	return 0;
}

static int judge_greeting(struct connection *connection)
{
	struct exchange *greeting = &connection->greeting;
	const struct url *url = connection->url;
	bool to_password = (url->user.length || url->password.length) && !greeting->blame;
	bool to_ping = greeting->blame == greeting->commands - 1;

	if (exchange_refused(greeting, "ERR max number of clients"))
		return fail(EHOSTDOWN, "it has too many clients");
	if (exchange_refused(greeting, "DENIED"))
		return fail(EACCES, "it is in protected mode; give it a password");
	/* Its own words might repeat the password. */
	if (to_password)
		return fail(EACCES, "it refused the user or the password, or has none set");
	if (exchange_refused(greeting, "NOAUTH"))
		return fail(EACCES, "it wants a password, as in redis://:PASSWORD@HOST");
	if (to_ping)
		return exchange_refused(greeting, "NOPERM") ? 0
							    : exchange_explain(greeting, EHOSTDOWN);
	if (exchange_refused(greeting, "BUSY"))
		return exchange_explain(greeting, EHOSTDOWN);
	exchange_explain(greeting, EINVAL);
	return fail(EINVAL, "cannot use database %u: %s", url->database, vramp_error_message());
}

static int count_reply(struct connection *connection, struct exchange_list *answered)
{
	struct exchange *exchange = TAILQ_FIRST(&connection->queue);
	bool is_greeting = exchange == &connection->greeting;
	int ret = is_greeting && exchange_refused(exchange, "") ? judge_greeting(connection) : 0;

	if (ret || ++exchange->replies < exchange->commands + exchange->asking)
		return ret;
	/* It has given up on a command halfway, as it does past its limit for a value's size. */
	if (exchange == connection->unsent)
		return exchange_refused(exchange, "") ? exchange_explain(exchange, EPROTO)
						      : not_a_server();
	if (is_greeting && exchange->reply->type != REDIS_REPLY_STATUS &&
	    !exchange_refused(exchange, ""))
		return not_a_server();
	TAILQ_REMOVE(&connection->queue, exchange, link);
	connection->awaited_bytes -= bytes_asked_for(exchange);
	if (is_greeting) {
		connection->state = CONNECTION_READY;
		return 0;
	}
	connection->has_served = true;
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
		return available < LONGEST_LENGTH_LINE ? 1 : not_a_server();
	if (input[1] != '-' && (input[1] < '0' || input[1] > '9'))
		return not_a_server();
	exchange->value_bytes = strtoll(input + 1, &end, 10);
	if (end + 1 != last || exchange->value_bytes < NO_VALUE)
		return not_a_server();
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
		return not_a_server();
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
			return not_a_server();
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
	got = readv(connection->fd, parts, ARRAY_SIZE(parts));
	if (got < 0)
		return errno == EAGAIN ? 0 : fail(EHOSTDOWN, "the connection broke: %m");
	if (!got)
		return fail(EHOSTDOWN, "it closed the connection");
	direct = min_u64(got, parts[0].iov_len);
	connection->value_at += direct;
	connection->input_end += got - direct;
	return parse_input(connection, answered) ?: got - direct == parts[1].iov_len;
}

int connection_advance(struct connection *connection, short events, struct exchange_list *answered)
{
	int ret = events & ~POLLOUT ? 1 : 0;

	if (connection->state == CONNECTION_LOOKING_UP)
		return lookup_finish(connection->fd, &connection->addresses)
			       ?: try_next_address(connection, 0);
	if (connection->state == CONNECTION_CONNECTING)
		return finish_connecting(connection);
	for (int reads = 0; ret > 0 && reads < READS_PER_TURN; reads++)
		ret = receive(connection, answered);
	if (ret < 0)
		return ret;
	return transmit(connection);
}
