// SPDX-License-Identifier: MIT
/* Groups: complete or a miss, capped, fixed, and evicted whole. */
#include <malloc.h>

#include "tests/cache/rig.h"

#define FIXED OPTIONS(group, .flags = VRAMP_GROUP_FIXED)

static int add(struct rig *rig, int group, size_t members, const char *letters,
	       const struct vramp_group_options *options)
{
	struct vramp_key keys[16];
	size_t count = strlen(letters);

	for (size_t i = 0; i < count; i++)
		keys[i] = key_of(letters[i]);
	return vramp_group_add(rig->cache, key_of(group), members, keys, count, options);
}

static const char *members(struct rig *rig, int group)
{
	static char letters[17];
	struct vramp_key keys[16];
	size_t count;
	int ret = vramp_group_get(rig->cache, key_of(group), keys, 16, &count);

	if (ret == -ENOENT)
		return "a miss";
	assert_ok(ret);
	for (size_t i = 0; i < count; i++)
		letters[i] = (char)keys[i].low;
	letters[count] = 0;
	return letters;
}

static void open_capped(struct rig *rig, uint64_t room, uint32_t max_groups)
{
	rig_open(rig, OPTIONS(cache, .device_budget = room * PAGE, .policy = "lru",
			      .max_groups = max_groups));
	rig_define(rig, "ABCDEFGH", PAGE);
}

static void a_group_is_a_miss_until_it_has_all_its_distinct_members(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[3];
	size_t count;

	open_capped(rig, 1, 0);
	assert_string_equal(members(rig, 1), "a miss");
	assert_ok(add(rig, 1, 3, "CAC", NULL));
	assert_ok(add(rig, 1, 3, "A", NULL));
	assert_fails(vramp_group_get(rig->cache, key_of(1), keys, 3, &count), ENOENT, "2 of its 3");
	assert_int_equal(count, 2);
	assert_ok(add(rig, 1, 3, "BD", NULL));
	assert_ok(add(rig, 1, 3, "E", NULL));
	assert_string_equal(members(rig, 1), "CAB");
	assert_fails(vramp_group_get(rig->cache, key_of(1), keys, 2, &count), ERANGE, "room for 2");
	assert_int_equal(rig_stats(rig).group_hits, 1);
	assert_int_equal(rig_stats(rig).group_misses, 2);
}

static void bad_additions_change_nothing(void **state)
{
	struct rig *rig = *state;

	open_capped(rig, 1, 0);
	assert_fails(add(rig, 1, 2, "AZ", NULL), ENOENT, "not defined");
	assert_fails(add(rig, 1, 0, "A", NULL), EINVAL, "not 0");
	assert_int_equal(rig_stats(rig).groups, 0);
	assert_ok(add(rig, 1, 2, "A", NULL));
	assert_fails(add(rig, 1, 3, "B", NULL), EEXIST, "of 2 pages, not 3");
	assert_fails(add(rig, 1, 2, "B", FIXED), EEXIST, "fixed");
	assert_string_equal(members(rig, 1), "a miss");
}

static void the_cap_evicts_the_least_recent_group_whole(void **state)
{
	struct rig *rig = *state;

	open_capped(rig, 8, 2);
	rig_use(rig, "ABCD");
	assert_ok(add(rig, 1, 2, "A", NULL));
	assert_ok(add(rig, 2, 3, "BCD", NULL));
	assert_string_equal(members(rig, 1), "a miss"); /* which refreshes it too */
	assert_ok(add(rig, 3, 1, "D", NULL));
	assert_string_equal(members(rig, 2), "a miss");
	assert_on_device(rig, "AD");

	assert_ok(add(rig, 1, 2, "A", NULL)); /* as does adding nothing new */
	assert_ok(add(rig, 4, 1, "E", NULL));
	assert_string_equal(members(rig, 3), "a miss");
	assert_ok(add(rig, 1, 2, "F", NULL));
	assert_string_equal(members(rig, 1), "AF");
	assert_int_equal(rig_stats(rig).group_evictions, 2);
}

static void a_member_takes_its_group_with_it_before_any_other_page(void **state)
{
	struct rig *rig = *state;

	open_capped(rig, 6, 0);
	assert_ok(add(rig, 1, 3, "ABC", NULL));
	assert_ok(add(rig, 2, 3, "DEF", NULL));
	rig_use(rig, "ADBECF");
	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES('G', 'H'))));
	assert_on_device(rig, "DEFGH");
	assert_string_equal(members(rig, 1), "ABC");
}

