// SPDX-License-Identifier: MIT
/* Emptying a namespace, on a server and on a cluster; and what a lookup does there. */
#include <stdio.h>

#include "tests/store/redis_relay.h"

static struct server servers[3];
static struct server *const server = servers;
static struct relay relay;

static int teardown(void **state)
{
	int ret = rig_teardown(state);

	relay_stop(&relay);
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
		server_kill(&servers[i]);
		servers[i] = (struct server){ 0 };
	}
	return ret;
}

static long keys_on(struct server *node)
{
	return ask(node, "DBSIZE")->integer;
}

static long scans_on(struct server *node)
{
	return info_number(node, "commandstats", "cmdstat_scan:calls=");
}

static void put_thousands(struct rig *rig, uint64_t thousands)
{
	for (uint64_t i = 0; i < thousands; i++) {
		struct batch batch = { .first = 1000 * i, .count = 1000, .bytes = 10 };

		batch_put(rig, &batch);
		assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
	}
}

static void every_page_goes_whoever_put_it(void **state)
{
	struct rig *rig = *state;

	server_start(server, false);
	open_server(rig, server->url);
	put_thousands(rig, 4);
	open_server(rig, server->url);
	put_range(rig, 5000, 5001, LARGE, DISCARDABLE);
	assert_ok(vramp_reset(rig->cache, 0));
	assert_int_equal(keys_on(server), 0);
	assert_in_range(scans_on(server), 3, 10);
	assert_range(rig, 5000, 5001, LARGE, -ENOENT);

	assert_ok(vramp_reset(rig->cache, 0));
	put_range(rig, 0, 1, 20, DISCARDABLE);
	assert_int_equal(keys_on(server), 1);
}

static void other_keys_stay(void **state)
{
	static const char *const spaces[] = { "*",  "a",     "a?",  "[a]",  "a*",  "\\a",
					      "ab", "a:{*}", "a:{", "a%2A", "a:b", "A" };
	static const char *const strangers[] = {
		"a",
		"vramp:1:a:{stranger}",
		"vramp:2:a:{00000000000000000000000000000001}",
		"vramp:1:a:{0000000000000000000000000000000G}",
		"vramp:1:a:{00000000000000000000000000000001}:0000000000000001",
	};
	struct rig *rig = *state;

	server_start(server, false);
	for (size_t i = 0; i < ARRAY_SIZE(strangers); i++)
		ask(server, "SET %s 1", strangers[i]);
	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		open_server(rig, server->url, .store_namespace = spaces[i]);
		put_range(rig, 0, 3, 10, DISCARDABLE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		open_server(rig, server->url, .store_namespace = spaces[i]);
		assert_range(rig, 0, 3, 10, 0);
		assert_ok(vramp_reset(rig->cache, 0));
		assert_int_equal(keys_on(server),
				 3 * (ARRAY_SIZE(spaces) - i - 1) + ARRAY_SIZE(strangers));
	}
}

static void a_refusal_is_reported(void **state)
{
	struct rig *rig = *state;
	char url[64];

	server_start(server, false);
	open_server(rig, server->url);
	put_range(rig, 0, 3, 10, DISCARDABLE);
	ask(server, "ACL SETUSER vramp on >s3cret ~vramp:* +unlink");
	snprintf(url, sizeof(url), "redis://vramp:s3cret@127.0.0.1:%d", server->port);
	open_server(rig, url);
	assert_fails(vramp_reset(rig->cache, 0), EACCES, "scan");
	ask(server, "ACL SETUSER vramp +scan");
	ask(server, "REPLICAOF 127.0.0.1 %d", server->port);
	assert_fails(vramp_reset(rig->cache, 0), EROFS, "READONLY");
	ask(server, "REPLICAOF NO ONE");
	assert_ok(vramp_reset(rig->cache, 0));
	assert_int_equal(keys_on(server), 0);
}

static void a_stopped_server_holds_up_neither_a_reset_nor_closing(void **state)
{
	struct rig *rig = *state;

	server_start(server, false);
	open_store(rig, .store = server->url, .store_timeout_ms = 600000, .timeout_ms = 1000);
	process_stop(server->pid);
	assert_int_equal(vramp_reset(rig->cache, BRIEF_MS), -ETIMEDOUT);
	open_store(rig, .store = server->url, .store_timeout_ms = BRIEF_MS);
	assert_fails(vramp_reset(rig->cache, 0), EHOSTDOWN, "no answer");
}

