// SPDX-License-Identifier: MIT
/* Servers that are absent, stopped, killed or not servers at all. */
#include <stdio.h>
#include <sys/socket.h>

#include "base/error.h"
#include "tests/store/redis_rig.h"

/* Long enough for a server that works on a busy machine. */
#define SHORT_MS 500

static struct server server;
static atomic_int warnings, recoveries;

static int setup(void **state)
{
	server = (struct server){ 0 };
	server_start(&server, false);
	warnings = recoveries = 0;
	return rig_setup(state);
}

static int teardown(void **state)
{
	int ret = rig_teardown(state);

	server_kill(&server);
	return ret;
}

static void count_log(void *context, enum vramp_log_level level, const char *message)
{
	(void)context;
	warnings += level == VRAMP_LOG_WARNING && strstr(message, "out of reach");
	recoveries += level == VRAMP_LOG_INFO && strstr(message, "it is back");
}

static void an_absent_server_fails_at_once_and_is_found_later(void **state)
{
	struct rig *rig = *state;

	server_kill(&server);
	open_server(rig, server.url, .log = count_log);
	assert_fails(put_sample(rig->cache, SAMPLE(0, 10, 0), DISCARDABLE), EHOSTDOWN, "refused");
	assert_fails(get_sample(rig->cache, SAMPLE(1, 10, 0)), EHOSTDOWN, "the server 127.0.0.1:");
	assert_range(rig, 0, 1, 10, 0);
	assert_int_equal(rig_stats(rig).store_errors, 2);

	server_start(&server, false);
	await_server(recoveries);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(ask(&server, "EXISTS %s", name_of(0))->integer, 1);
	assert_int_equal(warnings, 1);
}

static void dropped_connections_go_unnoticed(void **state)
{
	struct rig *rig = *state;

	open_server(rig, server.url, .log = count_log);
	for (uint64_t round = 0; round < 4; round++) {
		struct batch batch = { .first = 10 + round, .count = 1, .bytes = LARGE };

		put_range(rig, round, round + 1, 10, DISCARDABLE);
		ask(&server, "CLIENT PAUSE 60000 WRITE");
		batch_put(rig, &batch);
		await(info_number(&server, "clients", "blocked_clients:"));
		ask(&server, "CLIENT KILL TYPE normal");
		ask(&server, "CLIENT UNPAUSE");
		assert_int_equal(batch_finish(rig, &batch, 0), 1);
		assert_ok(vramp_clear(rig->cache));
		assert_range(rig, batch.first, batch.first + 1, LARGE, 0);
	}
	assert_int_equal(warnings, 0);
}

static void a_stopped_server_times_out_and_then_fails_at_once(void **state)
{
	struct batch puts = { .first = 10, .count = 8, .bytes = MIB };
	struct batch gets = { .count = 2, .bytes = 100 };
	struct rig *rig = *state;

	open_server(rig, server.url);
	put_range(rig, 0, 2, 100, DISCARDABLE);
	open_store(rig, .store = server.url, .host_budget = 16 * MIB, .store_timeout_ms = SHORT_MS,
		   .log = count_log);
	await_server(!get_sample(rig->cache, SAMPLE(0, 100, 0)));
	assert_ok(vramp_clear(rig->cache));

	process_stop(server.pid);
	batch_get(rig, &gets);
	batch_put(rig, &puts);
	assert_int_equal(batch_finish(rig, &gets, -ETIMEDOUT), 2);
	assert_non_null(strstr(gets.message, "store_timeout_ms"));
	assert_int_equal(batch_finish(rig, &puts, 0), 0);
	assert_fails(get_sample(rig->cache, SAMPLE(0, 100, 0)), EHOSTDOWN, "no answer");
	assert_range(rig, 10, 18, MIB, 0);

	kill(server.pid, SIGCONT);
	await_server(!get_sample(rig->cache, SAMPLE(0, 100, 0)));
	assert_true(recoveries);
}

