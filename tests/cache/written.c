// SPDX-License-Identifier: MIT
/* Written pages between the device and the host tier. */
#include "tests/cache/rig.h"

#define KEEP 0
#define NOW VRAMP_NO_STREAM
#define WRITING(...) OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE, __VA_ARGS__)

/* The host tier has room for `host_room` pages beside its staging. */
static void open_with(struct rig *rig, uint64_t room, uint64_t host_room, const char *letters,
		      uint32_t flags)
{
	rig_open(rig, OPTIONS(cache, .device_budget = room * PAGE, .policy = "lru",
			      .host_budget = host_room * PAGE));
	for (; *letters; letters++)
		assert_ok(rig_create(rig, *letters, PAGE, flags));
}

static const char *discarded(struct rig *rig)
{
	static char letters[9];
	struct vramp_key keys[8];
	uint64_t missed;
	size_t count;

	assert_ok(vramp_discarded(rig->cache, keys, 8, &count, &missed));
	assert_int_equal(missed, 0);
	for (size_t i = 0; i < count; i++)
		letters[i] = (char)keys[i].low;
	letters[count] = 0;
	return letters;
}

static void pages_come_back_from_the_host_as_last_written(void **state)
{
	struct rig *rig = *state;

	open_with(rig, 2, 4, "ABCD", KEEP);
	rig_write(rig, "ABCD", rig->streams[0]);
	rig_use(rig, "ABCD");
	rig_write(rig, "CAAB", rig->streams[1]);
	rig_use(rig, "DCBA");
	/* At most one for each write. Which pages leave, and so how many, depends on timing. */
	assert_in_range(rig_stats(rig).write_backs, 4, 8);
	assert_int_equal(rig_stats(rig).discards, 0);
}

static void a_page_tells_its_size(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[] = { key_of('A'), key_of('B'), key_of('C') };
	uint64_t bytes[3];

	open_with(rig, 2, 0, "A", KEEP);
	assert_ok(rig_create(rig, 'B', 3, KEEP));
	assert_ok(vramp_page_bytes(rig->cache, keys, 2, bytes));
	assert_int_equal(bytes[0], PAGE);
	assert_int_equal(bytes[1], 3);
	assert_int_equal(vramp_page_bytes(rig->cache, keys, 3, bytes), -ENOENT);
	assert_int_equal(vramp_page_bytes(rig->cache, keys, 2, NULL), -EINVAL);
}

static void nothing_is_copied_while_everything_fits(void **state)
{
	struct rig *rig = *state;

	open_with(rig, 2, 0, "AB", KEEP);
	rig_write(rig, "ABAB", rig->streams[0]);
	rig_use(rig, "AB");
	assert_ok(vramp_clear(rig->cache));
	assert_on_device(rig, "AB");
	assert_int_equal(rig_stats(rig).bytes_uploaded + rig_stats(rig).bytes_downloaded, 0);
	assert_int_equal(rig_stats(rig).device_dirty_bytes, 2 * PAGE);
}

static void old_pages_are_cleaned_before_a_miss_needs_them(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_with(rig, 4, 5, "ABCDE", KEEP);
	rig_write(rig, "ABCD", rig->streams[0]);
	await(rig_stats(rig).device_dirty_bytes == PAGE);
	assert_string_equal(rig_letters(rig, VRAMP_ON_HOST), "ABC");
	assert_ok(rig_acquire(rig, PAGES('E'), WRITING(.timeout_ms = VRAMP_NO_WAIT), &lease, NULL));
	assert_ok(vramp_release(rig->cache, lease));
}

static void waiting_for_a_writer_holds_up_no_page_with_a_source(void **state)
{
	struct rig *rig = *state;
	struct caller reader, other;
	uint64_t held;

	open_with(rig, 2, 0, "A", KEEP);
	rig_define(rig, "R", PAGE);
	rig_write(rig, "A", NOW);
	assert_ok(rig_acquire(rig, PAGES('A'), WRITING(), &held, NULL));
	caller_start(&reader, rig, PAGES('A'), 0);
	await(rig_stats(rig).waiters == 1);
	caller_start(&other, rig, PAGES('R'), 0);
	caller_finish(&other);
	assert_false(reader.done);
	assert_ok(vramp_release(rig->cache, held));
	caller_finish(&reader);
}

