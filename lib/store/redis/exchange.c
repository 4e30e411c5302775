// SPDX-License-Identifier: MIT
#include "store/redis/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMPTY_ARGUMENT "$0\r\n\r\n"
/* Before the reason, if that arose in the middle of a transaction. */
#define DISCARDED "EXECABORT Transaction discarded because of: "

static const struct refusal {
	const char *start;
	int code;
	enum hindrance hindrance;
} refusals[] = {
	{ "OOM", ENOSPC, HINDERS_NOTHING },
	{ "NOPERM", EACCES, HINDERS_NOTHING },
	{ "NOAUTH", EACCES, HINDERS_NOTHING },
	{ "READONLY", EROFS, HINDERS_WRITES },
	{ "NOREPLICAS", EIO, HINDERS_WRITES },
	{ "CLUSTERDOWN Hash slot not served", EHOSTDOWN, HINDERS_NOTHING },
	{ "CLUSTERDOWN", EHOSTDOWN, HINDERS_ALL },
	{ "LOADING", EHOSTDOWN, HINDERS_ALL },
	{ "MASTERDOWN", EHOSTDOWN, HINDERS_ALL },
	{ "BUSY", EHOSTDOWN, HINDERS_ALL },
	{ "", EIO, HINDERS_NOTHING },
};

void exchange_rewind(struct exchange *exchange)
{
	if (exchange->reply)
		freeReplyObject(exchange->reply);
	exchange->reply = NULL;
	exchange->value_bytes = NO_VALUE;
	exchange->sent = exchange->replies = 0;
}

void exchange_clear(struct exchange *exchange)
{
	exchange_rewind(exchange);
	free(exchange->text);
	*exchange = (struct exchange){ .value_bytes = NO_VALUE };
}

static void append(struct exchange *exchange, const void *bytes, size_t count)
{
	char *text = realloc(exchange->text, exchange->text_bytes + count);

	if (!text) {
		exchange->out_of_memory = true;
		return;
	}
	memcpy(text + exchange->text_bytes, bytes, count);
	exchange->text = text;
	exchange->text_bytes += count;
}

void exchange_add(struct exchange *exchange, const char *format, ...)
{
	va_list arguments;
	char *command;
	int bytes;

	va_start(arguments, format);
	bytes = redisvFormatCommand(&command, format, arguments);
	va_end(arguments);
	if (bytes < 0) {
		exchange->out_of_memory = true;
		return;
	}
	append(exchange, command, bytes);
	redisFreeCommand(command);
	exchange->commands++;
}

void exchange_send_piece(struct exchange *exchange, const struct piece_header *header, char *body)
{
	uint64_t bytes = piece_bytes(header);
	char length[32];

	if (exchange->out_of_memory)
		return;
	exchange->text_bytes -= strlen(EMPTY_ARGUMENT);
	append(exchange, length, sprintf(length, "$%" PRIu64 "\r\n", sizeof(*header) + bytes));
	append(exchange, header, sizeof(*header));
	exchange->direction = BODY_SENT;
	exchange->body_at = exchange->text_bytes;
	exchange->body = body;
	exchange->body_bytes = bytes;
	append(exchange, "\r\n", 2);
}

void exchange_receive_piece(struct exchange *exchange, char *body, uint64_t bytes)
{
	exchange->direction = BODY_RECEIVED;
	exchange->body = body;
	exchange->body_bytes = bytes;
}

bool exchange_refused(const struct exchange *exchange, const char *start)
{
	const char *words;

	if (!exchange->reply || exchange->reply->type != REDIS_REPLY_ERROR)
		return false;
	words = exchange->reply->str;
	if (!strncmp(words, DISCARDED, strlen(DISCARDED)))
		words += strlen(DISCARDED);
	return !strncmp(words, start, strlen(start));
}

/* An error may repeat a command's arguments, which are any bytes. */
int exchange_explain(struct exchange *exchange, int code)
{
	for (char *at = exchange->reply->str; *at; at++) {
		if (*at < ' ' || *at > '~')
			*at = '?';
	}
	return fail(code, "it said: %.200s", exchange->reply->str);
}

static const struct refusal *refusal_of(const struct exchange *exchange)
{
	const struct refusal *refusal = refusals;

	if (!exchange_refused(exchange, ""))
		return NULL;
	while (!exchange_refused(exchange, refusal->start))
		refusal++;
	return refusal;
}

int exchange_check(struct exchange *exchange)
{
	const struct refusal *refusal = refusal_of(exchange);

	return refusal ? exchange_explain(exchange, refusal->code) : 0;
}

enum hindrance exchange_hindrance(const struct exchange *exchange)
{
	const struct refusal *refusal = refusal_of(exchange);

	return refusal ? refusal->hindrance : HINDERS_NOTHING;
}
