// SPDX-License-Identifier: MIT
/* Three nodes and a replica. The cluster is slow to form, so the tests share it, in order. */
#include <stdio.h>

#include "tests/store/redis_rig.h"

#define PRIMARIES 3
#define SLOTS 16384
#define SHARE (SLOTS / PRIMARIES + 1)

static struct server nodes[PRIMARIES + 1];
static struct server *const replica = &nodes[PRIMARIES]; /* of the first */
static char ids[PRIMARIES][48];

static bool says(struct server *node, const char *command, const char *words)
{
	return strstr(ask(node, command)->str, words);
}

static int form_cluster(void **state)
{
	(void)state;
	for (int i = 0; i <= PRIMARIES; i++) {
		server_start(&nodes[i], true);
		ask(&nodes[i], "CLUSTER SET-CONFIG-EPOCH %d", i + 1);
	}
	for (int i = 0; i < PRIMARIES; i++) {
		snprintf(ids[i], sizeof(ids[i]), "%s", ask(&nodes[i], "CLUSTER MYID")->str);
		ask(&nodes[i], "CLUSTER ADDSLOTSRANGE %d %d", i * SHARE,
		    (int)min_u64((i + 1) * (uint64_t)SHARE, SLOTS) - 1);
		for (int j = i + 1; j <= PRIMARIES; j++)
			ask(&nodes[i], "CLUSTER MEET 127.0.0.1 %d %d", nodes[j].port,
			    nodes[j].bus_port);
	}
	await_server(says(replica, "CLUSTER NODES", ids[0]));
	ask(replica, "CLUSTER REPLICATE %s", ids[0]);
	for (int i = 0; i <= PRIMARIES; i++) {
		await_server(says(&nodes[i], "CLUSTER INFO", "cluster_state:ok") &&
			     says(&nodes[i], "CLUSTER INFO", "cluster_slots_ok:16384") &&
			     !says(&nodes[i], "CLUSTER NODES", "handshake"));
	}
	return 0;
}

static int end_cluster(void **state)
{
	(void)state;
	for (int i = 0; i <= PRIMARIES; i++)
		server_kill(&nodes[i]);
	return 0;
}

static int slot_of(uint64_t number)
{
	return (int)ask(&nodes[1], "CLUSTER KEYSLOT %s", name_of(number))->integer;
}

/* The first page from `number` on that began with this node. */
static uint64_t page_on(int node, uint64_t number)
{
	while (slot_of(number) / SHARE != node)
		number++;
	return number;
}

static long refusals(const char *words)
{
	long count = 0;

	for (int i = 0; i < PRIMARIES; i++)
		count += info_number(&nodes[i], "errorstats", words);
	return count;
}

static void pages_go_straight_to_their_nodes(void **state)
{
	struct batch batch = { .count = 300, .bytes = 1000 };
	struct rig *rig = *state;
	char url[64];

	open_server(rig, nodes[0].url);
	batch_put(rig, &batch);
	assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
	put_range(rig, 300, 301, LARGE, DISCARDABLE);
	open_server(rig, replica->url);
	batch_get(rig, &batch);
	assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
	assert_range(rig, 300, 301, LARGE, 0);
	for (int i = 0; i < PRIMARIES; i++)
		assert_in_range(ask(&nodes[i], "DBSIZE")->integer, 50, 150);
	assert_int_equal(refusals("errorstat_MOVED:count="), 0);

	snprintf(url, sizeof(url), "%s/1", nodes[0].url);
	assert_fails(try_store(rig, OPTIONS(cache, .store = url, .store_timeout_ms = 60000)),
		     EINVAL, "cannot use database 1");
}

static void begin_move(int slot)
{
	ask(&nodes[2], "CLUSTER SETSLOT %d IMPORTING %s", slot, ids[1]);
	ask(&nodes[1], "CLUSTER SETSLOT %d MIGRATING %s", slot, ids[2]);
}

static void finish_move(int slot)
{
	for (int i = PRIMARIES - 1; i >= 0; i--)
		ask(&nodes[i], "CLUSTER SETSLOT %d NODE %s", slot, ids[2]);
}

