// SPDX-License-Identifier: MIT
#include "store/redis/cluster.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* Nodes that disagree send a command in a circle, so past this many each one costs a pause. */
#define PROMPT_REDIRECTIONS 4
#define MOVING_PAUSE (20 * MILLISECOND)
#define SURVEY_PAUSE (250 * MILLISECOND)
#define LONGEST_SLEEP (60 * SECOND)

/* NULL if there is no room for another. */
static struct node *node_at(struct cluster *cluster, const struct endpoint *endpoint)
{
	struct node *spare = NULL;

	for (size_t i = 0; i < cluster->node_count; i++) {
		struct node *node = cluster->nodes[i];

		if (node->peer.endpoint.port == endpoint->port &&
		    !strcmp(node->peer.endpoint.host, endpoint->host))
			return node;
		if (i && node_is_unused(node))
			spare = node;
	}
	if (!spare && cluster->node_count < MOST_NODES) {
		spare = malloc(sizeof(*spare));
		if (spare)
			cluster->nodes[cluster->node_count++] = spare;
	}
	if (spare)
		node_init(spare, &cluster->setting, endpoint);
	return spare;
}

/* A node that names no host means its own. */
static struct node *node_named(struct cluster *cluster, const struct node *by, const char *host,
			       size_t length, long long port)
{
	struct endpoint endpoint;

	if (!length) {
		host = by->peer.endpoint.host;
		length = strlen(host);
	}
	return endpoint_set(&endpoint, host, length, port) ? node_at(cluster, &endpoint) : NULL;
}

static void assign(struct cluster *cluster, size_t first, size_t last, struct node *node)
{
	for (size_t slot = first; slot <= last; slot++) {
		if (cluster->owners[slot])
			cluster->owners[slot]->slots--;
		cluster->owners[slot] = node;
		node->slots++;
	}
}

int cluster_init(struct cluster *cluster)
{
	struct connection_setting *connections = &cluster->setting.connections;
	struct node *first = node_at(cluster, &connections->url.endpoint);

	TAILQ_INIT(&cluster->setting.ended);
	TAILQ_INIT(&cluster->paused);
	if (!first)
		return fail_no_memory();
	assign(cluster, 0, SLOT_COUNT - 1, first);
	cluster->map_is_stale = true;
	return connections->url.tls.wanted ? tls_open(&connections->url, &connections->tls) : 0;
}

static void expire_paused(struct cluster *cluster, struct exchange *exchange)
{
	TAILQ_REMOVE(&cluster->paused, exchange, link);
	exchange->status = -ETIMEDOUT;
	TAILQ_INSERT_TAIL(&cluster->setting.ended, exchange, link);
}

void cluster_abort(struct cluster *cluster)
{
	for (size_t i = 0; i < cluster->node_count; i++)
		node_close(cluster->nodes[i], fail(ETIMEDOUT, "no answer before the cache closed"));
	while (!TAILQ_EMPTY(&cluster->paused))
		expire_paused(cluster, TAILQ_FIRST(&cluster->paused));
}

void cluster_destroy(struct cluster *cluster)
{
	struct exchange_list none = TAILQ_HEAD_INITIALIZER(none);

	for (size_t i = 0; i < cluster->node_count; i++) {
		for (size_t j = 0; j < CONNECTIONS; j++)
			connection_close(&cluster->nodes[i]->connections[j], &none);
		free(cluster->nodes[i]);
	}
	exchange_clear(&cluster->survey);
	tls_close(cluster->setting.connections.tls);
	explicit_bzero(&cluster->setting.connections, sizeof(cluster->setting.connections));
}

void cluster_send(struct cluster *cluster, struct exchange *exchange)
{
	exchange->asking = false;
	node_send(cluster->owners[exchange->slot], exchange);
}

uint16_t cluster_live_slot(const struct cluster *cluster)
{
	uint16_t slot = SLOT_COUNT - 1;

	while (slot && cluster->owners[slot]->down)
		slot--;
	return slot;
}

static void pause_exchange(struct cluster *cluster, struct exchange *exchange)
{
	if (TAILQ_EMPTY(&cluster->paused))
		cluster->resume_at = clock_now() + MOVING_PAUSE;
	if (!exchange->give_up_at)
		exchange->give_up_at = clock_now() + cluster->setting.connections.timeout;
	exchange->paused = true;
	TAILQ_INSERT_TAIL(&cluster->paused, exchange, link);
}

static void resume_exchanges(struct cluster *cluster)
{
	struct exchange *exchange;

	while (clock_now() >= cluster->resume_at && (exchange = TAILQ_FIRST(&cluster->paused))) {
		if (clock_now() >= exchange->give_up_at) {
			expire_paused(cluster, exchange);
			continue;
		}
		TAILQ_REMOVE(&cluster->paused, exchange, link);
		exchange->paused = false;
		exchange->redirections = 0;
		cluster_send(cluster, exchange);
	}
}

