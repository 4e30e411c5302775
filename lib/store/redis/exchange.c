// SPDX-License-Identifier: MIT
#include "store/redis/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define EMPTY_ARGUMENT "$0\r\n\r\n"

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
	return exchange->reply && exchange->reply->type == REDIS_REPLY_ERROR &&
	       !strncmp(exchange->reply->str, start, strlen(start));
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