static void misuse_is_refused_by_name(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_with(rig, 2, 2, "A", KEEP);
	rig_define(rig, "R", PAGE);
	assert_fails(rig_create(rig, 'A', PAGE, KEEP), EEXIST, "page A");
	assert_fails(rig_create(rig, 'B', 0, KEEP), EINVAL, "not 0");
	assert_fails(vramp_create(rig->cache, key_of('B'), VRAMP_PAGE_MAX_BYTES + 1, NULL), E2BIG,
		     "512 GiB");
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), ENODATA, "never written");
	assert_fails(vramp_seal(rig->cache, key_of('A')), ENODATA, "page A");
	assert_fails(rig_acquire(rig, PAGES('A', 'R'), WRITING(), &lease, NULL), EROFS, "page R");
	assert_fails(vramp_flush(rig->cache, 0), ENOTSUP, "no store");
	assert_ok(vramp_prefetch(rig->cache, KEY('A'), 1, NULL));
	assert_on_device(rig, "");

	rig_write(rig, "A", NOW);
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, OPTIONS(pin, .owner = "graph"), NULL));
	assert_fails(rig_acquire(rig, PAGES('A'), WRITING(), &lease, NULL), EBUSY,
		     "graph has pinned");
	assert_ok(vramp_unpin(rig->cache, KEY('A'), 1, OPTIONS(pin, .owner = "graph")));
	assert_ok(rig_acquire(rig, PAGES('A'), WRITING(.owner = "caster"), &lease, NULL));
	assert_fails(vramp_seal(rig->cache, key_of('A')), EBUSY, "caster has leased");
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(vramp_seal(rig->cache, key_of('A')));
	assert_fails(rig_acquire(rig, PAGES('A'), WRITING(), &lease, NULL), EROFS, "page A");
	rig_use(rig, "A");
}

static void a_write_lease_is_exclusive(void **state)
{
	struct rig *rig = *state;
	struct caller reader;
	uint64_t held, lease;

	open_with(rig, 2, 0, "A", KEEP);
	rig_write(rig, "A", NOW);
	held = rig_hold(rig, PAGES('A'));
	assert_fails(rig_acquire(rig, PAGES('A'), WRITING(.timeout_ms = BRIEF_MS), &lease, NULL),
		     ETIMEDOUT, "has leased");
	assert_ok(vramp_release(rig->cache, held));
	assert_ok(rig_acquire(rig, PAGES('A', 'A'), WRITING(.owner = "writer"), &held, NULL));
	assert_fails(
		rig_acquire(rig, PAGES('A'), WRITING(.timeout_ms = VRAMP_NO_WAIT), &lease, NULL),
		EAGAIN, "writer has leased");
	caller_start(&reader, rig, PAGES('A'), 0);
	await(rig_stats(rig).waiters == 1);
	assert_ok(vramp_release(rig->cache, held));
	caller_finish(&reader);
}

/* A kernel that changes a page, held up until the test lets it go. */
static void write_slowly(struct rig *rig, const struct fake_cuda *fake, const char *letter)
{
	fake->hold_stream(rig->streams[0], true);
	rig_write(rig, letter, rig->streams[0]);
}

static void a_reader_follows_a_released_writer_on_the_device(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease, other;

	open_with(rig, 1, 0, "A", KEEP);
	write_slowly(rig, fake, "AA");
	assert_ok(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .stream = rig->streams[1]), &lease,
			      NULL));
	assert_fails(vramp_stream_wait(rig->device, rig->streams[1], BRIEF_MS), ETIMEDOUT, "");
	assert_fails(rig_acquire(rig, PAGES('A'),
				 OPTIONS(acquire, .stream = NOW, .timeout_ms = BRIEF_MS), &other,
				 NULL),
		     ETIMEDOUT, "writer released");
	fake->hold_stream(rig->streams[0], false);
	assert_ok(vramp_release(rig->cache, lease));
	rig_use(rig, "A");
}

