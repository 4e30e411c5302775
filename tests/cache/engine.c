// SPDX-License-Identifier: MIT
/* What the transfer engine promises: priorities, moves that stop nobody, and borrowed staging. */
#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define NOW OPTIONS(acquire, .stream = VRAMP_NO_STREAM, .timeout_ms = VRAMP_NO_WAIT)
#define IN_HOST_TIER OPTIONS(pin, .tier = VRAMP_TIER_HOST, .stream = VRAMP_NO_STREAM)
/* No put or get here has this size, and the pages that are to move do. */
#define MOVED_BYTES (MIB - 256)

static atomic_bool moves_are_stopped, a_move_waits;

void *__real_memmove(void *target, const void *source, size_t bytes);
void *__wrap_memmove(void *target, const void *source, size_t bytes);

void *__wrap_memmove(void *target, const void *source, size_t bytes)
{
	for (; bytes == MOVED_BYTES && moves_are_stopped; pause_briefly())
		a_move_waits = true;
	return __real_memmove(target, source, bytes);
}

static uint64_t start(struct rig *rig, bool is_put, int number, const void *memory, uint64_t offset,
		      uint64_t bytes, uint64_t page_bytes)
{
	struct vramp_span span = { (uintptr_t)memory, offset, bytes, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key_of(number), &span, 1, sizeof(span), page_bytes, NULL };
	uint64_t ticket;

	assert_ok((is_put ? vramp_put : vramp_get)(rig->cache, &item, 1, sizeof(item), NULL,
						   &ticket));
	return ticket;
}

static int finish(struct rig *rig, uint64_t ticket)
{
	int32_t status;

	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, NULL, &status));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
	return status;
}

static uint64_t start_put(struct rig *rig, int number, uint64_t bytes)
{
	rig->sizes[number] = bytes;
	return start(rig, true, number, rig_bytes(rig, number), 0, bytes, 0);
}

static void put(struct rig *rig, int number, uint64_t bytes)
{
	assert_int_equal(finish(rig, start_put(rig, number, bytes)), 0);
}

static void assert_gets(struct rig *rig, int number)
{
	static char found[2 * PAGE];

	assert_int_equal(finish(rig, start(rig, false, number, found, 0, rig->sizes[number], 0)),
			 0);
	assert_memory_equal(found, rig_bytes(rig, number), rig->sizes[number]);
}

static void a_miss_overtakes_prefetches_from_the_host_tier_and_from_files(void **state)
{
	struct vramp_key ahead[] = { key_of('A'), key_of('B') };
	struct rig *rig = *state;

	for (int from_host = 0; from_host < 2; from_host++) {
		const struct fake_cuda *fake = rig_need_fake(rig, NULL);
		uint64_t lease, address;

		rig_open(rig, OPTIONS(cache, .device_budget = 3 * PAGE, .host_budget = 32 * MIB));
		rig_define(rig, "ABC", PAGE);
		assert_ok(vramp_pin(rig->cache, ahead, from_host ? 2 : 0, IN_HOST_TIER, NULL));
		fake->hold_copies(FAKE_CUDA_UPLOADS);
		assert_ok(vramp_prefetch(rig->cache, ahead, 2, NULL));
		await(fake->stats().queued && rig_stats(rig).bytes_read == 2 * PAGE);
		assert_ok(rig_acquire(rig, PAGES('C'), OPTIONS(acquire, .stream = rig->streams[0]),
				      &lease, &address));
		/* Its upload is queued, and theirs are not. */
		assert_on_device(rig, "C");
		fake->hold_copies(0);
		assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
		assert_page_at(rig, 'C', address);
		assert_ok(vramp_release(rig->cache, lease));
		await(!strcmp(rig_letters(rig, VRAMP_ON_DEVICE), "ABC"));
		rig_use(rig, "AB");
		assert_int_equal(rig_stats(rig).bytes_uploaded, 3 * PAGE);
	}
}

