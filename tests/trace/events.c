// SPDX-License-Identifier: MIT
/* What a trace says, set beside what the cache did. */
#include <stdio.h>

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(test_events_add_up_to_the_counters),
		rig_test(test_a_wrapped_ring_names_its_pages),
	};

	return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