/* "MOVED SLOT HOST:PORT" is for good, and "ASK ..." for one command. False if it is neither. */
static bool redirect(struct cluster *cluster, struct exchange *exchange)
{
	bool moved = exchange_refused(exchange, "MOVED ");
	const char *host, *colon;
	struct node *node;

	if (!moved && !exchange_refused(exchange, "ASK "))
		return false;
	host = strrchr(exchange->reply->str, ' ') + 1;
	colon = strrchr(host, ':');
	node = colon ? node_named(cluster, exchange->node, host, colon - host,
				  strtoll(colon + 1, NULL, 10))
		     : NULL;
	if (!node)
		return false;
	if (moved) {
		assign(cluster, exchange->slot, exchange->slot, node);
		cluster->map_is_stale = true;
	}
	exchange->asking = !moved;
	if (exchange->redirections++ < PROMPT_REDIRECTIONS)
		node_send(node, exchange);
	else
		pause_exchange(cluster, exchange);
	return true;
}

static bool is_array(const redisReply *reply, size_t least)
{
	return reply && reply->type == REDIS_REPLY_ARRAY && reply->elements >= least;
}

/* [first, last, [host, port, ...], replicas...] */
static void learn_range(struct cluster *cluster, const struct node *by, const redisReply *range)
{
	const redisReply *host;
	long long first, last;
	struct node *node;

	if (!is_array(range, 3) || !is_array(range->element[2], 2))
		return;
	first = range->element[0]->integer;
	last = range->element[1]->integer;
	host = range->element[2]->element[0];
	node = node_named(cluster, by, host->str, host->type == REDIS_REPLY_STRING ? host->len : 0,
			  range->element[2]->element[1]->integer);
	if (node && first >= 0 && first <= last && last < SLOT_COUNT)
		assign(cluster, first, last, node);
}

/* A lone server answers with an error, and keeps every slot. */
void cluster_learn(struct cluster *cluster, const struct exchange *survey)
{
	const redisReply *map = survey->status ? NULL : survey->reply;

	for (size_t i = 0; is_array(map, i + 1); i++)
		learn_range(cluster, survey->node, map->element[i]);
}

static void finish_survey(struct cluster *cluster)
{
	cluster_learn(cluster, &cluster->survey);
	cluster->survey_status = cluster->survey.status;
	cluster->map_is_stale |= cluster->survey.status != 0;
	cluster->surveying = false;
	cluster->surveyed = true;
	cluster->survey_at = clock_now() + SURVEY_PAUSE;
	exchange_clear(&cluster->survey);
}

/* While a node is down the others are asked in turn, since a replica may take its place. */
static struct node *node_to_ask(struct cluster *cluster)
{
	bool wanted = cluster->map_is_stale;
	struct node *choice = NULL;

	for (size_t i = 0; i < cluster->node_count; i++) {
		size_t index = (cluster->next_to_ask + i) % cluster->node_count;
		struct node *node = cluster->nodes[index];

		wanted |= node->down && node->slots;
		if (!choice && !node->down && (node->slots || !index))
			choice = node;
	}
	return wanted ? choice : NULL;
}

/* Gives the time at which to be called again. */
static uint64_t tend_survey(struct cluster *cluster)
{
	struct node *node = cluster->surveying ? NULL : node_to_ask(cluster);

	if (!node)
		return UINT64_MAX;
	if (clock_now() < cluster->survey_at)
		return cluster->survey_at;
	exchange_add(&cluster->survey, "CLUSTER SLOTS");
	if (cluster->survey.out_of_memory) {
		finish_survey(cluster);
		return cluster->survey_at;
	}
	cluster->next_to_ask++;
	cluster->surveying = true;
	cluster->map_is_stale = false;
	node_send(node, &cluster->survey);
	return UINT64_MAX;
}

void cluster_poll(struct cluster *cluster, int fd, uint64_t deadline)
{
	struct pollfd *event = cluster->events;
	uint64_t now = clock_now();

	deadline = min_u64(deadline, tend_survey(cluster));
	if (!TAILQ_EMPTY(&cluster->paused))
		deadline = min_u64(deadline, cluster->resume_at);
	if (!TAILQ_EMPTY(&cluster->setting.ended))
		deadline = 0;
	for (size_t i = 0; i < cluster->node_count; i++) {
		deadline = min_u64(deadline, node_alarm(cluster->nodes[i]));
		for (size_t j = 0; j < CONNECTIONS; j++)
			*event++ = connection_interest(&cluster->nodes[i]->connections[j]);
	}
	*event++ = (struct pollfd){ .fd = fd, .events = POLLIN };
	poll(cluster->events, event - cluster->events,
	     deadline > now ? (int)(min_u64(deadline - now, LONGEST_SLEEP) / MILLISECOND) + 1 : 0);
	for (size_t i = 0; i < cluster->node_count; i++)
		node_advance(cluster->nodes[i], &cluster->events[i * CONNECTIONS], now);
	resume_exchanges(cluster);
}

static void explain_failure(const struct exchange *exchange)
{
	if (!exchange->paused) {
		error_restore(&exchange->node->failure);
		return;
	}
	error_set("slot %u was still on the move when the time was up", exchange->slot);
	node_blame(exchange->node, 0);
}

struct exchange *cluster_take(struct cluster *cluster)
{
	struct exchange *exchange;

	while ((exchange = TAILQ_FIRST(&cluster->setting.ended))) {
		TAILQ_REMOVE(&cluster->setting.ended, exchange, link);
		if (exchange == &cluster->survey) {
			finish_survey(cluster);
		} else if (exchange->status) {
			explain_failure(exchange);
			break;
		} else if (exchange_refused(exchange, "TRYAGAIN")) {
			pause_exchange(cluster, exchange);
		} else if (!redirect(cluster, exchange)) {
			break;
		}
	}
	return exchange;
}
