// SPDX-License-Identifier: MIT
/* Servers that change their role or refuse writes, and a name that leads to several. */
#include <netdb.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/store/redis_rig.h"

#define HOST "kv.test"
#define URL "redis://" HOST
#define MOST_ADDRESSES 4

static struct server old, new;

/* HOST's addresses are ports on loopback, up to the first 0. */
static atomic_int ports[MOST_ADDRESSES];
static atomic_int lookups;

struct answer {
	struct addrinfo entries[MOST_ADDRESSES];
	struct sockaddr_in addresses[MOST_ADDRESSES];
};

__typeof__(getaddrinfo) __wrap_getaddrinfo;
__typeof__(freeaddrinfo) __wrap_freeaddrinfo;

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
		       struct addrinfo **found)
{
	struct answer *answer = strcmp(host, HOST) ? NULL : calloc(1, sizeof(*answer));
	int port;

	(void)service;
	(void)hints;
	if (!answer)
		return EAI_NONAME;
	for (size_t i = 0; i < MOST_ADDRESSES && (port = ports[i]); i++) {
		answer->addresses[i] = loopback(port);
		answer->entries[i].ai_addr = (struct sockaddr *)&answer->addresses[i];
		answer->entries[i].ai_addrlen = sizeof(answer->addresses[i]);
		if (i)
			answer->entries[i - 1].ai_next = &answer->entries[i];
	}
	*found = answer->entries;
	lookups++;
	return 0;
}

void __wrap_freeaddrinfo(struct addrinfo *found)
{
	free(found);
}

static void set_ports(const int list[MOST_ADDRESSES])
{
	for (size_t i = 0; i < MOST_ADDRESSES; i++)
		ports[i] = list[i];
}

#define resolve_to(...) set_ports((const int[MOST_ADDRESSES]){ __VA_ARGS__ })

static int setup(void **state)
{
	old = new = (struct server){ 0 };
	server_start(&old, false);
	server_start(&new, false);
	resolve_to(old.port);
	return rig_setup(state);
}

static int teardown(void **state)
{
	int ret = rig_teardown(state);

	server_kill(&old);
	server_kill(&new);
	return ret;
}

/* It follows itself, so it never hears from a primary, and keeps its pages. */
static void demote(struct server *server)
{
	ask(server, "REPLICAOF 127.0.0.1 %d", server->port);
}

static long pages_on(struct server *server)
{
	return ask(server, "DBSIZE")->integer;
}

static void await_two_more_lookups(void)
{
	int before = lookups;

	await_server(lookups >= before + 2);
}

static void a_failover_fails_no_put(void **state)
{
	struct batch small = { .first = 10, .count = 100, .bytes = 64 * KIB };
	struct batch large = { .first = 200, .count = 1, .bytes = LARGE };
	struct rig *rig = *state;

	open_server(rig, URL);
	put_range(rig, 0, 1, 10, DISCARDABLE);
	resolve_to(new.port);
	demote(&old);
	batch_put(rig, &small);
	batch_put(rig, &large);
	assert_int_equal(batch_finish(rig, &small, 0), small.count);
	assert_int_equal(batch_finish(rig, &large, 0), large.count);
	assert_int_equal(pages_on(&new), small.count + large.count);

	/* Gets have moved too. */
	assert_ok(vramp_clear(rig->cache));
	assert_range(rig, 10, 110, small.bytes, 0);
	assert_int_equal(rig_stats(rig).store_errors, 0);
}

static void a_removal_follows_a_failover(void **state)
{
	struct rig *rig = *state;

	open_server(rig, URL);
	put_range(rig, 0, 1, 10, DISCARDABLE);
	ask(&new, "SET %s replicated", name_of(0));
	resolve_to(new.port);
	demote(&old);
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(pages_on(&new), 0);
}

