// SPDX-License-Identifier: MIT
/* What is particular to the drm device. It runs in the guest, where card0 is vgem. */
#include <sys/resource.h>

#include "cache/transfer/transfer.h"
#include "tests/cache/rig.h"
#include "tests/drm/descriptors.h"
#include "tests/support/random.h"

#define BLOCK (4 * KIB)

static atomic_int begun, ended;
static atomic_bool refusing, holding;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typeof(dma_buf_begin) __real_dma_buf_begin, __wrap_dma_buf_begin;
typeof(dma_buf_end) __real_dma_buf_end, __wrap_dma_buf_end;

int __wrap_dma_buf_begin(int fd, uint64_t access)
{
	begun++;
	while (holding)
		pause_briefly();
	return __real_dma_buf_begin(refusing ? -1 : fd, access);
}

int __wrap_dma_buf_end(int fd, uint64_t access)
{
	ended++;
	return __real_dma_buf_end(fd, access);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct vramp_device_info info_of(const char *name, uint32_t flags)
{
	struct vramp_device_info info = { .size = sizeof(info) };
	struct vramp_device *device;

	assert_ok(vramp_device_open(name, OPTIONS(device, .flags = flags), &device));
	assert_ok(vramp_device_info(device, &info));
	vramp_device_close(device);
	return info;
}

static void nodes_open_by_name_or_say_why_not(void **state)
{
	int descriptors = count_descriptors();
	struct vramp_device *device;

	(void)state;
	assert_string_equal(info_of("auto", 0).name, "host");
	assert_string_equal(info_of("drm", 0).name, "drm:/dev/dri/renderD128");
	assert_string_equal(info_of("drm", VRAMP_DEVICE_NO_UDMABUF).name, "drm:/dev/dri/card0");
	assert_string_equal(info_of("drm:/dev/char/226:1", 0).name, "drm:/dev/dri/card1");
	assert_int_equal(info_of("drm:/dev/dri/card0", 0).fallbacks, 0);
	assert_int_equal(info_of("drm:/dev/dri/card1", 0).fallbacks, VRAMP_FALLBACK_NO_UDMABUF);
	assert_fails(vramp_device_open("drm:/dev/dri/renderD129", NULL, &device), ENOTSUP,
		     "name the card node");
	assert_fails(vramp_device_open("drm:/dev/dri/card9", NULL, &device), ENODEV,
		     "No such file");
	assert_fails(vramp_device_open("drm:/dev/null", NULL, &device), ENODEV, "not a DRM node");
	assert_fails(vramp_device_open("drm:0", NULL, &device), EINVAL, "whole path");
	assert_int_equal(count_descriptors(), descriptors);
}

static void check_run(struct rig *rig, int number, uint64_t offset, uint64_t bytes)
{
	struct vramp_extent extent = source_run(&rig->source, offset, bytes);
	uint64_t lease, address;

	assert_ok(vramp_define(rig->cache, key_of(number), &extent, 1, sizeof(extent),
			       OPTIONS(page, .alignment = BLOCK)));
	assert_ok(rig_acquire(rig, PAGES(number), NULL, &lease, &address));
	assert_true(rig_device_has(rig, address, rig->source.bytes + offset, bytes));
	assert_ok(vramp_release(rig->cache, lease));
}

static void direct_reads_land_in_the_arena_with_no_copy(void **state)
{
	struct rig *rig = *state;

	assert_true(source_make_cold(&rig->source));
	rig_open_lru(rig, 3, "");
	check_run(rig, 0, BLOCK, 5 * MIB);
	assert_int_equal(rig_stats(rig).bytes_read_direct, 5 * MIB);
	assert_int_equal(copy_stream_newest(rig->cache->engine->uploads), 0);
	/* Only the last byte is copied. */
	check_run(rig, 1, 0, 3 * MIB + 1);
	assert_int_equal(copy_stream_newest(rig->cache->engine->uploads), 1);
}

static void a_read_does_not_overtake_an_upload_to_its_place(void **state)
{
	struct rig *rig = *state;
	struct vramp_extent extent = source_run(&rig->source, 0, 256 * KIB);
	uint64_t lease, address;

	rig_open_lru(rig, 1, "");
	rig_define(rig, "A", extent.bytes);
	assert_ok(vramp_define(rig->cache, key_of('B'), &extent, 1, sizeof(extent), NULL));
	holding = true;
	/* Unlike a prefetch's, all of its upload is queued, and it goes on when the call gives up.
	 */
	assert_int_equal(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .timeout_ms = BRIEF_MS),
				     &lease, NULL),
			 -ETIMEDOUT);
	await(rig_where(rig, 'A') & VRAMP_ON_DEVICE);
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	assert_ok(rig_acquire(rig, PAGES('B'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      &address));
	holding = false;
	assert_ok(copy_stream_wait(rig->cache->engine->uploads,
				   copy_stream_newest(rig->cache->engine->uploads), UINT64_MAX));
	assert_int_equal(address % PAGE, 0);
	assert_true(rig_device_has(rig, address, rig->source.bytes, extent.bytes));
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_read_into_the_arena_spares_its_neighbours(void **state)
{
	struct rig *rig = *state;
	uint64_t random = 1;

	rig_open_lru(rig, 1, "");
	for (int round = 0; round < 20; round++) {
		uint64_t offset = random_below(&random, 1000) * BLOCK, address, neighbour;
		uint64_t bytes = 128 * KIB + random_below(&random, 256 * KIB);
		struct vramp_extent extents[] = {
			{ .memory = rig->source.bytes,
			  .offset = offset + bytes,
			  .bytes = 100,
			  .page_offset = bytes },
			source_run(&rig->source, offset, bytes),
		};

		assert_ok(vramp_define(rig->cache, key_of(round), extents, 2, sizeof(*extents),
				       OPTIONS(page, .alignment = BLOCK)));
		assert_ok(rig_define_in(rig, 100 + round, 300, 0));
		assert_ok(vramp_pin(rig->cache, KEY(100 + round), 1, NULL, &neighbour));
		assert_ok(vramp_pin(rig->cache, KEY(round), 1, NULL, &address));
		assert_true(rig_device_has(rig, address, rig->source.bytes + offset, bytes + 100));
		assert_page_at(rig, 100 + round, neighbour);
		assert_ok(vramp_unpin(rig->cache, KEY(round), 1, NULL));
		assert_ok(vramp_unpin(rig->cache, KEY(100 + round), 1, NULL));
	}
}

static void a_page_past_the_limit_of_a_udmabuf_takes_two(void **state)
{
	struct rig *rig = *state;
	struct vramp_extent tail = { .memory = "end", .bytes = 3, .page_offset = 64 * MIB };
	struct vramp_dma_buf parts[2];
	size_t count;

	rig_open_lru(rig, 33, "");
	assert_ok(vramp_define(rig->cache, key_of(0), &tail, 1, sizeof(tail), NULL));
	assert_ok(vramp_pin(rig->cache, KEY(0), 1, NULL, NULL));
	assert_ok(vramp_export(rig->cache, key_of(0), NULL, parts, 2, sizeof(*parts), &count));
	assert_int_equal(count, 2);
	assert_int_equal(parts[1].page_offset, 64 * MIB);
	/* A descriptor outlives its cache. */
	rig_open_lru(rig, 1, "");
	assert_true(descriptor_has(parts[1].fd, parts[1].offset, "end", 3));
	close(parts[0].fd);
	close(parts[1].fd);
}

static void too_few_descriptors_leave_the_budget_as_it_was(void **state)
{
	struct rig *rig = *state;
	struct rlimit usual, few;
	int descriptors, ret;

	rig_open_lru(rig, 1, "A");
	descriptors = count_descriptors();
	getrlimit(RLIMIT_NOFILE, &usual);
	few = (struct rlimit){ (rlim_t)descriptors + 3, usual.rlim_max };
	setrlimit(RLIMIT_NOFILE, &few);
	ret = vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 16 * PAGE, NULL);
	setrlimit(RLIMIT_NOFILE, &usual);
	assert_fails(ret, EMFILE, "ulimit -n");
	assert_int_equal(count_descriptors(), descriptors);
	assert_int_equal(rig_stats(rig).device_arena_bytes, PAGE);
	rig_use(rig, "A");
}

