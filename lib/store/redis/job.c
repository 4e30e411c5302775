// SPDX-License-Identifier: MIT
/*
 * A page is one value on the server, so it is replaced and evicted whole: a string, or beyond one
 * piece a hash. A hash is built as a draft that expires, and takes the page's name when complete.
 */
#include "store/redis/job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* After a draft was evicted, or a page replaced under its reader. */
#define MOST_RESTARTS 3
#define DRAFT_NAME_MAX (PREFIX_MAX + NAME_SUFFIX_MAX + 20)

typedef int conclusion(struct job *job);

static int write_page(struct job *job);
static int write_piece(struct job *job);
static int read_piece(struct job *job);

static struct exchange *new_exchange(struct job *job, conclusion *conclude)
{
	exchange_clear(&job->exchange);
	job->exchange.slot = name_slot(job->name);
	job->conclude = conclude;
	job->draft_is_old = false;
	return &job->exchange;
}

static bool is_write(const struct job *job)
{
	return job->op && job->op->action == STORE_WRITE;
}

static bool is_in_pieces(const struct job *job)
{
	return job->op->bytes > PIECE_BYTES;
}

static char *piece_body(const struct job *job)
{
	return job->op->data + job->piece.index * PIECE_BYTES;
}

static int check_accepted(struct job *job)
{
	return exchange_check(&job->exchange);
}

static int remove_page(struct job *job, conclusion *conclude)
{
	exchange_add(new_exchange(job, conclude), "UNLINK %s", job->name);
	return JOB_SEND;
}

static int corrupt_page_removed(struct job *job)
{
	return fail(EBADMSG, "%.300s was corrupt, and %s", job->name,
		    check_accepted(job) ? "could not be removed" : "has been removed");
}

/* A tunnel may deliver such a write at any time, even after its key was forgotten or put again. */
void job_abandon(struct job *job)
{
	struct key_table *stamps = &job->setting->abandoned;
	uint32_t id;

	if (is_write(job) && job->exchange.sent && !keys_new_id(stamps, &id))
		keys_link(stamps, id, (struct vramp_key){ 0, job->piece.stamp });
}

static int abandoned_page_removed(struct job *job)
{
	(void)job;
	return -ENOENT;
}

/* 0 if the value has at least `least` bytes and starts with a sound header; else the verdict. */
static int take_header(struct job *job, int64_t least)
{
	const struct exchange *exchange = &job->exchange;
	const struct piece_header *piece = &exchange->header;
	int ret = exchange_refused(exchange, "WRONGTYPE") ? -ENOENT : check_accepted(job);

	if (ret || exchange->value_bytes < least)
		return ret ?: -ENOENT;
	if (exchange->value_bytes < (int64_t)sizeof(*piece) ||
	    !piece_header_is_sound(piece, job->name) || piece->index != job->piece.index)
		return remove_page(job, corrupt_page_removed);
	if (keys_find(&job->setting->abandoned, (struct vramp_key){ 0, piece->stamp }) != NO_ID)
		return remove_page(job, abandoned_page_removed);
	return 0;
}

/* A range of a value that is not there is empty. */
static int head_received(struct job *job)
{
	int verdict = take_header(job, 1);

	if (!verdict)
		job->op->bytes = job->exchange.header.page_bytes;
	return verdict;
}

static int string_head_received(struct job *job)
{
	if (!exchange_refused(&job->exchange, "WRONGTYPE"))
		return head_received(job);
	exchange_add(new_exchange(job, head_received), "HGET %s head", job->name);
	exchange_receive_piece(&job->exchange, NULL, 0);
	return JOB_SEND;
}

static int find_page(struct job *job)
{
	exchange_add(new_exchange(job, string_head_received), "GETRANGE %s 0 %d", job->name,
		     (int)sizeof(struct piece_header) - 1);
	exchange_receive_piece(&job->exchange, NULL, 0);
	return JOB_SEND;
}

static int read_page(struct job *job)
{
	job->piece.index = 0;
	return read_piece(job);
}

static int piece_received(struct job *job)
{
	const struct exchange *exchange = &job->exchange;
	const struct piece_header *piece = &exchange->header;
	int verdict = take_header(job, 0);

	if (verdict)
		return verdict;
	if (piece->page_bytes != job->op->bytes)
		return -ENOENT;
	if (exchange->value_bytes - sizeof(*piece) != exchange->body_bytes ||
	    !piece_body_is_sound(piece, exchange->body, exchange->body_bytes))
		return remove_page(job, corrupt_page_removed);
	if (piece->index && piece->stamp != job->piece.stamp)
		return job->restarts++ < MOST_RESTARTS ? read_page(job) : -ENOENT;
	job->piece.stamp = piece->stamp;
	return ++job->piece.index < piece_count(piece->page_bytes) ? read_piece(job) : 0;
}

static int read_piece(struct job *job)
{
	struct exchange *exchange = new_exchange(job, piece_received);

	if (is_in_pieces(job))
		exchange_add(exchange, "HGET %s %u", job->name, job->piece.index);
	else
		exchange_add(exchange, "GET %s", job->name);
	exchange_receive_piece(exchange, piece_body(job), piece_bytes(&job->piece));
	return JOB_SEND;
}