static void a_writer_follows_a_released_reader_on_the_device(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	open_with(rig, 1, 0, "A", KEEP);
	rig_write(rig, "A", NOW);
	assert_ok(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      NULL));
	fake->hold_stream(rig->streams[0], true);
	fake->compute(rig->streams[0], 1);
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(rig_acquire(rig, PAGES('A'), WRITING(.stream = rig->streams[1]), &lease, NULL));
	assert_fails(vramp_stream_wait(rig->device, rig->streams[1], BRIEF_MS), ETIMEDOUT, "");
	fake->hold_stream(rig->streams[0], false);
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_write_back_waits_for_its_writer(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct caller miss;

	open_with(rig, 1, 1, "A", KEEP);
	rig_define(rig, "R", PAGE);
	write_slowly(rig, fake, "A");
	caller_start(&miss, rig, PAGES('R'), BRIEF_MS);
	assert_int_equal(caller_join(&miss), -ETIMEDOUT);
	assert_int_equal(rig_stats(rig).write_backs, 0);
	fake->hold_stream(rig->streams[0], false);
	rig_use(rig, "RA");
}

static void neither_a_writer_nor_a_miss_disturbs_a_write_back(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	open_with(rig, 1, 2, "AB", KEEP);
	fake->hold_copies(FAKE_CUDA_DOWNLOADS);
	rig_write(rig, "A", NOW);
	await(rig_where(rig, 'A') & VRAMP_PENDING);
	assert_fails(rig_acquire(rig, PAGES('A'), WRITING(.timeout_ms = BRIEF_MS), &lease, NULL),
		     ETIMEDOUT, "page A");
	assert_fails(rig_acquire(rig, PAGES('B'), WRITING(.timeout_ms = BRIEF_MS), &lease, NULL),
		     ETIMEDOUT, "no other copy");
	fake->hold_copies(0);
	rig_write(rig, "AB", NOW);
	rig_use(rig, "AB");
}

static void a_failed_download_keeps_the_page(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	open_with(rig, 1, 2, "AB", KEEP);
	(fake->fail)("cuMemcpyDtoHAsync", 0, FAKE_CUDA_INVALID_VALUE);
	rig_write(rig, "A", NOW);
	assert_fails(rig_acquire(rig, PAGES('B'), WRITING(), &lease, NULL), ENOSPC,
		     "no other copy");
	assert_in_range(rig_stats(rig).failed_loads, 1, 2);
	(fake->fail)(NULL, 0, 0);
	rig_write(rig, "B", NOW);
	rig_use(rig, "AB");
}

static void kept_pages_fail_for_room_and_are_never_lost(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_with(rig, 2, 1, "AB", KEEP);
	assert_fails(rig_create(rig, 'C', 1, KEEP), ENOSPC, "cannot be kept beside 4194304");
	rig_define(rig, "L", 2 * PAGE);
	rig_write(rig, "AB", rig->streams[0]);
	assert_fails(rig_acquire(rig, PAGES('L'), NULL, &lease, NULL), ENOSPC,
		     "the host tier cannot take them");
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0, NULL), EBUSY, "");
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, 0, NULL), EBUSY,
		     "no other copy");
	rig_use(rig, "AB");
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	rig_use(rig, "LB");
	assert_ok(rig_create(rig, 'C', 1, KEEP));
}

static void discardable_pages_make_way_and_are_reported(void **state)
{
	struct rig *rig = *state;
	struct vramp_key members[] = { key_of('A'), key_of('D') };
	uint64_t lease;
	size_t count;

	open_with(rig, 1, 0, "ABCD", VRAMP_PAGE_DISCARDABLE);
	assert_ok(vramp_group_add(rig->cache, key_of(1), 2, members, 2, NULL));
	rig_write(rig, "ABC", rig->streams[0]);
	assert_string_equal(discarded(rig), "AB");
	assert_string_equal(discarded(rig), "");
	assert_int_equal(rig_stats(rig).discards, 2);
	assert_int_equal(rig_where(rig, 'A'), VRAMP_UNKNOWN);
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), ENOENT, "");
	assert_fails(vramp_group_get(rig->cache, key_of(1), members, 2, &count), ENOENT, "group");
	assert_ok(rig_create(rig, 'A', PAGE, VRAMP_PAGE_DISCARDABLE));
	rig_use(rig, "C");
}

