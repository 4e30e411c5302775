// SPDX-License-Identifier: MIT
/* What a trace says, set beside what the cache did. */
#include <stdio.h>

#include "tests/plan/sketch.h"
#include "tests/support/random.h"
#include "tests/trace/recording.h"

#define PAGE_COUNT 200

/* Pages of mixed sizes, about three times the budget, used in batches by a few owners. */
static struct vramp_stats churn(struct rig *rig, uint64_t ring_bytes, int rounds)
{
	uint64_t random = 5;
	struct vramp_stats stats;

	rig_open(rig,
		 OPTIONS(cache, .name = "churn", .device_budget = PAGE, .host_budget = 3 * PAGE,
			 .trace = "t", .trace_ring_bytes = ring_bytes));
	for (int page = 0; page < PAGE_COUNT; page++)
		assert_ok(rig_define_in(rig, page, 1 + random_below(&random, 60 * KIB), 0));
	assert_ok(vramp_pin(rig->cache, KEY(0), 1, OPTIONS(pin, .owner = "embedding"), NULL));
	for (int round = 0; round < rounds; round++) {
		int first = 1 + (int)random_below(&random, PAGE_COUNT - 1);
		int second = 1 + (int)random_below(&random, 20);
		char owner[16];
		uint64_t lease;

		snprintf(owner, sizeof(owner), "user %d", first);
		assert_ok(rig_acquire(rig, PAGES(first, second),
				      OPTIONS(acquire, .stream = VRAMP_NO_STREAM, .owner = owner),
				      &lease, NULL));
		assert_ok(vramp_release(rig->cache, lease));
	}
	stats = rig_stats(rig);
	close_cache(rig);
	return stats;
}

static void check_names(struct rig *rig, const struct recording *recording)
{
	const char *owner = NULL;

	for (size_t i = 0; i < recording->info.events; i++) {
		const struct vramp_trace_event *event = &recording->events[i];
		struct vramp_trace_page page;
		char label[32];

		if (event->kind == VRAMP_TRACE_LEASE && owner)
			assert_ptr_equal(event->owner, owner);
		if (event->kind > VRAMP_TRACE_MISS || event->tier != VRAMP_TIER_DEVICE)
			continue;
		page = recording_page(recording, event->page);
		snprintf(label, sizeof(label),
			 page.key.low >= 'A' && page.key.low <= 'Z' ? "page %c" : "page %d",
			 (int)page.key.low);
		assert_string_equal(page.label, label);
		assert_int_equal(event->bytes, rig->sizes[page.key.low]);
		owner = event->owner;
		if (page.key.low > 20)
			assert_int_equal(strtoul(owner + strlen("user "), NULL, 10), page.key.low);
	}
}

static void test_events_add_up_to_the_counters(void **state)
{
	struct vramp_stats stats = churn(*state, 0, 1500);
	struct recording whole;
	uint64_t peak = 0;

	recording_read(&whole, "t");
	assert_int_equal(whole.info.flags | whole.info.events_lost, 0);
	assert_string_equal(whole.info.name, "churn");
	assert_int_equal(recording_count(&whole, VRAMP_TRACE_HIT, VRAMP_TIER_DEVICE), stats.hits);
	assert_int_equal(recording_count(&whole, VRAMP_TRACE_MISS, VRAMP_TIER_DEVICE),
			 stats.misses);
	assert_int_equal(recording_count(&whole, VRAMP_TRACE_HIT, VRAMP_TIER_HOST),
			 stats.host_hits);
	assert_int_equal(recording_count(&whole, VRAMP_TRACE_EVICT, VRAMP_TIER_DEVICE),
			 stats.evictions);
	assert_int_equal(recording_count(&whole, VRAMP_TRACE_RELEASE, VRAMP_TIER_DEVICE), 1501);
	assert_true(recording_count(&whole, VRAMP_TRACE_MOVE, VRAMP_TIER_DEVICE) > 0);
	assert_int_equal(recording_bytes(&whole, VRAMP_TRACE_READ), stats.bytes_read);
	assert_int_equal(recording_bytes(&whole, VRAMP_TRACE_UPLOAD), stats.bytes_uploaded);
	for (size_t i = 0; i < whole.info.events; i++) {
		if (whole.events[i].tier == VRAMP_TIER_DEVICE)
			peak = max_u64(peak, whole.events[i].resident_bytes);
	}
	assert_int_equal(peak, stats.peak_device_bytes);
	check_names(*state, &whole);
	recording_free(&whole);
}