static void a_page_is_followed_while_its_slot_moves(void **state)
{
	uint64_t number = page_on(1, 1000);
	struct rig *rig = *state;

	open_server(rig, nodes[0].url);
	put_range(rig, number, number + 1, MIB, DISCARDABLE);
	begin_move(slot_of(number));
	ask(&nodes[1], "MIGRATE 127.0.0.1 %d %s 0 60000", nodes[2].port, name_of(number));
	assert_ok(vramp_clear(rig->cache));
	assert_range(rig, number, number + 1, MIB, 0);
	assert_int_equal(refusals("errorstat_ASK:count="), 1);
	assert_int_equal(refusals("errorstat_MOVED:count="), 0);

	finish_move(slot_of(number));
	for (int round = 0; round < 3; round++) {
		assert_ok(vramp_clear(rig->cache));
		assert_range(rig, number, number + 1, MIB, 0);
	}
	assert_int_equal(refusals("errorstat_MOVED:count="), 1);
}

/* A draft cannot be renamed while its slot is in two places. */
static void a_large_put_waits_for_its_slot_to_arrive(void **state)
{
	struct batch batch = { .first = page_on(1, 2000), .count = 1, .bytes = LARGE };
	struct rig *rig = *state;

	open_server(rig, nodes[0].url);
	begin_move(slot_of(batch.first));
	batch_put(rig, &batch);
	await_server(refusals("errorstat_TRYAGAIN:count=") > 1);
	finish_move(slot_of(batch.first));
	assert_int_equal(batch_finish(rig, &batch, 0), 1);
	assert_ok(vramp_clear(rig->cache));
	assert_range(rig, batch.first, batch.first + 1, LARGE, 0);
}

static void nodes_that_disagree_cost_one_time_out(void **state)
{
	uint64_t number = page_on(1, 3000);
	struct rig *rig = *state;

	open_store(rig, .store = nodes[1].url, .store_timeout_ms = 300);
	ask(&nodes[1], "CLUSTER SETSLOT %d MIGRATING %s", slot_of(number), ids[2]);
	await_server(get_sample(rig->cache, SAMPLE(number, 10, 0)) == -ETIMEDOUT);
	ask(&nodes[1], "CLUSTER SETSLOT %d STABLE", slot_of(number));
	await_server(get_sample(rig->cache, SAMPLE(number, 10, 0)) == -ENOENT);
}

static void the_urls_own_node_dies_and_its_replica_takes_over(void **state)
{
	struct batch batch = { .count = 300, .bytes = 1000 };
	struct batch large = { .first = page_on(0, 4000), .count = 1, .bytes = LARGE };
	uint64_t lost = page_on(0, 0), spared = page_on(2, 0);
	long long pages = ask(&nodes[0], "DBSIZE")->integer;
	struct rig *rig = *state;

	await_server(ask(replica, "DBSIZE")->integer == pages);
	open_server(rig, nodes[0].url);
	process_stop(nodes[0].pid);
	batch_put(rig, &large);
	assert_ok(vramp_ticket_wait(rig->cache, large.ticket, VRAMP_TICKET_COPIED, 0));
	assert_range(rig, spared, spared + 1, batch.bytes, 0);
	server_kill(&nodes[0]);
	assert_int_equal(batch_finish(rig, &large, -EHOSTDOWN), 1);

	batch_get(rig, &batch);
	batch_finish(rig, &batch, 0);
	for (uint64_t number = 0; number < batch.count; number++)
		assert_int_equal(batch.statuses[number], slot_of(number) < SHARE ? -EHOSTDOWN : 0);

	ask(replica, "CLUSTER FAILOVER TAKEOVER");
	await_server(!get_sample(rig->cache, SAMPLE(lost, batch.bytes, 0)));
	batch_get(rig, &batch);
	assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(ask(replica, "EXISTS %s", name_of(large.first))->integer, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(pages_go_straight_to_their_nodes),
		rig_test(a_page_is_followed_while_its_slot_moves),
		rig_test(a_large_put_waits_for_its_slot_to_arrive),
		rig_test(nodes_that_disagree_cost_one_time_out),
		rig_test(the_urls_own_node_dies_and_its_replica_takes_over),
	};

	return have_redis_server() ? cmocka_run_group_tests(tests, form_cluster, end_cluster)
				   : SKIPPED;
}
