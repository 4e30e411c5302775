// SPDX-License-Identifier: MIT
/* A cache on the host device, in a process whose memory is limited. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/kernel_file.h"
#include "tests/cache/rig.h"

#define ROOM (512 * MIB)
#define ARENA (128 * MIB)
#define HOST_TIER (8 * MIB)
#define SLACK (4 * MIB)
#define COUNT (ARENA / PAGE)

struct limit {
	int resource;
	const char *usage;
};

static const struct limit data = { RLIMIT_DATA, "VmData:" }, addresses = { RLIMIT_AS, "VmSize:" };
static struct rlimit first_data, first_addresses;

static uint64_t in_use(const char *usage)
{
	return (uint64_t)kernel_number(0, usage, "/proc/self/status") * KIB;
}

static void leave_room(const struct limit *limit, uint64_t room)
{
	struct rlimit value;

	assert_ok(getrlimit(limit->resource, &value));
	value.rlim_cur = in_use(limit->usage) + room;
	assert_ok(setrlimit(limit->resource, &value));
}

static void skip_unless_limits_can_be_tried(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	skip(); /* a sanitizer dies when a mapping of its own is refused */
#endif
	if (vramp_available_memory() < 2 * ROOM)
		skip();
}

static int lift_limits(void **state)
{
	return setrlimit(RLIMIT_DATA, &first_data) || setrlimit(RLIMIT_AS, &first_addresses) ||
	       rig_teardown(state);
}

static bool can_take(uint64_t bytes)
{
	void *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory != MAP_FAILED && !munmap(memory, bytes);
}

static void use_all(struct rig *rig)
{
	for (int i = 0; i < (int)COUNT; i++)
		assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES(i))));
}

static void open_full(struct rig *rig)
{
	rig_open(rig, OPTIONS(cache, .device_budget = ARENA, .host_budget = HOST_TIER));
	for (int i = 0; i < (int)COUNT; i++)
		assert_ok(rig_define_in(rig, i, PAGE, 0));
	use_all(rig);
}

static int set_arena(struct rig *rig, uint64_t bytes)
{
	return vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, bytes, NULL);
}

static void expect_room_to_be_told(const struct limit *limit)
{
	leave_room(limit, ROOM);
	assert_in_range(vramp_available_memory(), ROOM - SLACK, ROOM + SLACK);
	assert_true(can_take(vramp_available_memory() - MIB));
	assert_false(can_take(vramp_available_memory() + MIB));
	leave_room(limit, 2 * ROOM);
}

static void available_memory_is_what_can_be_mapped(void **state)
{
	(void)state;
	skip_unless_limits_can_be_tried();
	expect_room_to_be_told(&data);
	expect_room_to_be_told(&addresses);
}

static void expect_the_arena_to_follow_its_budget(struct rig *rig, const struct limit *limit)
{
	static const uint64_t budgets[] = { ARENA / 4 + 256, 2 * ARENA, 0, ARENA };

	skip_unless_limits_can_be_tried();
	leave_room(limit, ROOM);
	open_full(rig);
	for (size_t i = 0; i < ARRAY_SIZE(budgets); i++) {
		uint64_t room = rig_stats(rig).device_budget_bytes + vramp_available_memory();

		assert_ok(set_arena(rig, budgets[i]));
		assert_in_range(budgets[i] + vramp_available_memory(), room - SLACK, room + SLACK);
		assert_fails(set_arena(rig, ROOM + ARENA), ENOMEM, "");
		if (budgets[i])
			use_all(rig);
	}
}

static void the_arena_follows_its_budget_under_a_limit_on_data(void **state)
{
	expect_the_arena_to_follow_its_budget(*state, &data);
}

static void the_arena_follows_its_budget_under_a_limit_on_addresses(void **state)
{
	expect_the_arena_to_follow_its_budget(*state, &addresses);
}

static void a_shrink_relieves_a_limit_that_came_later(void **state)
{
	const struct limit *limits[] = { &data, &addresses };
	struct rig *rig = *state;

	skip_unless_limits_can_be_tried();
	open_full(rig);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		leave_room(limits[i], MIB);
		assert_false(can_take(ARENA / 2));
		assert_ok(set_arena(rig, ARENA / 4));
		assert_true(can_take(ARENA / 2));
		leave_room(&data, ROOM);
		assert_ok(set_arena(rig, ARENA));
		use_all(rig);
	}
}

/* A cgroup is charged for this. */
static void a_shrink_frees_resident_memory(void **state)
{
	uint64_t before;

	skip_unless_limits_can_be_tried();
	open_full(*state);
	before = in_use("RssAnon:");
	assert_ok(set_arena(*state, ARENA / 4));
	assert_in_range(before - in_use("RssAnon:"), ARENA / 4 * 3 - HOST_TIER - SLACK, ARENA);
}

#define limit_test(function) cmocka_unit_test_setup_teardown(function, rig_setup, lift_limits)

int main(void)
{
	const struct CMUnitTest tests[] = {
		limit_test(available_memory_is_what_can_be_mapped),
		limit_test(the_arena_follows_its_budget_under_a_limit_on_data),
		limit_test(the_arena_follows_its_budget_under_a_limit_on_addresses),
		limit_test(a_shrink_relieves_a_limit_that_came_later),
		limit_test(a_shrink_frees_resident_memory),
	};

	getrlimit(RLIMIT_DATA, &first_data);
	getrlimit(RLIMIT_AS, &first_addresses);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