/* The server's time-out outlasts every wait here, so puts have given up on it by themselves. */
static void a_stopped_server_never_stalls_the_local_tiers(void **state)
{
	struct batch gets = { .count = 8, .bytes = MIB / 4 };
	struct rig *rig = *state;

	open_store(rig, .store = server.url, .host_budget = 4 * MIB, .store_timeout_ms = 600000);
	put_range(rig, 0, gets.count, gets.bytes, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	process_stop(server.pid);
	batch_get(rig, &gets);
	rig_define(rig, "AB", PAGE);
	for (uint64_t number = 100; number < 132; number++) {
		struct batch put = { .first = number, .count = 1, .bytes = MIB / 2 };

		batch_put(rig, &put);
		assert_ok(vramp_ticket_wait(rig->cache, put.ticket, VRAMP_TICKET_COPIED, 20000));
		assert_ok(vramp_ticket_close(rig->cache, put.ticket));
		free(put.memory);
		assert_range(rig, number, number + 1, put.bytes, 0);
	}
	rig_use(rig, "ABA");
	kill(server.pid, SIGCONT);
	assert_int_equal(batch_finish(rig, &gets, 0), gets.count);
}

static void prefetching_from_a_stopped_server_leaves_room_in_both_tiers(void **state)
{
	struct batch put = { .first = 100, .count = 1, .bytes = MIB };
	struct vramp_key keys[16];
	struct rig *rig = *state;

	open_store(rig, .store = server.url, .host_budget = 4 * MIB, .store_timeout_ms = 600000);
	put_range(rig, 0, ARRAY_SIZE(keys), MIB / 4, DISCARDABLE);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		keys[i] = key_of(i);
	assert_ok(vramp_clear(rig->cache));
	process_stop(server.pid);
	for (uint32_t tier = VRAMP_TIER_DEVICE; tier <= VRAMP_TIER_HOST; tier++)
		assert_ok(vramp_prefetch(rig->cache, keys, ARRAY_SIZE(keys),
					 OPTIONS(prefetch, .tier = tier)));
	rig_define(rig, "A", PAGE);
	rig_use(rig, "A");
	batch_put(rig, &put);
	assert_ok(vramp_ticket_wait(rig->cache, put.ticket, VRAMP_TICKET_COPIED, 20000));
	kill(server.pid, SIGCONT);
	assert_int_equal(batch_finish(rig, &put, 0), 1);
	assert_range(rig, 0, ARRAY_SIZE(keys), MIB / 4, 0);
}

/* SIGPIPE keeps its default action, which would end this process. */
static void a_server_killed_in_mid_transfer_fails_the_items(void **state)
{
	struct batch put = { .first = 10, .count = 1, .bytes = LARGE };
	struct batch get = { .count = 1, .bytes = MIB };
	struct rig *rig = *state;

	open_server(rig, server.url, .log = count_log);
	put_range(rig, 0, 1, MIB, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	process_stop(server.pid);
	batch_get(rig, &get);
	batch_put(rig, &put);
	assert_ok(vramp_ticket_wait(rig->cache, put.ticket, VRAMP_TICKET_COPIED, 0));
	assert_fails(vramp_ticket_wait(rig->cache, put.ticket, VRAMP_TICKET_DONE, BRIEF_MS),
		     ETIMEDOUT, "");
	server_kill(&server);
	assert_int_equal(batch_finish(rig, &put, -EHOSTDOWN), 1);
	assert_int_equal(batch_finish(rig, &get, -EHOSTDOWN), 1);
	assert_range(rig, 10, 11, LARGE, 0);

	server_start(&server, false);
	await_server(recoveries);
	assert_range(rig, 0, 1, MIB, -ENOENT);
	put_range(rig, 0, 1, MIB, DISCARDABLE);
}

static void a_stopped_server_holds_up_neither_opening_nor_closing(void **state)
{
	struct batch put = { .count = 12, .bytes = MIB };
	struct batch get = { .first = 100, .count = 4, .bytes = MIB };
	struct rig *rig = *state;

	open_store(rig, .store = server.url, .host_budget = 24 * MIB, .store_timeout_ms = 600000,
		   .timeout_ms = 2 * SHORT_MS);
	process_stop(server.pid);
	batch_put(rig, &put);
	batch_get(rig, &get);
	assert_ok(vramp_ticket_wait(rig->cache, put.ticket, VRAMP_TICKET_COPIED, 30000));
	close_store(rig);
	free(put.memory);
	free(get.memory);

	open_store(rig, .store = server.url, .store_timeout_ms = BRIEF_MS);
	assert_fails(get_sample(rig->cache, SAMPLE(0, 10, 0)), EHOSTDOWN, "no answer within 30 ms");
}

static bool server_has(uint64_t number)
{
	return ask(&server, "EXISTS %s", name_of(number))->integer;
}

static void a_flush_of_more_than_the_host_tier_waits_for_a_slow_server(void **state)
{
	struct rig *rig = *state;
	struct gate gate;

	open_store(rig, .store = server.url, .device_budget = 8 * PAGE, .host_budget = 3 * PAGE,
		   .store_timeout_ms = 60000);
	gate_close(&gate, rig->device, rig->streams[0]);
	for (char letter[] = "A"; *letter <= 'H'; ++*letter) {
		assert_ok(rig_create(rig, *letter, PAGE, DISCARDABLE));
		rig_write(rig, letter, rig->streams[0]);
		assert_ok(vramp_seal(rig->cache, key_of(*letter)));
	}
	assert_int_equal(vramp_flush(rig->cache, VRAMP_NO_WAIT), -EAGAIN);
	process_stop(server.pid);
	gate_open(&gate);
	await(rig_stats(rig).write_backs >= 2);
	assert_int_equal(vramp_flush(rig->cache, 4 * BRIEF_MS), -ETIMEDOUT);
	assert_true(rig_stats(rig).write_backs <= 3);
	kill(server.pid, SIGCONT);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(ask(&server, "DBSIZE")->integer, 8);
}

static void a_removal_that_timed_out_is_made_when_the_server_is_back(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store = server.url, .store_timeout_ms = SHORT_MS);
	put_range(rig, 0, 2, 100, DISCARDABLE);
	process_stop(server.pid);
	assert_int_equal(get_sample(rig->cache, SAMPLE(9, 100, 0)), -ETIMEDOUT);
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	assert_fails(vramp_flush(rig->cache, 0), EHOSTDOWN, "0000 was forgotten, but may still be");
	kill(server.pid, SIGCONT);
	await_server(!server_has(0));
	assert_true(server_has(1));
	await_server(!vramp_flush(rig->cache, 0));
}

/* Renaming plays the tunnel that holds a write back. */
static void a_write_that_timed_out_and_lands_late_is_never_served(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store = server.url, .store_timeout_ms = SHORT_MS);
	put_range(rig, 9, 10, 100, DISCARDABLE);
	for (uint64_t number = 0; number < 2; number++) {
		process_stop(server.pid);
		assert_int_equal(put_sample(rig->cache, SAMPLE(number, 100, 0), DISCARDABLE),
				 -ETIMEDOUT);
		kill(server.pid, SIGCONT);
		await_server(server_has(number));
		ask(&server, "RENAME %s late", name_of(number));
		assert_ok(vramp_forget(rig->cache, KEY(number), 1));
		await_server(!vramp_flush(rig->cache, 0));
		if (!number)
			assert_ok(put_sample(rig->cache, SAMPLE(number, 100, 1), DISCARDABLE));
		assert_ok(vramp_clear(rig->cache));
		ask(&server, "RENAME late %s", name_of(number));
		assert_int_equal(get_sample(rig->cache, SAMPLE(number, 100, 0)), -ENOENT);
		assert_false(server_has(number));
	}
}