static void name_draft(const struct job *job, char draft[DRAFT_NAME_MAX])
{
	snprintf(draft, DRAFT_NAME_MAX, "%s:%016" PRIx64, job->name, job->piece.stamp);
}

static void add_expiry(struct exchange *exchange, const struct job *writer)
{
	char draft[DRAFT_NAME_MAX];

	name_draft(writer, draft);
	exchange_add(exchange, "PEXPIRE %s %llu", draft,
		     (unsigned long long)writer->setting->draft_ms);
}

/* The result of a transaction's command, if it has one of that type. */
static const redisReply *result_of(const struct job *job, size_t command, int type)
{
	const redisReply *results = job->exchange.reply;

	return results && results->type == REDIS_REPLY_ARRAY && command < results->elements &&
			       results->element[command]->type == type
		       ? results->element[command]
		       : NULL;
}

static int rewrite_page(struct job *job)
{
	if (job->restarts++ < MOST_RESTARTS)
		return write_page(job);
	return fail(ENOSPC,
		    "it evicts a page of %" PRIu64 " bytes before it is complete; raise maxmemory",
		    job->op->bytes);
}

static int draft_renamed(struct job *job)
{
	int ret = check_accepted(job);

	return ret || result_of(job, 0, REDIS_REPLY_STATUS) ? ret : rewrite_page(job);
}

static int piece_written(struct job *job)
{
	const redisReply *fields = result_of(job, 2, REDIS_REPLY_INTEGER);
	char draft[DRAFT_NAME_MAX];
	struct exchange *exchange;
	int ret = check_accepted(job);

	if (ret)
		return ret;
	/* The pieces so far, and the head. */
	if (!fields || fields->integer != ++job->piece.index + 1)
		return rewrite_page(job);
	if (job->piece.index < piece_count(job->op->bytes))
		return write_piece(job);
	name_draft(job, draft);
	exchange = new_exchange(job, draft_renamed);
	exchange_add(exchange, "MULTI");
	exchange_add(exchange, "RENAME %s %s", draft, job->name);
	exchange_add(exchange, "PERSIST %s", job->name);
	exchange_add(exchange, "EXEC");
	return JOB_SEND;
}

/* In a transaction, since any piece may be the one that makes the draft. */
static int write_piece(struct job *job)
{
	struct exchange *exchange = new_exchange(job, piece_written);
	char draft[DRAFT_NAME_MAX];

	name_draft(job, draft);
	piece_seal(&job->piece, job->name, piece_body(job));
	exchange_add(exchange, "MULTI");
	if (job->piece.index)
		exchange_add(exchange, "HSET %s %u %s", draft, job->piece.index, "");
	else
		exchange_add(exchange, "HSET %s head %b 0 %s", draft, &job->piece,
			     sizeof(job->piece), "");
	exchange_send_piece(exchange, &job->piece, piece_body(job));
	add_expiry(exchange, job);
	exchange_add(exchange, "HLEN %s", draft);
	exchange_add(exchange, "EXEC");
	return JOB_SEND;
}

static int write_page(struct job *job)
{
	job->piece.index = 0;
	job->piece.stamp = job->setting->next_stamp++;
	if (is_in_pieces(job))
		return write_piece(job);
	piece_seal(&job->piece, job->name, job->op->data);
	exchange_add(new_exchange(job, check_accepted), "SET %s %s", job->name, "");
	exchange_send_piece(&job->exchange, &job->piece, job->op->data);
	return JOB_SEND;
}

static int begin(struct job *job)
{
	switch (job->op->action) {
	case STORE_FIND:
		return find_page(job);
	case STORE_READ:
		return read_page(job);
	case STORE_WRITE:
		return write_page(job);
	case STORE_REMOVE:
		return remove_page(job, check_accepted);
	default:
		return 0; /* how durable a server is, its own settings decide */
	}
}

struct job *job_new(struct job_setting *setting, struct store_op *op)
{
	struct job *job = calloc(1, sizeof(*job) + strlen(setting->prefix) + NAME_SUFFIX_MAX);

	if (!job)
		return NULL;
	job->op = op;
	job->piece.page_bytes = op->bytes;
	job->conclude = begin;
	job->setting = setting;
	name_page(setting->prefix, op->key, job->name);
	return job;
}

static int send_as_it_is(struct job *job)
{
	job->conclude = check_accepted;
	return JOB_SEND;
}

struct job *job_renewal(struct job *job)
{
	bool was_old = job->draft_is_old;
	struct job *renewal;

	job->draft_is_old = is_write(job) && job->piece.index;
	renewal = was_old ? calloc(1, sizeof(*renewal)) : NULL;
	if (!renewal)
		return NULL;
	renewal->setting = job->setting;
	renewal->conclude = send_as_it_is;
	renewal->exchange.slot = job->exchange.slot;
	renewal->exchange.urgent = true;
	add_expiry(&renewal->exchange, job);
	return renewal;
}

int job_continue(struct job *job)
{
	int ret = job->conclude(job);

	return ret == JOB_SEND && job->exchange.out_of_memory ? fail_no_memory() : ret;
}
