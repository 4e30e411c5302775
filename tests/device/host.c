// SPDX-License-Identifier: MIT
/* What is particular to the host device, and the host memory that every device uses. */
#include <numaif.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drv/stall_meter.h"
#include "tests/device/rig.h"

static void a_copy_runs_on_its_stream_and_not_in_the_call(void **state)
{
	struct rig *rig = *state;
	char *device = pointer_to(rig->arena);
	struct gate gate;

	*device = 'a';
	gate_close(&gate, rig->device, rig->stream);
	assert_ok(vramp_stream_write(rig->device, rig->stream, rig->arena, "b", 1));
	assert_int_equal(*device, 'a');
	gate_open(&gate);
	assert_ok(vramp_stream_wait(rig->device, rig->stream, 0));
	assert_int_equal(*device, 'b');
}

static void a_streams_wait_for_an_event_is_timed(void **state)
{
	struct rig *rig = *state;
	uint64_t stream, began, timed, ended;
	struct stall_meter meter;
	struct event *event;
	struct gate gate;

	stall_meter_init(&meter, rig->device);
	assert_ok(vramp_stream_create(rig->device, &stream));
	gate_close(&gate, rig->device, stream);
	assert_ok(event_record(rig->device, stream, &event));
	began = clock_now();
	assert_ok(stall_meter_order(&meter, event, rig->stream));
	assert_int_equal(stall_meter_read(&meter), 0);
	gate_open(&gate);
	assert_ok(vramp_stream_wait(rig->device, rig->stream, 0));
	ended = clock_now();
	timed = stall_meter_read(&meter);
	assert_in_range(timed, 1, ended - began);
	assert_int_equal(stall_meter_read(&meter), timed);

	/* The timers of a wait that has not run outlive the meter. */
	gate_close(&gate, rig->device, rig->stream);
	assert_ok(stall_meter_order(&meter, event, rig->stream));
	stall_meter_destroy(&meter);
	gate_open(&gate);
	event_recycle(rig->device, event);
	assert_ok(vramp_stream_destroy(rig->device, stream));
}

static void a_destroyed_stream_is_never_taken_for_a_later_one(void **state)
{
	struct rig *rig = *state;
	uint64_t old, new;

	assert_ok(vramp_stream_create(rig->device, &old));
	assert_ok(vramp_stream_destroy(rig->device, old));
	/* More than can be alive at once. */
	for (int i = 0; i < 2000; i++) {
		assert_ok(vramp_stream_create(rig->device, &new));
		assert_fails(vramp_stream_wait(rig->device, old, 0), EINVAL, "not a live stream");
		assert_fails(vramp_stream_destroy(rig->device, old), EINVAL, "not a live stream");
		assert_ok(vramp_stream_destroy(rig->device, new));
	}
}

static bool is_resident(uint64_t address)
{
	unsigned char resident = 0;

	assert_int_equal(mincore(pointer_to(address), 1, &resident), 0);
	return resident & 1;
}

static void shrinking_gives_pages_back_and_keeps_the_last_byte(void **state)
{
	struct rig *rig = *state;
	uint64_t floor = MIB + region_granularity(rig->arena_region);
	char *device = memset(pointer_to(rig->arena), 1, RIG_BYTES);

	assert_true(is_resident(rig->arena + 2 * MIB));
	assert_ok(region_shrink(rig->arena_region, floor));
	assert_false(is_resident(rig->arena + 2 * MIB));
	assert_int_equal(device[floor - 1], 1);
}

static void pinned_memory_asks_for_huge_pages(void **state)
{
	struct rig *rig = *state;
	bool inside = false;
	char line[512];
	FILE *maps;

	if (access("/sys/kernel/mm/transparent_hugepage", F_OK)) {
		print_message("this kernel has no transparent huge pages\n");
		skip();
	}
	assert_int_equal(rig->source % MAPPING_HUGE_PAGE, 0);
	maps = fopen("/proc/self/smaps", "re");
	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps) && !(inside && strstr(line, "VmFlags:")))
		inside |= strtoull(line, NULL, 16) == rig->source;
	fclose(maps);
	assert_true(inside && strstr(line, " hg"));
}

static void memory_prefers_the_node_that_it_is_given(void **state)
{
	unsigned long nodes[16] = { 0 };
	uint64_t address;
	int policy;
	long ret;

	(void)state;
	assert_ok(mapping_reserve(MIB, 0, &address));
	assert_ok(mapping_map(address, MIB));
	ret = get_mempolicy(&policy, nodes, 8 * sizeof(nodes), pointer_to(address), MPOL_F_ADDR);
	mapping_unreserve(address, MIB);
	if (ret) {
		print_message("this machine refuses NUMA policies\n");
		skip();
	}
	assert_int_equal(policy, MPOL_PREFERRED);
	assert_int_equal(nodes[0], 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_copy_runs_on_its_stream_and_not_in_the_call),
		RIG_TEST(a_streams_wait_for_an_event_is_timed),
		RIG_TEST(a_destroyed_stream_is_never_taken_for_a_later_one),
		RIG_TEST(shrinking_gives_pages_back_and_keeps_the_last_byte),
		RIG_TEST(pinned_memory_asks_for_huge_pages),
		cmocka_unit_test(memory_prefers_the_node_that_it_is_given),
	};

	unsetenv("VRAMP_TEST_DEVICE");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