static void the_queue_of_discards_says_what_it_missed(void **state)
{
	struct rig *rig = *state;
	const uint64_t total = VRAMP_MAX_DISCARDED + 10;
	struct vramp_span span = { (uintptr_t) "x", 0, 1, VRAMP_TIER_HOST, 0 };
	struct vramp_item *items = test_calloc(total, sizeof(*items));
	uint64_t ticket, missed;
	struct vramp_key first;
	size_t count;

	rig_open(rig, OPTIONS(cache, .host_budget = 4 * KIB * 16, .policy = "fifo"));
	for (uint64_t i = 0; i < total; i++)
		items[i] = (struct vramp_item){ key_of(i), &span, 1, sizeof(span), 0, NULL };
	for (uint64_t round = 0; round < 2; round++) {
		assert_ok(vramp_put(rig->cache, items, round ? 256 : total, sizeof(*items),
				    OPTIONS(transfer, .flags = VRAMP_PAGE_DISCARDABLE), &ticket));
		assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	}
	assert_ok(vramp_discarded(rig->cache, &first, 1, &count, &missed));
	assert_int_equal(missed, 10);
	assert_int_equal(first.low, 10);
	assert_int_equal(rig_stats(rig).pages, 256);
	test_free(items);
}

static void written_pages_survive_a_budget_of_nothing(void **state)
{
	struct rig *rig = *state;

	open_with(rig, 3, 3, "ABC", KEEP);
	rig_write(rig, "ABC", rig->streams[0]);
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0, NULL));
	assert_string_equal(rig_letters(rig, VRAMP_ON_HOST), "ABC");
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, PAGE, NULL));
	rig_use(rig, "ABC");
}

/* Z fits beside the written page B only once that has moved. */
static void leave_holes_around_b(struct rig *rig, uint32_t flags)
{
	struct vramp_key gaps[] = { key_of('A'), key_of('C') };

	open_with(rig, 2, 0, "B", flags);
	rig_define(rig, "AC", PAGE / 2);
	rig_use(rig, "A");
	rig_write(rig, "B", NOW);
	rig_use(rig, "C");
	assert_ok(vramp_forget(rig->cache, gaps, 2));
	rig_define(rig, "Z", PAGE);
}

static void dirty_pages_are_moved_to_join_holes(void **state)
{
	struct rig *rig = *state;

	leave_holes_around_b(rig, KEEP);
	rig_use(rig, "ZB");
	assert_int_equal(rig_stats(rig).bytes_moved_on_device, PAGE);
}

static void a_move_that_the_driver_refuses_goes_by_way_of_the_host(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);

	leave_holes_around_b(rig, KEEP);
	(fake->fail)("cuMemcpyDtoDAsync", 0, FAKE_CUDA_INVALID_VALUE);
	rig_use(rig, "ZB");
	assert_int_equal(rig_stats(rig).bytes_moved_on_device, PAGE);
}

static void a_failed_move_loses_no_page(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	for (uint32_t flags = KEEP; flags <= VRAMP_PAGE_DISCARDABLE;
	     flags += VRAMP_PAGE_DISCARDABLE) {
		leave_holes_around_b(rig, flags);
		(fake->fail)("cuMemcpyDto*", 0, FAKE_CUDA_INVALID_VALUE);
		assert_int_not_equal(rig_acquire(rig, PAGES('Z', 'B'), NULL, &lease, NULL), 0);
		assert_fails(rig_acquire(rig, PAGES('B'), NULL, &lease, NULL), EINVAL, "cuMemcpy");
		(fake->fail)(NULL, 0, 0);
		assert_string_equal(discarded(rig), "");
		assert_int_equal(rig_stats(rig).device_dirty_bytes, PAGE);
		rig_use(rig, "BZB");
	}
}

static void a_pool_takes_written_pages(void **state)
{
	struct rig *rig = *state;
	uint32_t pool;

	open_with(rig, 2, 3, "", KEEP);
	assert_ok(vramp_pool_create(rig->cache, PAGE, 1, NULL, &pool));
	for (int letter = 'A'; letter <= 'C'; letter++) {
		rig->sizes[letter] = PAGE - 1;
		assert_ok(vramp_create(rig->cache, key_of(letter), PAGE - 1,
				       OPTIONS(page, .pool = pool)));
	}
	rig_write(rig, "ABC", rig->streams[0]);
	assert_ok(vramp_pool_resize(rig->cache, pool, 2));
	rig_use(rig, "CBA");
}