static void test_a_wrapped_ring_names_its_pages(void **state)
{
	struct vramp_stats stats = churn(*state, 256 * KIB, 1500);
	struct recording ring;
	uint64_t resident = 0;
	bool pinned = false;

	recording_read(&ring, "t");
	assert_int_equal(ring.info.flags, VRAMP_TRACE_RING | VRAMP_TRACE_WRAPPED);
	assert_true(ring.info.events_lost > 5000);
	assert_int_equal(ring.info.unnamed_bytes[VRAMP_TIER_DEVICE], 0);
	assert_int_equal(recording_find(&ring, VRAMP_TRACE_BUDGET, 0)->bytes, PAGE);
	check_names(*state, &ring);
	for (size_t i = 0; i < ring.info.events; i++) {
		const struct vramp_trace_event *event = &ring.events[i];

		if (event->tier != VRAMP_TIER_DEVICE || event->kind != VRAMP_TRACE_PLACE)
			continue;
		resident = event->resident_bytes;
		/* No event has named it since the first. */
		pinned |= !strcmp(recording_page(&ring, event->page).label, "page 0");
	}
	assert_true(pinned);
	assert_int_equal(resident, stats.device_bytes);
	recording_free(&ring);
}

static const char *label_of(const struct recording *recording, uint32_t kind, uint32_t reason)
{
	return recording_page(recording, recording_find(recording, kind, reason)->page).label;
}

static void test_reasons_for_evictions(void **state)
{
	struct rig *rig = *state;
	struct recording recording;
	uint32_t pool;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .policy = "lru", .trace = "t"));
	rig_define(rig, "ABCDE", PAGE);
	rig_use(rig, "ABC");
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, PAGE, NULL));
	assert_ok(vramp_clear(rig->cache));
	rig_use(rig, "D");
	assert_ok(vramp_forget(rig->cache, KEY('D'), 1));
	assert_ok(vramp_pool_create(rig->cache, 4096, 2, OPTIONS(pool, .label = "experts"), &pool));
	assert_ok(rig_define_in(rig, 'P', 100, pool));
	rig_use(rig, "P");
	assert_ok(vramp_pool_resize(rig->cache, pool, 3));

	recording_read(&recording, "t");
	assert_string_equal(label_of(&recording, VRAMP_TRACE_EVICT, VRAMP_TRACE_FOR_ROOM),
			    "page A");
	assert_string_equal(label_of(&recording, VRAMP_TRACE_EVICT, VRAMP_TRACE_FOR_BUDGET),
			    "page B");
	assert_string_equal(label_of(&recording, VRAMP_TRACE_EVICT, VRAMP_TRACE_FOR_CLEAR),
			    "page C");
	assert_string_equal(label_of(&recording, VRAMP_TRACE_EVICT, VRAMP_TRACE_FOR_FORGET),
			    "page D");
	assert_string_equal(label_of(&recording, VRAMP_TRACE_EVICT, VRAMP_TRACE_FOR_POOL),
			    "page P");
	assert_int_equal(recording_find(&recording, VRAMP_TRACE_EVICT, VRAMP_TRACE_FOR_POOL)->flags,
			 VRAMP_TRACE_IN_POOL);
	assert_int_equal(recording_count(&recording, VRAMP_TRACE_BUDGET, VRAMP_TIER_DEVICE), 2);
	assert_int_equal(recording_page(&recording, 4).kind, VRAMP_TRACE_POOL);
	assert_int_equal(recording_page(&recording, 4).bytes, 2 * 4096);
	assert_int_equal(recording_find(&recording, VRAMP_TRACE_FALLBACK, 0)->value &
				 ~rig_stats(rig).fallbacks,
			 0);
	recording_free(&recording);
}