static void the_name_may_move_after_the_role(void **state)
{
	static const char *const hindrances[] = { "replica-serve-stale-data yes",
						  "replica-serve-stale-data no",
						  "min-replicas-to-write 1" };
	struct rig *rig = *state;

	for (uint64_t i = 0; i < ARRAY_SIZE(hindrances); i++) {
		struct batch put = { .first = i, .count = 1, .bytes = 100 };
		char command[64];

		ask(&old, "REPLICAOF NO ONE");
		resolve_to(old.port);
		open_server(rig, URL);
		put_range(rig, 10 + i, 11 + i, 10, DISCARDABLE);
		snprintf(command, sizeof(command), "CONFIG SET %s", hindrances[i]);
		ask(&old, command);
		if (strstr(command, "stale"))
			demote(&old);
		batch_put(rig, &put);
		await_two_more_lookups();
		resolve_to(new.port);
		assert_int_equal(batch_finish(rig, &put, 0), 1);
		assert_int_equal(pages_on(&new), i + 1);
	}
}

static void a_get_waits_for_a_server_that_is_loading(void **state)
{
	struct batch pages = { .count = 200, .bytes = 2 * KIB };
	struct rig *rig = *state;
	void *reply;

	server_kill(&old);
	old.settings = "enable-debug-command yes\nkey-load-delay 3000\n"
		       "loading-process-events-interval-bytes 1024\n";
	server_start(&old, false);
	open_server(rig, URL);
	batch_put(rig, &pages);
	assert_int_equal(batch_finish(rig, &pages, 0), pages.count);
	redisAppendCommand(old.admin, "DEBUG RELOAD");
	assert_int_equal(redisBufferWrite(old.admin, NULL), REDIS_OK);
	for (int before = lookups; lookups == before;) {
		assert_ok(vramp_clear(rig->cache));
		assert_range(rig, 0, 1, pages.bytes, 0);
	}
	assert_int_equal(redisGetReply(old.admin, &reply), REDIS_OK);
	freeReplyObject(reply);
	assert_true(info_number(&old, "errorstats", "errorstat_LOADING:count="));
}

static void a_replica_refuses_puts_and_serves_gets_until_it_is_promoted(void **state)
{
	struct rig *rig = *state;
	int before;

	open_server(rig, URL);
	put_range(rig, 0, 1, LARGE, DISCARDABLE);
	demote(&old);
	open_server(rig, URL);
	assert_fails(put_sample(rig->cache, SAMPLE(1, LARGE, 0), DISCARDABLE), EROFS, "READONLY");
	before = lookups;
	for (uint64_t number = 10; number < 110; number++)
		assert_int_equal(put_sample(rig->cache, SAMPLE(number, 10, 0), DISCARDABLE),
				 -EROFS);
	assert_in_range(lookups - before, 0, 50);
	assert_range(rig, 0, 1, LARGE, 0);
	ask(&old, "REPLICAOF NO ONE");
	put_range(rig, 2, 3, 10, DISCARDABLE);
}

static void a_name_that_moves_late_is_still_followed(void **state)
{
	struct rig *rig = *state;
	uint64_t number = 1;

	demote(&old);
	open_server(rig, URL);
	assert_int_equal(put_sample(rig->cache, SAMPLE(0, 10, 0), DISCARDABLE), -EROFS);
	resolve_to(new.port);
	await_server(!put_sample(rig->cache, SAMPLE(number++, 10, 0), DISCARDABLE));
	assert_true(pages_on(&new));
}

static void a_name_that_moves_off_a_dead_server_is_followed(void **state)
{
	struct rig *rig = *state;

	open_server(rig, URL);
	put_range(rig, 0, 1, 10, DISCARDABLE);
	resolve_to(new.port);
	server_kill(&old);
	put_range(rig, 1, 2, 10, DISCARDABLE);
	assert_int_equal(pages_on(&new), 1);
}