static void sealed_pages_stream_along_an_order(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[8];

	rig_open(rig, OPTIONS(cache, .device_budget = 4 * PAGE, .host_budget = 16 * PAGE));
	for (int i = 0; i < 8; i++) {
		assert_ok(rig_create(rig, 'A' + i, PAGE, KEEP));
		keys[i] = key_of('A' + i);
	}
	assert_ok(vramp_set_order(rig->cache, keys, NULL, 8));
	rig_write(rig, "ABCDEFGH", rig->streams[0]);
	for (int i = 0; i < 8; i++)
		assert_ok(vramp_seal(rig->cache, keys[i]));
	rig_use(rig, "ABCDEFGHABCDEFGHABCDEFGH");
	assert_in_range(rig_stats(rig).misses_prefetched, 8, 24);
	assert_in_range(rig_stats(rig).write_backs, 6, 8);
}

static void a_page_that_its_own_acquire_discards_is_a_miss(void **state)
{
	struct vramp_key order[] = { key_of('R'), key_of('S'), key_of('T'), key_of('U') };
	struct rig *rig = *state;
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = PAGE));
	rig_define(rig, "RSTU", PAGE / 2 + 1);
	assert_ok(vramp_set_order(rig->cache, order, NULL, ARRAY_SIZE(order)));
	assert_ok(rig_create(rig, 'A', PAGE, VRAMP_PAGE_DISCARDABLE));
	rig_write(rig, "A", NOW);
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0, NULL));
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 2 * PAGE, NULL));
	assert_int_equal(rig_where(rig, 'A'), VRAMP_ON_HOST);
	/* The order is planned anew, and takes the host tier. */
	assert_fails(rig_acquire(rig, PAGES('R', 'A'), NULL, &lease, NULL), ENOENT, "discarded");
	assert_string_equal(discarded(rig), "A");
}

static void a_dead_device_names_the_pages_that_it_took(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct caller waiter;

	open_with(rig, 1, 1, "A", KEEP);
	rig_define(rig, "R", PAGE);
	fake->hold_copies(FAKE_CUDA_DOWNLOADS);
	rig_write(rig, "A", NOW);
	caller_start(&waiter, rig, PAGES('R'), 0);
	await(rig_stats(rig).waiters == 1);
	fake->crash();
	assert_int_equal(caller_join(&waiter), -EIO);
	assert_fails(vramp_cache_close(rig->cache), EIO, "\"page A\" was lost");
	rig->cache = NULL;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(pages_come_back_from_the_host_as_last_written),
		rig_test(a_page_tells_its_size),
		rig_test(nothing_is_copied_while_everything_fits),
		rig_test(old_pages_are_cleaned_before_a_miss_needs_them),
		rig_test(waiting_for_a_writer_holds_up_no_page_with_a_source),
		rig_test(misuse_is_refused_by_name),
		rig_test(a_write_lease_is_exclusive),
		rig_test(a_reader_follows_a_released_writer_on_the_device),
		rig_test(a_writer_follows_a_released_reader_on_the_device),
		rig_test(a_write_back_waits_for_its_writer),
		rig_test(neither_a_writer_nor_a_miss_disturbs_a_write_back),
		rig_test(a_failed_download_keeps_the_page),
		rig_test(kept_pages_fail_for_room_and_are_never_lost),
		rig_test(discardable_pages_make_way_and_are_reported),
		rig_test(the_queue_of_discards_says_what_it_missed),
		rig_test(written_pages_survive_a_budget_of_nothing),
		rig_test(dirty_pages_are_moved_to_join_holes),
		rig_test(a_move_that_the_driver_refuses_goes_by_way_of_the_host),
		rig_test(a_failed_move_loses_no_page),
		rig_test(a_pool_takes_written_pages),
		rig_test(sealed_pages_stream_along_an_order),
		rig_test(a_page_that_its_own_acquire_discards_is_a_miss),
		rig_test(a_dead_device_names_the_pages_that_it_took),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
