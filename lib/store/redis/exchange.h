/* SPDX-License-Identifier: MIT */
/*
 * Commands that go to one server together, and their outcome. hiredis formats and parses them. A
 * page's bytes alone pass it by, between the page and the socket, since it would copy them thrice.
 */
#ifndef STORE_REDIS_EXCHANGE_H
#define STORE_REDIS_EXCHANGE_H

#include <hiredis.h>
#include <sys/queue.h>

#include "base/error.h"
#include "store/redis/format.h"

#define NO_VALUE (-1)

struct exchange {
	char *text;
	size_t text_bytes;
	unsigned int commands;
	bool out_of_memory;
	uint16_t slot;
	bool urgent; /* it must not queue behind pages */

	/* Sent after so many bytes of the text, or filled from the reply. */
	enum {
		BODY_NONE,
		BODY_SENT,
		BODY_RECEIVED
	} direction;
	size_t body_at;
	char *body;
	uint64_t body_bytes;

	/* On its way. */
	struct node *node; /* that has it, or had it last */
	bool paused;
	bool asking;
	unsigned int redirections;
	uint64_t give_up_at; /* 0 until a server first puts it off */
	size_t sent;
	unsigned int replies;
	TAILQ_ENTRY(exchange) link;

	/* The outcome. */
	int status;	     /* not 0 if no server answered */
	uint64_t connection; /* the serial of the one that did */
	redisReply *reply;   /* the first error, or else the last reply */
	unsigned int blame;  /* which reply that is */
	int64_t value_bytes; /* in place of a reply: of the value received, or NO_VALUE */
	struct piece_header header;
};

TAILQ_HEAD(exchange_list, exchange);

/* Frees what it holds, and makes it empty. */
void exchange_clear(struct exchange *exchange);
/* Forgets the outcome, so that it can be sent again. */
void exchange_rewind(struct exchange *exchange);

/* Adds a command, in the format of hiredis. */
void exchange_add(struct exchange *exchange, const char *format, ...);
/* Makes a piece the last argument of the last command, which left that empty. */
void exchange_send_piece(struct exchange *exchange, const struct piece_header *header, char *body);
/* The one reply is a piece. Its body is kept only if it has this size. */
void exchange_receive_piece(struct exchange *exchange, char *body, uint64_t bytes);

/* Whether the outcome is an error of the server's that starts so. */
bool exchange_refused(const struct exchange *exchange, const char *start);
/* Sets the message from that error, and gives the code. */
int exchange_explain(struct exchange *exchange, int code);
/* The same with the code that fits the error, or 0 if there is none. */
int exchange_check(struct exchange *exchange);
#define exchange_is_nonsense() fail(EPROTO, "its answer is not that of Redis or Valkey")

/* What a server refuses while it changes its role, or is not the one to ask any more. */
enum hindrance {
	HINDERS_NOTHING,
	HINDERS_WRITES,
	HINDERS_ALL,
};

enum hindrance exchange_hindrance(const struct exchange *exchange);

#endif
