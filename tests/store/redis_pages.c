// SPDX-License-Identifier: MIT
/* Pages on a server that works: URLs, the format, and processes that share it. */
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/store/redis_rig.h"

#define SECRET "s3cr@t:/%"
#define SECRET_IN_URL "s3cr%40t%3A%2f%25"
#define WRITER_TIMEOUT_MS 20000
#define VERSIONS 4

static struct server server;
static char logged[4096];

static int setup(void **state)
{
	server = (struct server){ 0 };
	server_start(&server, false);
	*logged = '\0';
	return rig_setup(state);
}

static int teardown(void **state)
{
	int ret = rig_teardown(state);

	server_kill(&server);
	return ret;
}

static void keep_log(void *context, enum vramp_log_level level, const char *message)
{
	(void)context;
	(void)level;
	snprintf(logged + strlen(logged), sizeof(logged) - strlen(logged), "%s\n", message);
}

/* The port goes between the two texts. */
static int try_url(struct rig *rig, const char *before, const char *after)
{
	char url[128];
	int ret;

	snprintf(url, sizeof(url), "%s:%d%s", before, server.port, after);
	ret = try_store(rig, OPTIONS(cache, .store = url, .log = keep_log));
	assert_null(strstr(vramp_error_message(), "s3cr"));
	assert_null(strstr(logged, "s3cr"));
	return ret;
}

static void pages_of_every_size_come_back(void **state)
{
	static const uint64_t sizes[] = { 1, 39, 4096, 16 * KIB + 1, MIB, PIECE, PIECE + 1, LARGE };
	struct rig *rig = *state;

	open_server(rig, server.url);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		assert_ok(put_sample(rig->cache, SAMPLE(i, sizes[i], 0), DISCARDABLE));
	assert_int_equal(ask(&server, "DBSIZE")->integer, ARRAY_SIZE(sizes));
	open_server(rig, server.url);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		assert_ok(get_sample(rig->cache, SAMPLE(i, sizes[i], 0)));
		assert_int_equal(ask(&server, "PTTL %s", name_of(i))->integer, -1);
	}
	assert_fails(get_sample(rig->cache, SAMPLE(99, 1, 0)), ENOENT, "");
	assert_fails(get_sample(rig->cache, SAMPLE(0, 2, 0)), ERANGE, "has 1 bytes");
	assert_int_equal(rig_stats(rig).store_hits, ARRAY_SIZE(sizes));
	assert_int_equal(rig_stats(rig).store_misses, 1);
}

static void a_batch_is_pipelined(void **state)
{
	struct batch batch = { .count = 1000, .bytes = 100 };
	struct rig *rig = *state;

	open_server(rig, server.url);
	batch_put(rig, &batch);
	assert_int_equal(batch_finish(rig, &batch, 0), 1000);
	assert_in_range(info_number(&server, "stats", "total_reads_processed:"), 1, 500);
	open_server(rig, server.url);
	batch.count = 1024;
	batch_get(rig, &batch);
	assert_int_equal(batch_finish(rig, &batch, 0), 1000);
	assert_int_equal(batch.statuses[1000], -ENOENT);
}

static void a_get_larger_than_the_host_tier_goes_through(void **state)
{
	struct batch batch = { .count = 40, .bytes = 256 * KIB };
	struct rig *rig = *state;

	open_store(rig, .store = server.url, .store_timeout_ms = 60000);
	put_range(rig, 0, batch.count, batch.bytes, DISCARDABLE);
	batch_get(rig, &batch);
	assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
}

/* The status of a get with no spans. */
static int ask_for(struct rig *rig, int number)
{
	struct vramp_item item = { .key = key_of(number) };
	uint64_t ticket;
	int32_t status;

	assert_ok(vramp_get(rig->cache, &item, 1, sizeof(item), NULL, &ticket));
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, NULL, &status));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
	return status;
}

static void a_sealed_page_is_acquired_elsewhere(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_server(rig, server.url);
	assert_ok(rig_create(rig, 'A', MIB, DISCARDABLE));
	rig_write(rig, "A", rig->streams[0]);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(ask(&server, "DBSIZE")->integer, 0);
	assert_ok(vramp_seal(rig->cache, key_of('A')));
	assert_ok(vramp_flush(rig->cache, 0));

	open_server(rig, server.url);
	assert_int_equal(ask_for(rig, 'A'), 0);
	rig_use(rig, "A");

	assert_ok(vramp_clear(rig->cache));
	ask(&server, "FLUSHALL");
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), ENOENT, "");
	assert_int_equal(rig_stats(rig).discards, 1);
}