static void copies_are_bracketed_and_a_refusal_fails_the_device(void **state)
{
	struct rig *rig = *state;
	uint64_t address;

	rig_open_lru(rig, 2, "");
	rig_define(rig, "A", 2 * PAGE);
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, NULL, &address));
	begun = ended = 0;
	assert_ok(vramp_stream_write(rig->device, 0, address + PAGE - 1, "ab", 2));
	assert_int_equal(begun, 2);
	assert_int_equal(ended, 2);
	refusing = true;
	assert_fails(vramp_stream_write(rig->device, 0, address, "a", 1), EIO, "synchronised");
	refusing = false;
	assert_fails(vramp_stream_wait(rig->device, 0, 0), EIO, "has failed");
	vramp_cache_close(rig->cache);
	rig->cache = NULL;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nodes_open_by_name_or_say_why_not),
		rig_test(direct_reads_land_in_the_arena_with_no_copy),
		rig_test(a_read_does_not_overtake_an_upload_to_its_place),
		rig_test(a_read_into_the_arena_spares_its_neighbours),
		rig_test(a_page_past_the_limit_of_a_udmabuf_takes_two),
		rig_test(too_few_descriptors_leave_the_budget_as_it_was),
		rig_test(copies_are_bracketed_and_a_refusal_fails_the_device),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
