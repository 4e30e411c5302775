// SPDX-License-Identifier: MIT
/* format-1 is a store as the first format left it. It is never made again, and must always open. */
#include <stdio.h>
#include <sys/stat.h>

#include "tests/store/folder_rig.h"

#define FIXTURE SOURCE_ROOT "/tests/store/format-1"

/* Page 0 was replaced and 2 forgotten. Page 5 lies in two runs. So did 4, of which a record is
 * left. */
static const struct sample samples[] = {
	{ 1, 1, 0 },
	{ 3, BLOCK, 0 },
	{ 5, BLOCK + 1000, 0 },
	{ 0, 300, 1 },
};

static void copy_fixture(void)
{
	static const char *const names[] = { "vramp-store", "index", "pages" };
	static char bytes[16 * BLOCK];

	assert_int_equal(mkdir(folder, 0755), 0);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		FILE *file;

		snprintf(bytes, sizeof(bytes), "%s/%s", FIXTURE, names[i]);
		file = fopen(bytes, "rbe");
		assert_non_null(file);
		write_at(names[i], 0, bytes, fread(bytes, 1, sizeof(bytes), file));
		fclose(file);
	}
}

static void the_first_format_opens_whole(void **state)
{
	struct rig *rig = *state;

	copy_fixture();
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

int main(void)
{
	const struct CMUnitTest tests[] = { folder_test(the_first_format_opens_whole) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