/* The first server's cursor would skip some of the second's keys. */
static void a_failover_in_mid_scan_starts_it_again(void **state)
{
	struct rig *rig = *state;

	for (size_t i = 0; i < 2; i++) {
		server_start(&servers[i], false);
		open_server(rig, servers[i].url);
		put_thousands(rig, 4);
	}
	relay_start(&relay, servers[0].port);
	open_server(rig, relay.url);
	relay.target = servers[1].port;
	ask(server, "REPLICAOF 127.0.0.1 %d", server->port);
	assert_ok(vramp_reset(rig->cache, 0));
	assert_true(scans_on(&servers[0]));
	assert_int_equal(keys_on(&servers[1]), 0);
}

/* The reset has timed out, but goes on at the server. */
static void a_later_put_is_not_swept_away(void **state)
{
	struct batch put = { .first = 5000, .count = 100, .bytes = 10 };
	struct rig *rig = *state;

	server_start(server, false);
	open_server(rig, server->url);
	put_thousands(rig, 2);
	process_stop(server->pid);
	assert_int_equal(vramp_reset(rig->cache, BRIEF_MS), -ETIMEDOUT);
	batch_put(rig, &put);
	kill(server->pid, SIGCONT);
	assert_int_equal(batch_finish(rig, &put, 0), put.count);
	assert_int_equal(keys_on(server), put.count);
}

static void every_primary_is_emptied_though_one_is_away(void **state)
{
	struct rig *rig = *state;

	cluster_start(servers, ARRAY_SIZE(servers));
	open_server(rig, server->url, .store_namespace = "other");
	put_range(rig, 0, 30, 10, DISCARDABLE);
	open_server(rig, server->url);
	put_thousands(rig, 4);
	assert_ok(vramp_reset(rig->cache, 0));
	assert_int_equal(keys_on(&servers[0]) + keys_on(&servers[1]) + keys_on(&servers[2]), 30);

	put_thousands(rig, 1);
	server_kill(&servers[1]);
	assert_fails(vramp_reset(rig->cache, 0), EHOSTDOWN, "the server 127.0.0.1:");
	assert_in_range(keys_on(&servers[0]) + keys_on(&servers[2]), 1, 30);
}

/* Gets with no spans, for the pages up to `count`. */
static void look_up(struct rig *rig, size_t count)
{
	struct vramp_item items[1000] = { 0 };
	int32_t statuses[ARRAY_SIZE(items)];
	uint64_t ticket;

	for (size_t i = 0; i < count; i++)
		items[i].key = key_of(i);
	assert_ok(vramp_get(rig->cache, items, count, sizeof(*items), NULL, &ticket));
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, NULL, statuses));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
	for (size_t i = 0; i < count; i++)
		assert_int_equal(statuses[i], 0);
}

static void a_lookup_counts_as_a_use(void **state)
{
	struct rig *rig = *state;
	long long before[2];

	server_start(server, false);
	ask(server, "CONFIG SET maxmemory-policy allkeys-lfu lfu-log-factor 0 lfu-decay-time 0");
	open_server(rig, server->url);
	put_range(rig, 0, 1, 10, DISCARDABLE);
	put_range(rig, 1, 2, LARGE, DISCARDABLE);
	open_server(rig, server->url);
	for (size_t i = 0; i < ARRAY_SIZE(before); i++)
		before[i] = ask(server, "OBJECT FREQ %s", name_of(i))->integer;
	look_up(rig, ARRAY_SIZE(before));
	for (size_t i = 0; i < ARRAY_SIZE(before); i++)
		assert_true(ask(server, "OBJECT FREQ %s", name_of(i))->integer > before[i]);
}

static void lookups_are_pipelined(void **state)
{
	struct rig *rig = *state;

	server_start(server, false);
	open_server(rig, server->url);
	put_thousands(rig, 1);
	open_server(rig, server->url);
	ask(server, "CONFIG RESETSTAT");
	look_up(rig, 1000);
	assert_in_range(info_number(server, "stats", "total_reads_processed:"), 1, 500);
}

#define reset_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		reset_test(every_page_goes_whoever_put_it),
		reset_test(other_keys_stay),
		reset_test(a_refusal_is_reported),
		reset_test(a_stopped_server_holds_up_neither_a_reset_nor_closing),
		reset_test(a_failover_in_mid_scan_starts_it_again),
		reset_test(a_later_put_is_not_swept_away),
		reset_test(every_primary_is_emptied_though_one_is_away),
		reset_test(a_lookup_counts_as_a_use),
		reset_test(lookups_are_pipelined),
	};

	return have_redis_server() ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