static void members_stay_for_a_holder_or_a_whole_group(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_capped(rig, 5, 0);
	assert_ok(add(rig, 1, 4, "ABCD", NULL));
	assert_ok(add(rig, 2, 2, "DE", NULL));
	rig_use(rig, "ABCDE");
	lease = rig_hold(rig, PAGES('B'));
	rig_use(rig, "F");
	assert_on_device(rig, "BDEF");
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_fixed_group_is_outside_the_cap_but_inside_the_budget(void **state)
{
	struct rig *rig = *state;

	open_capped(rig, 3, 1);
	assert_ok(add(rig, 1, 2, "", FIXED));
	assert_ok(add(rig, 2, 1, "C", NULL));
	assert_ok(add(rig, 1, 2, "AABH", NULL));
	assert_string_equal(members(rig, 2), "C");
	assert_ok(add(rig, 3, 1, "D", NULL));
	rig_use(rig, "CDE");
	assert_on_device(rig, "ABE");
	assert_string_equal(members(rig, 1), "AB");
	assert_fails(add(rig, 4, 2, "FG", FIXED), ENOSPC, "a fixed group has pinned 4194304");
	assert_string_equal(members(rig, 4), "a miss");
	assert_fails(vramp_forget(rig->cache, KEY('A'), 1), EBUSY, "a fixed group");
	assert_fails(vramp_unpin(rig->cache, KEY('A'), 1, OPTIONS(pin, .owner = "a fixed group")),
		     EINVAL, "no pin");

	assert_ok(vramp_group_forget(rig->cache, key_of(1)));
	assert_int_equal(rig_stats(rig).device_pinned_bytes, 0);
	assert_ok(add(rig, 4, 2, "FG", NULL));
	assert_string_equal(members(rig, 4), "FG");
}

static void forgetting_a_page_ends_its_groups(void **state)
{
	struct rig *rig = *state;

	open_capped(rig, 2, 0);
	assert_ok(add(rig, 1, 2, "AB", NULL));
	assert_ok(add(rig, 2, 2, "CA", NULL));
	assert_ok(add(rig, 3, 2, "BC", NULL));
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	assert_string_equal(members(rig, 1), "a miss");
	assert_fails(vramp_group_forget(rig->cache, key_of(2)), ENOENT, "no such group");
	assert_string_equal(members(rig, 3), "BC");
}

static void *add_every_letter(void *rig)
{
	for (int group = 0; group < 200; group++) {
		for (char letter[2] = "A"; *letter <= 'H'; ++*letter) {
			if (add(rig, group, 8, letter, group % 2 ? FIXED : NULL))
				return rig;
		}
	}
	return NULL;
}

static void threads_that_add_alike_add_each_member_once(void **state)
{
	struct rig *rig = *state;
	pthread_t threads[4];
	void *failed;

	open_capped(rig, 8, 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, add_every_letter, rig), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		assert_int_equal(pthread_join(threads[i], &failed), 0);
		assert_null(failed);
	}
	for (int group = 0; group < 200; group++) {
		assert_string_equal(members(rig, group), "ABCDEFGH");
		assert_ok(vramp_group_forget(rig->cache, key_of(group)));
	}
	assert_int_equal(rig_stats(rig).device_pinned_bytes, 0);
}

static void pins_and_groups_leave_no_bookkeeping_behind(void **state)
{
	const uint64_t pages = 2000;
	struct rig *rig = *state;
	size_t before;

	rig_open_lru(rig, 1, "");
	for (uint64_t i = 0; i < pages; i++) {
		uint64_t lease;

		assert_ok(vramp_define(rig->cache, key_of(i), NULL, 0, sizeof(struct vramp_extent),
				       NULL));
		assert_ok(vramp_acquire(rig->cache, KEY(i), 1,
					OPTIONS(acquire, .stream = VRAMP_NO_STREAM), &lease, NULL));
		assert_ok(vramp_release(rig->cache, lease));
	}
	before = mallinfo2().uordblks;
	if (!before) {
		print_message("this needs the C library's own allocator\n");
		skip();
	}
	for (uint64_t i = 0; i < pages; i += 2) {
		const struct vramp_pin_options *pin = OPTIONS(pin, .stream = VRAMP_NO_STREAM);

		assert_ok(vramp_pin(rig->cache, KEY(i), 1, pin, NULL));
		assert_ok(vramp_unpin(rig->cache, KEY(i), 1, pin));
		assert_ok(vramp_group_add(rig->cache, key_of(0), 1, KEY(i + 1), 1,
					  i % 4 ? FIXED : NULL));
		assert_ok(vramp_group_forget(rig->cache, key_of(0)));
	}
	assert_true(mallinfo2().uordblks < before + pages * sizeof(void *));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_group_is_a_miss_until_it_has_all_its_distinct_members),
		rig_test(bad_additions_change_nothing),
		rig_test(the_cap_evicts_the_least_recent_group_whole),
		rig_test(a_member_takes_its_group_with_it_before_any_other_page),
		rig_test(members_stay_for_a_holder_or_a_whole_group),
		rig_test(a_fixed_group_is_outside_the_cap_but_inside_the_budget),
		rig_test(forgetting_a_page_ends_its_groups),
		rig_test(pins_and_groups_leave_no_bookkeeping_behind),
		rig_test(threads_that_add_alike_add_each_member_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