static void a_page_that_the_server_has_evicted_is_not_taken_on_trust(void **state)
{
	struct rig *rig = *state;
	struct rig other = { .device = rig->device };

	open_server(rig, server.url);
	put_range(rig, 0, 4, BLOCK, DISCARDABLE);
	assert_int_equal(put_sample(rig->cache, SAMPLE(0, BLOCK, 1), DISCARDABLE), -EEXIST);
	assert_ok(vramp_clear(rig->cache));
	assert_int_equal(ask_for(rig, 0), 0);
	assert_int_equal(rig_stats(rig).bytes_fetched + rig_stats(rig).discards, 0);

	ask(&server, "FLUSHALL");
	assert_int_equal(ask_for(rig, 0), -ENOENT);
	assert_int_equal(rig_where(rig, 0), VRAMP_UNKNOWN);
	assert_int_equal(rig_stats(rig).discards, 1);
	assert_ok(put_sample(rig->cache, SAMPLE(1, BLOCK, 1), DISCARDABLE));

	open_server(&other, server.url);
	assert_ok(get_sample(other.cache, SAMPLE(1, BLOCK, 1)));
	assert_ok(put_sample(other.cache, SAMPLE(2, 5, 1), DISCARDABLE));
	close_store(&other);
	assert_int_equal(ask_for(rig, 2), 0);
	assert_ok(get_sample(rig->cache, SAMPLE(2, 5, 1)));

	/* A server that does not answer is no evidence either way. */
	server_kill(&server);
	assert_true(ask_for(rig, 3) < 0);
	assert_int_equal(rig_where(rig, 3), VRAMP_IN_STORE);
}

static void a_kept_page_outlives_the_servers_copy(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store = server.url, .store_timeout_ms = 60000);
	assert_ok(put_sample(rig->cache, SAMPLE(100, MIB, 0), KEEP));
	assert_int_equal(ask(&server, "UNLINK %s", name_of(100))->integer, 1);
	put_range(rig, 0, 8, MIB / 2, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	assert_ok(get_sample(rig->cache, SAMPLE(100, MIB, 0)));
}

static void forgetting_and_putting_keep_their_order(void **state)
{
	struct rig *rig = *state;

	open_server(rig, server.url);
	for (uint64_t version = 0; version < 20; version++) {
		struct batch batch = { .first = 1, .count = 1, .bytes = version % 8 ? 100 : LARGE };

		batch_put(rig, &batch);
		assert_ok(vramp_ticket_wait(rig->cache, batch.ticket, VRAMP_TICKET_COPIED, 0));
		assert_ok(vramp_forget(rig->cache, KEY(1), 1));
		batch_finish(rig, &batch, 0);
		assert_fails(get_sample(rig->cache, SAMPLE(1, batch.bytes, 0)), ENOENT, "");
		assert_ok(put_sample(rig->cache, SAMPLE(1, 50, version), DISCARDABLE));
		assert_ok(vramp_clear(rig->cache));
		assert_ok(get_sample(rig->cache, SAMPLE(1, 50, version)));
		assert_ok(vramp_forget(rig->cache, KEY(1), 1));
	}
	close_store(rig);
	assert_int_equal(ask(&server, "DBSIZE")->integer, 0);
}

static void namespaces_and_databases_are_apart(void **state)
{
	struct rig *rig = *state;

	open_server(rig, server.url, .store_namespace = "a{b}*\r\n");
	put_range(rig, 0, 1, 10, DISCARDABLE);
	assert_int_equal(ask(&server, "KEYS %s", "vramp:1:a%7Bb%7D%2A%0D%0A:*")->elements, 1);
	assert_ok(try_url(rig, "VALKEY://127.0.0.1", "/3"));
	put_range(rig, 0, 1, 20, DISCARDABLE);
	assert_ok(try_url(rig, "redis://localhost", "/"));
	assert_range(rig, 0, 1, 20, -ENOENT);
	assert_int_equal(info_number(&server, "keyspace", "db3:keys="), 1);
	assert_fails(try_url(rig, "redis://127.0.0.1", "/16"), EINVAL, "cannot use database 16");
}