static void a_miss_takes_the_room_of_a_prefetch_that_is_half_queued(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct vramp_key both[] = { key_of('A'), key_of('B') };
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 32 * MIB));
	rig_define(rig, "AB", PAGE);
	assert_ok(vramp_pin(rig->cache, both, 2, IN_HOST_TIER, NULL));
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	assert_ok(vramp_prefetch(rig->cache, KEY('A'), 1, NULL));
	assert_ok(rig_acquire(
		rig, PAGES('B'),
		OPTIONS(acquire, .stream = rig->streams[0], .timeout_ms = VRAMP_NO_WAIT), &lease,
		NULL));
	assert_int_equal(rig_stats(rig).prefetches_dropped, 1);
	fake->hold_copies(0);
	assert_ok(vramp_release(rig->cache, lease));
	rig_use(rig, "BA");
}

static void a_read_whose_room_is_needed_is_no_longer_paced(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 32 * MIB));
	rig_define(rig, "AB", PAGE);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	assert_ok(vramp_prefetch(rig->cache, KEY('A'), 1, NULL));
	await(rig_stats(rig).bytes_read == PAGE);
	assert_ok(rig_acquire(rig, PAGES('B'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      NULL));
	fake->hold_copies(0);
	assert_ok(vramp_release(rig->cache, lease));
	rig_use(rig, "BA");
}

static void a_hit_does_not_wait_for_a_compaction_of_the_host_tier(void **state)
{
	struct vramp_key gaps[] = { key_of('A'), key_of('C') };
	struct rig *rig = *state;
	uint64_t lease, ticket;

	rig_open(rig,
		 OPTIONS(cache, .device_budget = PAGE, .host_budget = 3 * MOVED_BYTES + 4 * KIB));
	rig_define(rig, "H", KIB);
	rig_use(rig, "H");
	for (int page = 'A'; page <= 'C'; page++)
		put(rig, page, MOVED_BYTES - 1);
	assert_ok(vramp_forget(rig->cache, gaps, 2));
	moves_are_stopped = true;
	ticket = start_put(rig, 'D', 2 * MOVED_BYTES);
	await(a_move_waits);
	assert_ok(rig_acquire(rig, PAGES('H'), NOW, &lease, NULL));
	assert_ok(vramp_release(rig->cache, lease));
	/* The page that is on its way is not to be had yet. */
	assert_int_equal(vramp_pin(rig->cache, KEY('B'), 1,
				   OPTIONS(pin, .tier = VRAMP_TIER_HOST, .timeout_ms = BRIEF_MS),
				   NULL),
			 -ETIMEDOUT);
	moves_are_stopped = false;
	assert_int_equal(finish(rig, ticket), 0);
	assert_gets(rig, 'B');
	assert_gets(rig, 'D');
}

/*
 * Starts an acquire of Z that is stuck in its move of the written page B, beside H. So short a
 * slide goes through ordinary memory, and the driver blocks in such a copy.
 */
static const struct fake_cuda *stall_a_move(struct rig *rig, struct caller *mover)
{
	struct vramp_key gaps[] = { key_of('A'), key_of('C') };
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "HAC", KIB);
	assert_ok(rig_create(rig, 'B', PAGE - 3 * KIB, 0));
	lease = rig_hold(rig, PAGES('H'));
	rig_use(rig, "A");
	rig_write(rig, "B", VRAMP_NO_STREAM);
	rig_use(rig, "C");
	assert_ok(vramp_forget(rig->cache, gaps, 2));
	rig_define(rig, "Z", 2 * KIB);
	fake->hold_copies(FAKE_CUDA_DOWNLOADS);
	caller_start(mover, rig, PAGES('Z'), 0);
	await(rig_stats(rig).bytes_moved_on_device);
	assert_ok(vramp_release(rig->cache, lease));
	return fake;
}

static void a_hit_does_not_wait_for_a_compaction_of_the_device(void **state)
{
	struct rig *rig = *state;
	struct caller mover;
	const struct fake_cuda *fake = stall_a_move(rig, &mover);
	uint64_t lease;

	assert_ok(rig_acquire(rig, PAGES('H'), NOW, &lease, NULL));
	assert_false(mover.done);
	fake->hold_copies(0);
	caller_finish(&mover);
	assert_ok(vramp_release(rig->cache, lease));
	rig_use(rig, "B");
}