static void test_a_stall_and_its_failure(void **state)
{
	const struct vramp_trace_event *stall;
	struct rig *rig = *state;
	struct recording recording;
	uint64_t held, lease;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .trace = "t"));
	rig_define(rig, "AB", PAGE);
	held = rig_hold(rig, PAGES('A'));
	assert_fails(rig_acquire(rig, PAGES('B'),
				 OPTIONS(acquire, .owner = "late", .timeout_ms = 10 * BRIEF_MS),
				 &lease, NULL),
		     ETIMEDOUT, "no room");
	assert_ok(vramp_release(rig->cache, held));

	recording_read(&recording, "t");
	stall = recording_find(&recording, VRAMP_TRACE_STALL, VRAMP_TRACE_FOR_ROOM);
	assert_string_equal(stall->owner, "late");
	assert_int_equal(
		stall->time_ns - stall->duration_ns,
		recording_find(&recording, VRAMP_TRACE_WAIT, VRAMP_TRACE_FOR_ROOM)->time_ns);
	assert_in_range(stall->duration_ns, 1, rig_stats(rig).stall_ns);
	assert_int_equal(recording_find(&recording, VRAMP_TRACE_FAILURE, 0)->value, ETIMEDOUT);
	assert_true(recording_find(&recording, VRAMP_TRACE_RELEASE, 0)->duration_ns >
		    stall->duration_ns);
	recording_free(&recording);
}

static void test_written_pages(void **state)
{
	struct rig *rig = *state;
	struct recording recording;
	struct vramp_stats stats;

	rig_open(rig,
		 OPTIONS(cache, .device_budget = PAGE, .host_budget = 4 * PAGE, .trace = "t",
			 .store = "store", .store_namespace = "test", .store_budget = 16 * PAGE));
	for (int page = 'A'; page <= 'E'; page++)
		assert_ok(rig_create(rig, page, PAGE, 0));
	rig_write(rig, "ABCDE", rig->streams[0]);
	assert_ok(vramp_flush(rig->cache, 0));
	rig_use(rig, "A");
	stats = rig_stats(rig);

	recording_read(&recording, "t");
	assert_int_equal(recording_find(&recording, VRAMP_TRACE_LEASE, 0)->flags,
			 VRAMP_TRACE_WRITES);
	assert_int_equal(recording_count(&recording, VRAMP_TRACE_WRITE_BACK, VRAMP_TIER_HOST), 5);
	assert_int_equal(recording_bytes(&recording, VRAMP_TRACE_STORE), 5 * PAGE);
	assert_int_equal(recording_bytes(&recording, VRAMP_TRACE_FETCH), stats.bytes_fetched);
	assert_string_equal(label_of(&recording, VRAMP_TRACE_FETCH, 0), "page A");
	recording_free(&recording);
}

static void test_an_arena_of_a_program(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;
	struct recording recording;
	struct vramp_graph *graph;
	struct vramp_run *run;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .trace = "t"));
	assert_ok(sketch_try("x; a:4096 = f x; r = g a; r", &graph));
	assert_ok(vramp_program_prepare(rig->cache, (struct vramp_program_key){ .id = 1 }, graph,
					NULL, NULL, &program));
	vramp_graph_close(graph);
	assert_ok(vramp_run_begin(program, NULL, &run));
	assert_ok(vramp_run_end(run));
	vramp_program_close(program);

	recording_read(&recording, "t");
	assert_int_equal(recording_page(&recording, 0).kind, VRAMP_TRACE_ARENA);
	assert_int_equal(recording_bytes(&recording, VRAMP_TRACE_PLACE), 4096);
	recording_free(&recording);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(test_events_add_up_to_the_counters),
		rig_test(test_a_wrapped_ring_names_its_pages),
		rig_test(test_reasons_for_evictions),
		rig_test(test_a_stall_and_its_failure),
		rig_test(test_written_pages),
		rig_test(test_an_arena_of_a_program),
	};

	return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