static void passwords_work_and_stay_secret(void **state)
{
	struct rig *rig = *state;

	assert_fails(try_url(rig, "redis://:s3cr@127.0.0.1", ""), EACCES, "has none set");
	ask(&server, "ACL SETUSER %s on %s ~vramp:* +get +getrange", "re@der", ">s3cr");
	ask(&server, "CONFIG SET requirepass %s", SECRET);
	assert_fails(try_url(rig, "redis://127.0.0.1", ""), EACCES, "wants a password");
	assert_fails(try_url(rig, "redis://127.0.0.1", "/1"), EACCES, "wants a password");
	assert_fails(try_url(rig, "redis://:s3cr@127.0.0.1", ""), EACCES, "refused the user");
	assert_ok(try_url(rig, "redis://:" SECRET_IN_URL "@127.0.0.1", ""));
	put_range(rig, 0, 1, 10, DISCARDABLE);
	assert_ok(try_url(rig, "redis://default:s3cr@t:/%25@127.0.0.1", ""));
	assert_ok(try_url(rig, "redis://" SECRET_IN_URL "@127.0.0.1", ""));
	assert_ok(try_url(rig, "redis://re%40der:s3cr@127.0.0.1", ""));
	assert_range(rig, 0, 1, 10, 0);
	assert_fails(put_sample(rig->cache, SAMPLE(1, 10, 0), DISCARDABLE), EACCES, "NOPERM");
}

/* The rights are those that doc/shared-store.md lists. */
static void the_documented_rights_suffice(void **state)
{
	struct rig *rig = *state;
	char url[64];

	ask(&server,
	    "ACL SETUSER vramp on >s3cret ~vramp:* +get +getrange +hget +select +asking "
	    "+cluster|slots +set +hset +hlen +multi +exec +pexpire +persist +rename +unlink");
	snprintf(url, sizeof(url), "redis://vramp:s3cret@127.0.0.1:%d/1", server.port);
	open_server(rig, url);
	put_range(rig, 0, 1, LARGE, DISCARDABLE);
	put_range(rig, 1, 2, 10, DISCARDABLE);
	assert_ok(vramp_forget(rig->cache, KEY(1), 1));
	open_server(rig, url);
	assert_range(rig, 0, 1, LARGE, 0);
	assert_range(rig, 1, 2, 10, -ENOENT);
}

static void bad_urls_are_refused_unquoted(void **state)
{
	static const char *const cases[][3] = {
		{ "redis://", "", "no valid host" },
		{ "redis://:s3cr@", "", "no valid host" },
		{ "redis://s3cr et", "", "no valid host" },
		{ "redis://user:s3cr", "", "port" },
		{ "redis://127.0.0.1", "00000", "port" },
		{ "redis://[::1", "", "no ]" },
		{ "redis://127.0.0.1", "/s3cr", "database" },
		{ "redis://127.0.0.1", "/-1", "database" },
		{ "redis://127.0.0.1", "/?password=s3cr", "options" },
		{ "redis://127.0.0.1", "\n", "at its end" },
		{ "redis://:s3cr%@127.0.0.1", "", "%25" },
		{ "redis://:s3cr%4@127.0.0.1", "", "%25" },
	};
	struct rig *rig = *state;
	char name[1026] = "", url[4200];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_fails(try_url(rig, cases[i][0], cases[i][1]), EINVAL, cases[i][2]);
	assert_fails(try_url(rig, "https://:s3cr@127.0.0.1", ""), ENOTSUP, "rediss://");
	snprintf(url, sizeof(url), "redis://:%04097d@127.0.0.1:%d", 0, server.port);
	assert_fails(try_store(rig, OPTIONS(cache, .store = url)), E2BIG, "longer than 4096");
	memset(name, ' ', sizeof(name) - 1);
	assert_fails(try_store(rig, OPTIONS(cache, .store = server.url, .store_namespace = name)),
		     E2BIG, "at most 1024");
	open_server(rig, server.url, .store_namespace = name + 1);
	put_range(rig, 0, 1, LARGE, DISCARDABLE);
}