static void a_write_back_and_a_read_go_on_after_the_move_that_they_wait_for(void **state)
{
	struct rig *rig = *state;
	struct caller mover;
	const struct fake_cuda *fake = stall_a_move(rig, &mover);

	assert_int_equal(vramp_pin(rig->cache, KEY('B'), 1,
				   OPTIONS(pin, .tier = VRAMP_TIER_HOST, .timeout_ms = BRIEF_MS),
				   NULL),
			 -ETIMEDOUT);
	fake->hold_copies(0);
	caller_finish(&mover);
	await(rig_where(rig, 'B') & VRAMP_ON_HOST);
	assert_gets(rig, 'B');
	assert_false(rig_stats(rig).fallbacks & VRAMP_FALLBACK_PAGEABLE);
}

static void an_acquire_that_will_not_wait_still_makes_its_moves(void **state)
{
	const struct vramp_acquire_options *writing =
		OPTIONS(acquire, .stream = VRAMP_NO_STREAM, .flags = VRAMP_ACQUIRE_WRITE);
	struct rig *rig = *state;
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = PAGE));
	for (uint64_t page = 1000; page < 1000 + PAGE / KIB; page++) {
		assert_ok(vramp_create(rig->cache, key_of(page), KIB, NULL));
		assert_ok(vramp_acquire(rig->cache, KEY(page), 1, writing, &lease, NULL));
		assert_ok(vramp_release(rig->cache, lease));
	}
	for (uint64_t page = 1000; page < 1000 + PAGE / KIB; page += 2)
		assert_ok(vramp_forget(rig->cache, KEY(page), 1));
	rig_define(rig, "Z", PAGE / 2);
	assert_ok(vramp_pin(rig->cache, KEY('Z'), 1, IN_HOST_TIER, NULL));
	assert_ok(rig_acquire(
		rig, PAGES('Z'),
		OPTIONS(acquire, .stream = rig->streams[0], .timeout_ms = VRAMP_NO_WAIT), &lease,
		NULL));
	assert_ok(vramp_release(rig->cache, lease));
	assert_true(rig_stats(rig).bytes_moved_on_device > 900 * KIB);
	rig_use(rig, "Z");
}

static void a_call_that_needs_the_room_of_a_refused_move_is_told(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	rig_open_lru(rig, 1, "W");
	rig_define(rig, "ABCDEFGHIJKLMNOP", PAGE / 16);
	rig_use(rig, "ABCDEFGHIJKLMNOP");
	for (int page = 'A'; page < 'P'; page += 2)
		assert_ok(vramp_forget(rig->cache, KEY(page), 1));
	rig_define(rig, "Z", PAGE / 4);
	(fake->fail)("cuMemcpy*", 0, FAKE_CUDA_INVALID_VALUE);
	assert_fails(rig_acquire(rig, PAGES('Z'), NULL, &lease, NULL), EINVAL, "cuMemcpy");
	assert_fails(rig_acquire(rig, PAGES('W'), NULL, &lease, NULL), EINVAL, "cuMemcpy");
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0, NULL), EINVAL, "cuMemcpy");
	(fake->fail)(NULL, 0, 0);
	rig_use(rig, "BDFHJLNPZW");
}

static void kept_pages_outlast_any_run_of_refused_copies(void **state)
{
	static const char *const calls[] = { "cuMemcpy*", "cuMemcpyDto*", "cuMemcpyHto*" };
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t random = 13;
	int failures = 0;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE));
	for (int round = 0; round < 200; round++) {
		char kept[] = { 'A' + round % 8, 0 };
		uint64_t lease;

		vramp_forget(rig->cache, KEY(*kept), 1);
		assert_ok(rig_create(rig, *kept, 1 + random_below(&random, PAGE / 10), 0));
		rig_write(rig, kept, VRAMP_NO_STREAM);
		assert_ok(rig_define_in(rig, 'Z', PAGE - rig_stats(rig).device_dirty_bytes, 0));
		(fake->fail)(calls[round % 3], random_below(&random, 3), FAKE_CUDA_INVALID_VALUE);
		if (rig_acquire(rig, PAGES('Z'), OPTIONS(acquire, .stream = VRAMP_NO_STREAM),
				&lease, NULL))
			failures++;
		else
			assert_ok(vramp_release(rig->cache, lease));
		(fake->fail)(NULL, 0, 0);
		rig_use(rig, &"ABCDEFGH"[round < 7 ? 8 : 0]);
		assert_ok(vramp_forget(rig->cache, KEY('Z'), 1));
	}
	assert_true(failures > 20 && rig_stats(rig).bytes_moved_on_device > 20 * PAGE);
	assert_int_equal(rig_stats(rig).discards, 0);
}