static void a_page_that_the_server_will_not_remove_is_a_miss_and_is_named(void **state)
{
	struct rig *rig = *state;

	open_server(rig, server.url);
	put_range(rig, 0, 2, 100, DISCARDABLE);
	ask(&server, "ACL SETUSER default -unlink");
	for (uint64_t number = 0; number < 2; number++)
		assert_ok(vramp_forget(rig->cache, KEY(number), 1));
	assert_range(rig, 0, 2, 100, -ENOENT);

	/* A new page settles the debt, and no later try removes it. */
	assert_ok(put_sample(rig->cache, SAMPLE(0, 100, 1), DISCARDABLE));
	ask(&server, "ACL SETUSER default +unlink");
	await_server(!vramp_flush(rig->cache, 0));
	assert_false(server_has(1));
	assert_ok(vramp_clear(rig->cache));
	assert_ok(get_sample(rig->cache, SAMPLE(0, 100, 1)));

	ask(&server, "ACL SETUSER default -unlink");
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	assert_fails(vramp_cache_close(rig->cache), EACCES, "0000 was forgotten");
	rig->cache = NULL;
}

static void forgetting_removes_a_page_that_the_cache_never_stored(void **state)
{
	struct rig *rig = *state;

	open_server(rig, server.url);
	put_range(rig, 0, 3, 100, DISCARDABLE);
	open_server(rig, server.url);
	ask(&server, "ACL SETUSER default -set");
	assert_int_equal(put_sample(rig->cache, SAMPLE(1, 100, 1), DISCARDABLE), -EACCES);
	assert_ok(vramp_forget(rig->cache, (struct vramp_key[]){ key_of(0), key_of(1) }, 2));
	assert_range(rig, 0, 2, 100, -ENOENT);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(ask(&server, "DBSIZE")->integer, 1);
}

static void a_page_made_kept_outlasts_the_servers_copy(void **state)
{
	struct rig *rig = *state;

	open_server(rig, server.url);
	put_range(rig, 0, 2, 100, DISCARDABLE);
	assert_ok(vramp_group_add(rig->cache, key_of(99), 1, KEY(1), 1, NULL));
	assert_ok(vramp_clear(rig->cache));
	assert_ok(get_sample(rig->cache, SAMPLE(0, 100, 0)));
	assert_int_equal(put_sample(rig->cache, SAMPLE(0, 100, 0), KEEP), -EEXIST);
	assert_ok(put_sample(rig->cache, SAMPLE(1, 100, 0), KEEP));
	ask(&server, "FLUSHALL");
	put_range(rig, 10, 50, MIB, DISCARDABLE);
	assert_range(rig, 0, 2, 100, 0);
}

