// SPDX-License-Identifier: MIT
#include "store/redis/sweep.h"

#include <stdlib.h>
#include <string.h>

#define KEYS_PER_STEP 1000
#define MOST_RESTARTS 8

enum slot_progress {
	SLOT_AHEAD,
	SLOT_IN_SCAN,
	SLOT_BEHIND,
};

struct sweep *sweep_new(struct cluster *cluster, const char *prefix)
{
	struct sweep *sweep = calloc(1, sizeof(*sweep));

	if (sweep) {
		sweep->cluster = cluster;
		sweep->prefix = prefix;
	}
	return sweep;
}

void sweep_free(struct sweep *sweep)
{
	if (!sweep)
		return;
	exchange_clear(&sweep->exchange);
	free(sweep->removals);
	free(sweep);
}

static void end_scan(struct sweep *sweep, enum slot_progress progress)
{
	for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
		if (sweep->slots[slot] == SLOT_IN_SCAN)
			sweep->slots[slot] = progress;
	}
	*sweep->cursor = '\0';
}

void sweep_note_failure(struct sweep *sweep, int code)
{
	if (!sweep->failure.code)
		error_save(&sweep->failure, code);
	end_scan(sweep, SLOT_BEHIND);
}

/* It goes by slots, since nodes may come and go meanwhile. False if none is left. */
static bool begin_scan(struct sweep *sweep)
{
	const uint8_t *first = memchr(sweep->slots, SLOT_AHEAD, SLOT_COUNT);
	struct node *const *owners = sweep->cluster->owners;

	if (!first)
		return false;
	sweep->slot = first - sweep->slots;
	for (size_t slot = sweep->slot; slot < SLOT_COUNT; slot++) {
		if (sweep->slots[slot] == SLOT_AHEAD && owners[slot] == owners[sweep->slot])
			sweep->slots[slot] = SLOT_IN_SCAN;
	}
	memcpy(sweep->cursor, "0", sizeof("0"));
	return true;
}

int sweep_continue(struct sweep *sweep)
{
	struct exchange *exchange = &sweep->exchange;

	exchange_clear(exchange);
	if (!sweep->has_map)
		exchange_add(exchange, "CLUSTER SLOTS");
	else if (*sweep->cursor || begin_scan(sweep))
		exchange_add(exchange, "SCAN %s MATCH %s:{*} COUNT %d", sweep->cursor,
			     sweep->prefix, KEYS_PER_STEP);
	else
		return sweep->failure.code ? error_restore(&sweep->failure) : 0;
	if (exchange->out_of_memory)
		return fail_no_memory();
	exchange->slot = sweep->has_map ? sweep->slot : cluster_live_slot(sweep->cluster);
	sweep->asking = true;
	cluster_send(sweep->cluster, exchange);
	return SWEEP_ASKING;
}

/* [cursor, [names...]] */
static bool is_step(const redisReply *reply)
{
	return reply->type == REDIS_REPLY_ARRAY && reply->elements == 2 &&
	       reply->element[0]->type == REDIS_REPLY_STRING && reply->element[0]->len > 0 &&
	       reply->element[0]->len <= CURSOR_MAX && reply->element[1]->type == REDIS_REPLY_ARRAY;
}

static int list_removals(struct sweep *sweep, const redisReply *names, struct store_op **list)
{
	free(sweep->removals);
	sweep->removals = calloc(names->elements + 1, sizeof(*sweep->removals));
	if (!sweep->removals)
		return fail_no_memory();
	for (size_t i = 0; i < names->elements; i++) {
		const redisReply *name = names->element[i];
		struct store_op *op = &sweep->removals[i];

		if (name->type != REDIS_REPLY_STRING ||
		    !name_parse(sweep->prefix, name->str, name->len, &op->key))
			continue;
		op->action = STORE_REMOVE;
		op->next = *list;
		*list = op;
	}
	return 0;
}

static int take_step(struct sweep *sweep, struct store_op **removals)
{
	struct exchange *exchange = &sweep->exchange;
	const redisReply *step = exchange->reply;
	int ret = exchange_check(exchange);

	if (ret || !is_step(step))
		return ret ?: exchange_is_nonsense();
	/* Another connection may lead to another server, to which the cursor means nothing. */
	if (strcmp(sweep->cursor, "0") != 0 && exchange->connection != sweep->connection) {
		if (sweep->restarts++ >= MOST_RESTARTS)
			return fail(EHOSTDOWN, "no connection to it lasted through a scan");
		end_scan(sweep, SLOT_AHEAD);
		return 0;
	}
	sweep->connection = exchange->connection;
	memcpy(sweep->cursor, step->element[0]->str, step->element[0]->len + 1);
	if (!strcmp(sweep->cursor, "0"))
		end_scan(sweep, SLOT_BEHIND);
	return list_removals(sweep, step->element[1], removals);
}

struct store_op *sweep_take_answer(struct sweep *sweep)
{
	struct exchange *exchange = &sweep->exchange;
	struct store_op *removals = NULL;
	int ret = exchange->status;

	sweep->asking = false;
	if (!sweep->has_map) {
		cluster_learn(sweep->cluster, exchange);
		sweep->has_map = true;
	} else if (!ret) {
		ret = take_step(sweep, &removals);
		if (ret)
			node_blame(exchange->node, ret);
	}
	if (ret)
		sweep_note_failure(sweep, ret);
	return removals;
}
