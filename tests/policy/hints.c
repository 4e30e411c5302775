// SPDX-License-Identifier: MIT
/* What a caller's hints, and the tier below, do to the choices of a live cache. */
#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define ROOM 64
#define BLOCK (PAGE / ROOM)
#define NO_PARENT (-1)

static const char *const policies[] = { "fifo", "lru", "pinned-recent-fifo", "s3fifo", "adaptive" };

static void open_blocks(struct rig *rig, const char *policy, uint64_t host_budget)
{
	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = host_budget,
			      .policy = policy));
	for (int page = 0; page < MOST_PAGES; page++)
		assert_ok(rig_define_in(rig, page, BLOCK, 0));
}

static void use_range(struct rig *rig, int first, int count, uint32_t flags)
{
	for (int page = first; page < first + count; page++) {
		uint64_t lease;

		assert_ok(rig_acquire(rig, PAGES(page),
				      OPTIONS(acquire, .flags = flags, .stream = VRAMP_NO_STREAM),
				      &lease, NULL));
		assert_ok(vramp_release(rig->cache, lease));
	}
}

static int count_resident(struct rig *rig, int first, int count)
{
	int resident = 0;

	for (int page = first; page < first + count; page++)
		resident += !!(rig_where(rig, page) & VRAMP_ON_DEVICE);
	return resident;
}

static void hint(struct rig *rig, int page, enum vramp_priority priority, int parent)
{
	struct vramp_key parent_key = key_of(parent);
	struct vramp_hint hint = { .size = sizeof(hint),
				   .priority = priority,
				   .parent = parent == NO_PARENT ? NULL : &parent_key };

	assert_ok(vramp_hint(rig->cache, KEY(page), 1, &hint));
}

static void a_prefill_used_once_leaves_the_hot_set(void **state)
{
	const int hot = ROOM - 1;
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		open_blocks(rig, policies[i], 0);
		use_range(rig, 0, hot, 0);
		use_range(rig, 0, 4 * ROOM, VRAMP_ACQUIRE_ONCE);
		assert_int_equal(count_resident(rig, 0, hot), hot);
	}
}

static void priority_counts_for_more_than_use(void **state)
{
	const int high = 0, low = 8, normal = 16, each = 8;
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		/* The newest page of each priority. */
		int spared = !strcmp(policies[i], "pinned-recent-fifo");

		open_blocks(rig, policies[i], 0);
		for (int page = 0; page < each; page++) {
			hint(rig, high + page, VRAMP_PRIORITY_HIGH, NO_PARENT);
			hint(rig, low + page, VRAMP_PRIORITY_LOW, NO_PARENT);
		}
		use_range(rig, 0, ROOM, 0);
		for (int pass = 0; pass < 5; pass++)
			use_range(rig, low, each, 0);
		use_range(rig, ROOM, each, 0);
		assert_int_equal(count_resident(rig, low, each), spared);
		assert_int_equal(count_resident(rig, normal, ROOM - each), ROOM - each - spared);
		use_range(rig, 2 * ROOM, 2 * ROOM, 0);
		assert_int_equal(count_resident(rig, high, each), each);
	}
}

/* Three trees, in which every page has two children. */
static int parent_of(int page)
{
	return page < 3 ? NO_PARENT : (page - 3) / 2;
}

/* As an engine would, in one batch and from the root; or only the page, if it has its prefix. */
static void use_prefix(struct rig *rig, int page, bool whole)
{
	struct page_list path = { 0 };

	for (int at = page; at != NO_PARENT; at = parent_of(at))
		path.count++;
	for (int at = page, depth = (int)path.count; depth--; at = parent_of(at))
		path.numbers[depth] = at;
	if (!whole && count_resident(rig, page, 1))
		path = PAGES(page);
	assert_ok(vramp_release(rig->cache, rig_hold(rig, path)));
}

static void a_parent_outlives_its_children(void **state)
{
	const int pages = 4 * ROOM;
	struct rig *rig = *state;
	uint64_t random = 1;

	open_blocks(rig, "adaptive", 0);
	for (int page = 0; page < pages; page++)
		hint(rig, page, VRAMP_PRIORITY_NORMAL, parent_of(page));
	for (int step = 0; step < 400; step++) {
		use_prefix(rig, (int)random_below(&random, pages), step % 2);
		for (int page = 3; page < pages; page++) {
			if (count_resident(rig, page, 1))
				assert_int_equal(count_resident(rig, parent_of(page), 1), 1);
		}
	}
	assert_true(rig_stats(rig).evictions > 4 * (uint64_t)ROOM);
}

static void a_parent_goes_when_nothing_else_can(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_blocks(rig, "adaptive", 0);
	for (int page = 1; page < ROOM; page++)
		hint(rig, page, VRAMP_PRIORITY_NORMAL, page - 1);
	use_range(rig, 0, ROOM, 0);
	lease = rig_hold(rig, PAGES(ROOM - 1));
	use_range(rig, ROOM, 1, 0);
	assert_int_equal(count_resident(rig, 0, ROOM), ROOM - 1);
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_parent_is_let_go_after_a_child_of_another_priority(void **state)
{
	const int parent = 0, child = 1, others = 2;
	struct rig *rig = *state;

	open_blocks(rig, "adaptive", 0);
	hint(rig, child, VRAMP_PRIORITY_LOW, parent);
	use_range(rig, child, 1, 0);
	use_range(rig, parent, 1, 0);
	for (int pass = 0; pass < 4; pass++)
		use_range(rig, others, ROOM, 0);
	assert_int_equal(count_resident(rig, others, ROOM), ROOM);
}

static void pages_that_need_a_file_stay_before_those_in_host_memory(void **state)
{
	const int near = 0, far = ROOM, each = ROOM;
	struct rig *rig = *state;
	uint64_t random = 2;

	/* Half of the host tier is staging, and pins fill the rest. */
	open_blocks(rig, "adaptive", 2 * PAGE);
	for (int page = near; page < near + each; page++)
		assert_ok(vramp_pin(rig->cache, KEY(page), 1, OPTIONS(pin, .tier = VRAMP_TIER_HOST),
				    NULL));
	for (int step = 0; step < 3000; step++)
		use_range(rig, (int)random_below(&random, 2 * (uint64_t)each), 1, 0);
	assert_true(count_resident(rig, far, each) >= each * 3 / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_prefill_used_once_leaves_the_hot_set),
		rig_test(priority_counts_for_more_than_use),
		rig_test(a_parent_outlives_its_children),
		rig_test(a_parent_goes_when_nothing_else_can),
		rig_test(a_parent_is_let_go_after_a_child_of_another_priority),
		rig_test(pages_that_need_a_file_stay_before_those_in_host_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