static void a_shrink_moves_kept_pages_out_of_its_way(void **state)
{
	struct rig *rig = *state;
	uint64_t random = 7;

	for (int round = 0; round < 8; round++) {
		enum vramp_tier tier = round % 2;
		char kept[27] = "", letter[2] = "";

		rig_open(rig, OPTIONS(cache, .device_budget = tier ? PAGE : 3 * PAGE,
				      .host_budget = tier ? 3 * PAGE : 0));
		for (*letter = 'A'; *letter <= 'X'; ++*letter) {
			uint64_t bytes = 128 * KIB + random_below(&random, 128 * KIB);

			if (tier == VRAMP_TIER_HOST) {
				put(rig, *letter, bytes);
				continue;
			}
			assert_ok(rig_create(rig, *letter, bytes, 0));
			rig_write(rig, letter, VRAMP_NO_STREAM);
		}
		for (*letter = 'X'; *letter >= 'A'; --*letter) {
			if (strlen(kept) < 8 && random_below(&random, 2))
				kept[strlen(kept)] = *letter;
			else
				assert_ok(vramp_forget(rig->cache, KEY(*letter), 1));
		}
		assert_ok(vramp_set_budget(rig->cache, tier, PAGE, NULL));
		rig_use(rig, kept);
	}
}

static void puts_have_the_whole_host_budget_even_after_reads(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 8 * PAGE));
	assert_int_equal(rig_stats(rig).host_bytes, 0);
	rig_define(rig, "YZ", PAGE);
	rig_use(rig, "Y");
	assert_true(rig_stats(rig).peak_host_bytes >= PAGE);
	for (int page = 'A'; page <= 'H'; page++)
		put(rig, page, PAGE);
	assert_int_equal(finish(rig, start_put(rig, 'I', 1)), -ENOSPC);
	assert_false(rig_stats(rig).fallbacks & VRAMP_FALLBACK_PAGEABLE);

	/* With no room to borrow, a read goes on, and says how. */
	rig_use(rig, "Z");
	assert_true(rig_stats(rig).fallbacks & VRAMP_FALLBACK_PAGEABLE);
	for (int page = 'A'; page <= 'H'; page++)
		assert_gets(rig, page);
	assert_int_equal(rig_stats(rig).peak_host_bytes, 8 * PAGE);
}

/* Callers size a host budget by this, so the copies that they count on would go if it grew. */
static void staging_is_at_most_half_of_the_host_budget_and_only_while_reading(void **state)
{
	static const uint64_t mebibytes[][2] = { { 3, 0 }, { 4, 2 }, { 100, 50 }, { 260, 128 } };
	struct vramp_extent zeroes = { .memory = "", .bytes = 1, .page_offset = 64 * MIB - 1 };
	struct rig *rig = *state;
	uint64_t lease;

	for (size_t i = 0; i < ARRAY_SIZE(mebibytes); i++) {
		rig_open(rig, OPTIONS(cache, .host_budget = mebibytes[i][0] * MIB));
		assert_ok(vramp_define(rig->cache, key_of(0), &zeroes, 1, sizeof(zeroes), NULL));
		assert_ok(rig_acquire(rig, PAGES(0), OPTIONS(acquire, .stream = VRAMP_NO_STREAM),
				      &lease, NULL));
		assert_ok(vramp_release(rig->cache, lease));
		assert_int_equal(rig_stats(rig).peak_host_bytes, mebibytes[i][1] * MIB);
		await(!rig_stats(rig).host_bytes);
	}
}