/* Answers each arrival with the next text, a byte at a time, and then waits to be hung up on. */
struct impostor {
	const char *const *answers;
	int listener;
	pthread_t thread;
	char url[64];
};

static void *impersonate(void *argument)
{
	const struct impostor *impostor = argument;
	int fd = accept4(impostor->listener, NULL, NULL, SOCK_CLOEXEC);
	const char *const *answer = impostor->answers;
	char request[1024];

	while (recv(fd, request, sizeof(request), 0) > 0) {
		for (const char *at = *answer ? *answer++ : ""; *at; at++)
			send(fd, at, 1, MSG_NOSIGNAL);
	}
	close(fd);
	return NULL;
}

/* Gives the result of opening, or else of a get. */
static int meet_impostor(struct rig *rig, const char *password, const char *const *answers)
{
	struct impostor impostor = { .answers = answers };
	int port, ret;

	impostor.listener = bind_loopback(&port);
	assert_return_code(listen(impostor.listener, 4), errno);
	snprintf(impostor.url, sizeof(impostor.url), "redis://:%s@127.0.0.1:%d", password, port);
	assert_int_equal(pthread_create(&impostor.thread, NULL, impersonate, &impostor), 0);
	ret = try_store(rig, OPTIONS(cache, .store = impostor.url, .store_timeout_ms = 60000));
	if (!ret) {
		char message[256];

		ret = get_sample(rig->cache, SAMPLE(0, 10, 0));
		snprintf(message, sizeof(message), "%s", vramp_error_message());
		close_store(rig);
		error_set("%s", message);
	}
	pthread_join(impostor.thread, NULL);
	close(impostor.listener);
	return ret;
}

#define ANSWERS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define AFTER_GREETING(...) ANSWERS("+PONG\r\n", "-ERR no cluster\r\n", __VA_ARGS__)

static void what_is_not_a_server_gives_clear_errors(void **state)
{
	static const char *const nonsense[] = { "$x\r\n", "$-2\r\n", "$\r\n", "?\r\n",
						"$111111111111111111111111111\r\n" };
	struct rig *rig = *state;

	assert_fails(meet_impostor(rig, "", ANSWERS("HTTP/1.1 400 Bad Request\r\n")), EPROTO,
		     "not that of Redis");
	assert_fails(meet_impostor(rig, "s3cr", ANSWERS("-ERR unknown command AUTH s3cr\r\n")),
		     EACCES, "password");
	assert_null(strstr(vramp_error_message(), "s3cr"));
	for (size_t i = 0; i < ARRAY_SIZE(nonsense); i++)
		assert_fails(meet_impostor(rig, "", AFTER_GREETING(nonsense[i])), EPROTO,
			     "not that");
	assert_fails(meet_impostor(rig, "", AFTER_GREETING("-ERR \033[2J\r\n")), EIO, "ERR ?[2J");
	assert_fails(meet_impostor(rig, "", AFTER_GREETING("-MOVED 1 nowhere\r\n")), EIO, "MOVED");
	assert_fails(meet_impostor(rig, "", AFTER_GREETING("$3\r\nabc\r\n", ":1\r\n")), EBADMSG,
		     "");
	assert_fails(
		meet_impostor(rig, "", ANSWERS("+PONG\r\n", "*2\r\n*1\r\n:0\r\n:1\r\n", "$-1\r\n")),
		ENOENT, "");
}

#define server_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(an_absent_server_fails_at_once_and_is_found_later),
		server_test(dropped_connections_go_unnoticed),
		server_test(a_stopped_server_times_out_and_then_fails_at_once),
		server_test(a_stopped_server_never_stalls_the_local_tiers),
		server_test(prefetching_from_a_stopped_server_leaves_room_in_both_tiers),
		server_test(a_server_killed_in_mid_transfer_fails_the_items),
		server_test(a_stopped_server_holds_up_neither_opening_nor_closing),
		server_test(a_flush_of_more_than_the_host_tier_waits_for_a_slow_server),
		server_test(a_removal_that_timed_out_is_made_when_the_server_is_back),
		server_test(a_write_that_timed_out_and_lands_late_is_never_served),
		server_test(a_page_that_the_server_will_not_remove_is_a_miss_and_is_named),
		server_test(forgetting_removes_a_page_that_the_cache_never_stored),
		server_test(a_page_made_kept_outlasts_the_servers_copy),
		rig_test(what_is_not_a_server_gives_clear_errors),
	};

	return have_redis_server() ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
