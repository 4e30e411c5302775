// SPDX-License-Identifier: MIT
/* format-N is a store as that format left it. It is never made again, and must always open. */
#include <stdio.h>
#include <sys/stat.h>

#include "tests/store/folder_rig.h"

/* In the first, page 0 was replaced and 2 forgotten. Page 5 lies in two runs. So did 4, of which a
 * record is left. */
static const struct sample samples[] = {
	{ 1, 1, 0 },
	{ 3, BLOCK, 0 },
	{ 5, BLOCK + 1000, 0 },
	{ 0, 300, 1 },
};

static void copy_fixture(int version)
{
	static const char *const names[] = { "vramp-store", "index", "pages" };
	static char bytes[16 * BLOCK];

	assert_int_equal(mkdir(folder, 0755), 0);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		FILE *file;

		snprintf(bytes, sizeof(bytes), SOURCE_ROOT "/tests/store/format-%d/%s", version,
			 names[i]);
		file = fopen(bytes, "rbe");
		assert_non_null(file);
		write_at(names[i], 0, bytes, fread(bytes, 1, sizeof(bytes), file));
		fclose(file);
	}
}

static void the_first_format_opens_whole(void **state)
{
	struct rig *rig = *state;

	copy_fixture(1);
	assert_int_equal(inspect_store().info.version, 1);
	assert_sound(ARRAY_SIZE(samples));
	assert_int_equal(inspect_store().runs, ARRAY_SIZE(samples) + 1);
	open_store(rig, .store_namespace = "fixture");
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		assert_ok(get_sample(rig->cache, samples[i]));
	assert_int_equal(rig_where(rig, 2), VRAMP_UNKNOWN);
	assert_int_equal(rig_where(rig, 4), VRAMP_UNKNOWN);
	put_range(rig, 10, 20, BLOCK, KEEP);
	assert_sound(ARRAY_SIZE(samples) + 10);
}

static void pages_of_the_first_format_are_evictable_until_put_again(void **state)
{
	struct rig *rig = *state;

	copy_fixture(1);
	assert_fails(try_store(rig, OPTIONS(cache)), EINVAL, "namespace");
	assert_int_equal(inspect_store().info.version, 1);
	open_store(rig, .store_namespace = "fixture");
	assert_int_equal(inspect_store().info.version, 3);
	assert_int_equal(put_sample(rig->cache, samples[2], KEEP), -EEXIST);
	open_store(rig, .store_namespace = "fixture");
	put_range(rig, 10, 300, BLOCK, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		assert_int_equal(get_sample(rig->cache, samples[i]), i == 2 ? 0 : -ENOENT);
}

/* Page 1 was put as kept, 3 is discardable, and 5, in two runs, was made kept by a later put. */
static void the_second_format_opens_whole_with_its_kept_pages(void **state)
{
	struct rig *rig = *state;

	copy_fixture(2);
	assert_sound(3);
	assert_int_equal(inspect_store().runs, 4);
	open_store(rig, .store_namespace = "fixture");
	for (size_t i = 0; i < 3; i++)
		assert_ok(get_sample(rig->cache, samples[i]));
	open_store(rig, .store_namespace = "fixture", .store_budget = BUDGET_FOR(3 * BLOCK));
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(get_sample(rig->cache, samples[i]), i == 1 ? -ENOENT : 0);
}

/*
 * Its writer was killed. Page 1 is kept, 5 is a child of 3 and lies in two runs, 3 is held, and
 * blocks are reserved for page 6.
 */
static void the_third_format_opens_whole_with_its_chain(void **state)
{
	struct rig *rig = *state;
	bool has[7];

	copy_fixture(3);
	assert_sound(3);
	assert_int_equal(inspect_store().runs, 4);
	open_store(rig, .store_namespace = "fixture");
	put_range(rig, 10, 11, BLOCK, KEEP);
	for (size_t i = 0; i < 3; i++)
		assert_ok(get_sample(rig->cache, samples[i]));
	put_range(rig, 11, 12, 2 * BLOCK, KEEP);
	assert_int_equal(list_store(has, 7), 2);
	assert_true(has[1] && has[3]);
	put_range(rig, 12, 13, BLOCK, KEEP);
	assert_int_equal(list_store(has, 7), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(the_first_format_opens_whole),
		folder_test(pages_of_the_first_format_are_evictable_until_put_again),
		folder_test(the_second_format_opens_whole_with_its_kept_pages),
		folder_test(the_third_format_opens_whole_with_its_chain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