/* Servers hold values of this format, so later versions must go on reading them. */
static void the_format_is_frozen(void **state)
{
	static const char value[] = "\x56\x52\x50\x01\x00\x00\x00\x00"
				    "\x08\x00\x00\x00\x00\x00\x00\x00"
				    "\x05\x00\x00\x00\x00\x00\x00\x00"
				    "\xb9\x21\xbb\x2a\x8c\x75\xd4\x6f"
				    "\xc7\x27\x46\xd0\xcd\x6c\x03\xd8"
				    "\x38\x01\x82\xa3\x1a\x5a\x2c\xc4";
	struct rig *rig = *state;

	open_server(rig, server.url);
	ask(&server, "SET %s %b", name_of(1), value, sizeof(value) - 1);
	assert_ok(get_sample(rig->cache, SAMPLE(1, 8, 0)));
}

static void assert_corrupt(struct rig *rig, uint64_t number, uint64_t bytes)
{
	assert_fails(get_sample(rig->cache, SAMPLE(number, bytes, 0)), EBADMSG, "has been removed");
	assert_int_equal(ask(&server, "EXISTS %s", name_of(number))->integer, 0);
	assert_fails(get_sample(rig->cache, SAMPLE(number, bytes, 0)), ENOENT, "");
}

static void damage_is_found_and_removed(void **state)
{
	struct rig *rig = *state;
	const uint64_t bytes = 16, last = HEADER + bytes;
	char other[80];

	open_server(rig, server.url);
	put_range(rig, 0, last + 3, bytes, DISCARDABLE);
	open_server(rig, server.url);
	for (uint64_t at = 0; at < last; at++) {
		ask(&server, "BITFIELD %s INCRBY u8 #%d 1", name_of(at), (int)at);
		assert_corrupt(rig, at, bytes);
	}
	ask(&server, "APPEND %s x", name_of(last));
	assert_corrupt(rig, last, bytes);
	ask(&server, "SET %s short", name_of(last + 1));
	assert_corrupt(rig, last + 1, bytes);
	snprintf(other, sizeof(other), "%s", name_of(1000));
	ask(&server, "RENAME %s %s", name_of(last + 2), other);
	assert_corrupt(rig, 1000, bytes);
	ask(&server, "LPUSH %s x", name_of(1001));
	assert_range(rig, 1001, 1002, bytes, -ENOENT);
}

static void pieces_are_never_mixed(void **state)
{
	struct rig *rig = *state;
	char *old = malloc(HEADER + PIECE);

	open_server(rig, server.url);
	put_range(rig, 0, 3, LARGE, DISCARDABLE);
	memcpy(old, ask(&server, "HGET %s 1", name_of(0))->str, HEADER + PIECE);
	open_server(rig, server.url);
	assert_ok(put_sample(rig->cache, SAMPLE(0, LARGE, 1), DISCARDABLE));
	open_server(rig, server.url);

	ask(&server, "HSET %s 1 %b", name_of(0), old, (size_t)(HEADER + PIECE));
	assert_range(rig, 0, 1, LARGE, -ENOENT);
	ask(&server, "HDEL %s 2", name_of(1));
	assert_range(rig, 1, 2, LARGE, -ENOENT);
	memcpy(old, ask(&server, "HGET %s 0", name_of(2))->str, HEADER + PIECE);
	ask(&server, "HSET %s 1 %b", name_of(2), old, (size_t)(HEADER + PIECE));
	assert_corrupt(rig, 2, LARGE);
	free(old);
}

/* In another process: puts page 0 so many times, each from a new cache, with versions in turn. */
static int write_versions(const char *url, long count)
{
	struct rig rig = { .device = test_device_open(NULL) };

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (long i = 0; i != count; i++) {
		open_store(&rig, .store = url, .host_budget = 12 * MIB,
			   .store_timeout_ms = WRITER_TIMEOUT_MS);
		assert_ok(put_sample(rig.cache, SAMPLE(0, LARGE, i % VERSIONS), DISCARDABLE));
	}
	close_store(&rig);
	vramp_device_close(rig.device);
	return 0;
}

static pid_t start_writer(char *count)
{
	char *arguments[] = { "writer", server.url, count, NULL };
	pid_t pid;

	assert_int_equal(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, arguments, environ), 0);
	return pid;
}

static bool has_ended(pid_t *pid)
{
	int status;

	if (*pid && waitpid(*pid, &status, WNOHANG)) {
		assert_int_equal(status, 0);
		*pid = 0;
	}
	return !*pid;
}