static void the_primary_is_found_among_a_names_addresses(void **state)
{
	struct rig *rig = *state;

	demote(&old);
	resolve_to(old.port, new.port);
	open_server(rig, URL);
	put_range(rig, 0, 3, 10, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	assert_range(rig, 0, 3, 10, 0);
}

/* One refuses, one drops requests as a dead machine does, and one accepts and says nothing. */
static void bad_addresses_are_passed_over(void **state)
{
	int refusing, dead, fds[3] = { bind_loopback(&refusing), bind_loopback(&dead) };
	struct rig *rig = *state;

	assert_return_code(listen(fds[1], 0), errno);
	fds[2] = connect_loopback(dead);
	process_stop(old.pid);
	resolve_to(refusing, dead, old.port, new.port);
	open_store(rig, .store = URL, .store_timeout_ms = 3000);
	put_range(rig, 0, 1, 10, DISCARDABLE);
	assert_int_equal(pages_on(&new), 1);

	resolve_to(dead, refusing, old.port);
	open_store(rig, .store = URL, .store_timeout_ms = 200);
	assert_fails(get_sample(rig->cache, SAMPLE(0, 10, 0)), EHOSTDOWN, "no answer");
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		close(fds[i]);
}

static void an_address_that_will_not_serve_is_passed_over(void **state)
{
	struct rig *rig = *state;

	resolve_to(old.port, new.port);
	ask(&old, "CONFIG SET maxclients 1");
	open_server(rig, URL);
	put_range(rig, 0, 1, 10, DISCARDABLE);

	ask(&old, "CONFIG SET maxclients 100 replica-serve-stale-data no");
	demote(&old);
	open_server(rig, URL);
	assert_range(rig, 0, 1, 10, 0);
}

static void assert_only_puts_fail(struct rig *rig, int code, const char *words)
{
	open_server(rig, URL);
	assert_fails(put_sample(rig->cache, SAMPLE(2, 10, 0), DISCARDABLE), code, words);
	assert_fails(put_sample(rig->cache, SAMPLE(3, LARGE, 0), DISCARDABLE), code, words);
	assert_range(rig, 0, 1, 10, 0);
	assert_range(rig, 1, 2, LARGE, 0);
}

static void a_server_that_is_full_or_cannot_save_serves_gets(void **state)
{
	struct rig *rig = *state;
	char path[64];

	open_server(rig, URL);
	put_range(rig, 0, 1, 10, DISCARDABLE);
	put_range(rig, 1, 2, LARGE, DISCARDABLE);
	ask(&old, "CONFIG SET maxmemory 1");
	assert_only_puts_fail(rig, ENOSPC, "maxmemory");

	snprintf(path, sizeof(path), "%s/dump.rdb", old.folder);
	assert_return_code(mkdir(path, 0700), errno);
	ask(&old, "CONFIG SET maxmemory 0 save %s", "3600 1");
	ask(&old, "BGSAVE");
	await_server(strstr(ask(&old, "INFO persistence")->str, "rdb_last_bgsave_status:err"));
	assert_only_puts_fail(rig, EIO, "MISCONF");
	assert_return_code(rmdir(path), errno);
}

static void a_forked_child_keeps_no_connection_open(void **state)
{
	struct rig *rig = *state;
	int ends[2];
	pid_t child;

	open_server(rig, URL);
	put_range(rig, 0, 1, 10, DISCARDABLE);
	assert_return_code(pipe(ends), errno);
	child = fork();
	if (!child) {
		close(ends[1]);
		_exit(read(ends[0], ends, 1) != 0);
	}
	close_store(rig);
	await_server(info_number(&old, "clients", "connected_clients:") == 1);
	close(ends[0]);
	close(ends[1]);
	assert_int_equal(waitpid(child, NULL, 0), child);
}

#define server_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(a_failover_fails_no_put),
		server_test(a_removal_follows_a_failover),
		server_test(the_name_may_move_after_the_role),
		server_test(a_get_waits_for_a_server_that_is_loading),
		server_test(a_replica_refuses_puts_and_serves_gets_until_it_is_promoted),
		server_test(a_name_that_moves_late_is_still_followed),
		server_test(a_name_that_moves_off_a_dead_server_is_followed),
		server_test(the_primary_is_found_among_a_names_addresses),
		server_test(bad_addresses_are_passed_over),
		server_test(an_address_that_will_not_serve_is_passed_over),
		server_test(a_server_that_is_full_or_cannot_save_serves_gets),
		server_test(a_forked_child_keeps_no_connection_open),
	};

	return have_redis_server() ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