static void a_host_tier_with_no_limit_grows_for_its_staging(void **state)
{
	struct rig *rig = *state;

	for (int gaps = 0; gaps < 2; gaps++) {
		rig_open(rig,
			 OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = VRAMP_NO_LIMIT));
		for (int page = 100; page < 164; page++) {
			struct vramp_span span = { (uintptr_t)rig->source.bytes, 0, 256 * KIB,
						   VRAMP_TIER_HOST, 0 };
			struct vramp_item item = { key_of(page), &span, 1, sizeof(span), 0, NULL };
			uint64_t ticket;

			assert_ok(vramp_put(rig->cache, &item, 1, sizeof(item),
					    OPTIONS(transfer, .flags = VRAMP_PAGE_DISCARDABLE),
					    &ticket));
			assert_int_equal(finish(rig, ticket), 0);
		}
		for (int page = 100; gaps && page < 164; page += 2)
			assert_ok(vramp_forget(rig->cache, KEY(page), 1));
		rig_define(rig, "ABCDEFGHIJKLMNOPQRSTUVWXYZ", 200 * KIB);
		rig_use(rig, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
		assert_int_equal(rig_stats(rig).discards, 0);
		assert_false(rig_stats(rig).fallbacks & VRAMP_FALLBACK_PAGEABLE);
	}
}

static void a_read_beside_one_into_the_host_tier_has_staging(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = 32 * MIB));
	rig_define(rig, "AB", 2 * PAGE);
	assert_ok(vramp_prefetch(rig->cache, KEY('A'), 1,
				 OPTIONS(prefetch, .tier = VRAMP_TIER_HOST)));
	rig_use(rig, "A");
	assert_false(rig_stats(rig).fallbacks & VRAMP_FALLBACK_PAGEABLE);
}

static void parts_come_in_any_order_and_none_twice(void **state)
{
	struct rig *rig = *state;
	uint64_t random = 5;
	bool has[4000] = { 0 };

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = PAGE));
	rig->sizes['P'] = sizeof(has);
	for (size_t missing = sizeof(has); missing;) {
		size_t first = random_below(&random, sizeof(has)),
		       most = 1 + random_below(&random, 40), bytes = 0;
		bool overlaps = random_below(&random, 4) == 0 && has[first];

		while (!overlaps && has[first])
			first = (first + 1) % sizeof(has);
		while (bytes < most && first + bytes < sizeof(has) &&
		       (overlaps || !has[first + bytes]))
			bytes++;
		assert_int_equal(finish(rig, start(rig, true, 'P', rig_bytes(rig, 'P') + first,
						   first, bytes, sizeof(has))),
				 overlaps ? -EEXIST : 0);
		memset(has + first, true, overlaps ? 0 : bytes);
		missing -= overlaps ? 0 : bytes;
		assert_int_equal(rig_where(rig, 'P'), missing ? VRAMP_PENDING : VRAMP_ON_HOST);
	}
	assert_gets(rig, 'P');
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_miss_overtakes_prefetches_from_the_host_tier_and_from_files),
		rig_test(a_miss_takes_the_room_of_a_prefetch_that_is_half_queued),
		rig_test(a_read_whose_room_is_needed_is_no_longer_paced),
		rig_test(a_hit_does_not_wait_for_a_compaction_of_the_host_tier),
		rig_test(a_hit_does_not_wait_for_a_compaction_of_the_device),
		rig_test(a_write_back_and_a_read_go_on_after_the_move_that_they_wait_for),
		rig_test(an_acquire_that_will_not_wait_still_makes_its_moves),
		rig_test(a_call_that_needs_the_room_of_a_refused_move_is_told),
		rig_test(kept_pages_outlast_any_run_of_refused_copies),
		rig_test(a_shrink_moves_kept_pages_out_of_its_way),
		rig_test(puts_have_the_whole_host_budget_even_after_reads),
		rig_test(staging_is_at_most_half_of_the_host_budget_and_only_while_reading),
		rig_test(a_host_tier_with_no_limit_grows_for_its_staging),
		rig_test(a_read_beside_one_into_the_host_tier_has_staging),
		rig_test(parts_come_in_any_order_and_none_twice),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
