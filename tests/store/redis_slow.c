// SPDX-License-Identifier: MIT
/* Links that are busy or slow, which is no failure, and those that trickle or stop, which is. */
#include "tests/store/redis_relay.h"

/* Long enough for a server that works on a busy machine. */
#define SHORT_MS 500

static struct server server;
static struct relay relay;

static int setup(void **state)
{
	server = (struct server){ 0 };
	server_start(&server, false);
	relay_start(&relay, server.port);
	return rig_setup(state);
}

static int teardown(void **state)
{
	int ret = rig_teardown(state);

	relay_stop(&relay);
	server_kill(&server);
	return ret;
}

static void open_impatient(struct rig *rig)
{
	open_store(rig, .store = relay.url, .host_budget = 128 * MIB, .store_timeout_ms = SHORT_MS);
}

static bool is_done(struct rig *rig, const struct batch *batch)
{
	return !vramp_ticket_wait(rig->cache, batch->ticket, VRAMP_TICKET_DONE, BRIEF_MS);
}

/* Each way, the queue lasts three time-outs. */
static void a_long_queue_fails_nothing(void **state)
{
	struct batch batch = { .count = 48, .bytes = 256 * KIB };
	struct rig *rig = *state;

	relay.up = relay.down = 8 * MIB;
	open_impatient(rig);
	batch_put(rig, &batch);
	while (!is_done(rig, &batch))
		assert_range(rig, 1000, 1001, 10, -ENOENT);
	assert_int_equal(batch_finish(rig, &batch, 0), batch.count);

	assert_ok(vramp_clear(rig->cache));
	batch_get(rig, &batch);
	assert_range(rig, 1000, 1001, 10, -ENOENT);
	assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
	assert_int_equal(relay.connections, 2);
}

/* The socket takes most of it at once, and no answer comes for four time-outs. */
static void one_piece_may_outlast_the_time_out(void **state)
{
	struct rig *rig = *state;

	relay.up = relay.down = 2 * MIB;
	open_impatient(rig);
	put_range(rig, 0, 1, PIECE, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	assert_range(rig, 0, 1, PIECE, 0);
}

/* A page's second piece is behind the others' first, for longer than a draft lasts. */
static void drafts_wait_for_their_pieces(void **state)
{
	struct batch batch = { .count = 4, .bytes = PIECE + 1 };
	struct rig *rig = *state;

	relay.up = 6 * MIB;
	open_impatient(rig);
	batch_put(rig, &batch);
	assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
	assert_int_equal(info_number(&server, "commandstats", "cmdstat_hset:calls="),
			 2 * batch.count);
	for (uint64_t number = 0; number < batch.count; number++)
		assert_int_equal(ask(&server, "PTTL %s", name_of(number))->integer, -1);
}

static void a_trickle_times_out(void **state)
{
	struct rig *rig = *state;

	open_impatient(rig);
	put_range(rig, 0, 1, MIB, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	relay.down = 2 * KIB;
	assert_fails(get_sample(rig->cache, SAMPLE(0, MIB, 0)), ETIMEDOUT, "store_timeout_ms");

	relay.down = 0;
	relay.up = 2 * KIB;
	open_impatient(rig);
	assert_fails(put_sample(rig->cache, SAMPLE(1, MIB, 0), DISCARDABLE), ETIMEDOUT,
		     "store_timeout_ms");
}

static void a_server_that_stops_in_a_queue_fails_the_rest(void **state)
{
	struct batch batch = { .count = 200, .bytes = 256 * KIB };
	struct rig *rig = *state;

	relay.up = 4 * MIB;
	open_impatient(rig);
	batch_put(rig, &batch);
	await_server(ask(&server, "DBSIZE")->integer > 1);
	process_stop(server.pid);
	assert_in_range(batch_finish(rig, &batch, 0), 1, batch.count - 1);
	assert_non_null(strstr(batch.message, "no answer"));
}

/* Its kernel goes on taking them. */
static void further_puts_do_not_keep_a_stopped_server_alive(void **state)
{
	struct batch first = { .count = 1, .bytes = 100 };
	struct rig *rig = *state;
	uint64_t number = 1;

	open_store(rig, .store = server.url, .host_budget = 16 * MIB, .store_timeout_ms = SHORT_MS);
	put_range(rig, 1000, 1008, MIB, DISCARDABLE); /* so that its buffer grows */
	process_stop(server.pid);
	for (batch_put(rig, &first); !is_done(rig, &first); number++) {
		struct batch next = { .first = number, .count = 1, .bytes = 4 * KIB };

		assert_true(number < 8 * SHORT_MS / BRIEF_MS);
		batch_put(rig, &next);
		assert_ok(vramp_ticket_wait(rig->cache, next.ticket, VRAMP_TICKET_COPIED, 0));
		assert_ok(vramp_ticket_close(rig->cache, next.ticket));
		free(next.memory);
	}
	assert_int_equal(batch_finish(rig, &first, -ETIMEDOUT), 1);
}

#define server_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(a_long_queue_fails_nothing),
		server_test(one_piece_may_outlast_the_time_out),
		server_test(drafts_wait_for_their_pieces),
		server_test(a_trickle_times_out),
		server_test(a_server_that_stops_in_a_queue_fails_the_rest),
		server_test(further_puts_do_not_keep_a_stopped_server_alive),
	};

	return have_redis_server() ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