/* Whether page 0 is there. If so it is one version, whole. */
static bool is_whole(struct rig *rig)
{
	int ret;

	assert_ok(vramp_clear(rig->cache));
	ret = get_sample(rig->cache, SAMPLE(0, LARGE, 0));
	for (uint64_t version = 1; ret == WRONG_BYTES && version < VERSIONS; version++)
		ret = get_sample(rig->cache, SAMPLE(0, LARGE, version));
	assert_true(!ret || ret == -ENOENT);
	return !ret;
}

static void other_processes_write_while_this_one_reads(void **state)
{
	pid_t writers[] = { start_writer("4"), start_writer("4") };
	struct rig *rig = *state;

	open_server(rig, server.url);
	while (!has_ended(&writers[0]) || !has_ended(&writers[1])) {
		if (!is_whole(rig))
			usleep(10000);
	}
	assert_true(is_whole(rig));
	assert_int_equal(ask(&server, "DBSIZE")->integer, 1);
}

/* Leaves it stopped, and its draft's name in `draft`, if it is replacing the page just now. */
static bool catch_writer(pid_t writer, char draft[128])
{
	const redisReply *drafts;

	process_stop(writer);
	drafts = ask(&server, "KEYS *}:*");
	snprintf(draft, 128, "%s", drafts->elements ? drafts->element[0]->str : "");
	/* With more pieces, its last commands could be on their way already. */
	if (*draft && ask(&server, "HLEN %s", draft)->integer == 2)
		return true;
	kill(writer, SIGCONT);
	return false;
}

static void a_writer_that_is_evicted_or_killed_harms_nothing(void **state)
{
	pid_t writer = start_writer("-1");
	struct rig *rig = *state;
	char draft[128];

	open_server(rig, server.url);
	await(catch_writer(writer, draft));
	ask(&server, "FLUSHALL");
	kill(writer, SIGCONT);
	await(ask(&server, "EXISTS %s", name_of(0))->integer);
	assert_int_equal(ask(&server, "HLEN %s", name_of(0))->integer, 4);

	await(catch_writer(writer, draft));
	kill(writer, SIGKILL);
	waitpid(writer, NULL, 0);
	assert_true(is_whole(rig));
	assert_in_range(ask(&server, "PTTL %s", draft)->integer, 1, 2 * WRITER_TIMEOUT_MS);
}

static void a_full_server_fails_the_put_and_keeps_the_page(void **state)
{
	struct rig *rig = *state;

	open_server(rig, server.url);
	ask(&server, "CONFIG SET maxmemory 1");
	assert_fails(put_sample(rig->cache, SAMPLE(0, 10, 0), KEEP), ENOSPC, "maxmemory");
	assert_fails(put_sample(rig->cache, SAMPLE(1, LARGE, 0), DISCARDABLE), ENOSPC, "maxmemory");
	assert_fails(vramp_flush(rig->cache, 0), ENOSPC, "maxmemory");
	ask(&server, "CONFIG SET maxmemory 0");
	assert_ok(vramp_flush(rig->cache, 0));
	open_server(rig, server.url);
	assert_range(rig, 0, 1, 10, 0);
	assert_range(rig, 1, 2, LARGE, 0);
}

#define server_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		server_test(pages_of_every_size_come_back),
		server_test(a_batch_is_pipelined),
		server_test(a_get_larger_than_the_host_tier_goes_through),
		server_test(a_sealed_page_is_acquired_elsewhere),
		server_test(a_page_that_the_server_has_evicted_is_not_taken_on_trust),
		server_test(a_kept_page_outlives_the_servers_copy),
		server_test(forgetting_and_putting_keep_their_order),
		server_test(namespaces_and_databases_are_apart),
		server_test(passwords_work_and_stay_secret),
		server_test(the_documented_rights_suffice),
		server_test(bad_urls_are_refused_unquoted),
		server_test(the_format_is_frozen),
		server_test(damage_is_found_and_removed),
		server_test(pieces_are_never_mixed),
		server_test(other_processes_write_while_this_one_reads),
		server_test(a_writer_that_is_evicted_or_killed_harms_nothing),
		server_test(a_full_server_fails_the_put_and_keeps_the_page),
	};

	if (argc == 3)
		return write_versions(argv[1], strtol(argv[2], NULL, 10));
	return have_redis_server() ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
