// SPDX-License-Identifier: MIT
/* What every back end must do. It runs on the device in VRAMP_TEST_DEVICE, a real GPU included. */
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/device/rig.h"

static void the_device_is_listed_and_described(void **state)
{
	struct vramp_device_info info = { .size = sizeof(info) }, infos[64];
	struct rig *rig = *state;
	size_t count, counted, index = 0;

	assert_ok(vramp_device_info(rig->device, &info));
	assert_true(info.free_bytes && info.free_bytes <= info.total_bytes);
	assert_int_equal(info.granularity, region_granularity(rig->arena_region));
	assert_true(is_power_of_two(info.granularity));

	/* Nothing can list a plugin's devices. */
	if (!strncmp(test_device_name(), "plugin:", strlen("plugin:")))
		return;
	assert_ok(vramp_device_list(NULL, 0, 0, &counted));
	assert_ok(vramp_device_list(infos, ARRAY_SIZE(infos), sizeof(infos[0]), &count));
	assert_int_equal(count, counted);
	assert_string_equal(infos[count - 1].name, "host");
	while (index < count - 1 && strcmp(infos[index].name, info.name) != 0)
		index++;
	assert_string_equal(infos[index].name, info.name);
	assert_string_equal(infos[index].uuid, info.uuid);
	assert_int_equal(infos[index].total_bytes, info.total_bytes);
}

static void bad_arguments_are_refused(void **state)
{
	struct vramp_device_options options = { .size = sizeof(options), .flags = 1 << 20 };
	struct rig *rig = *state;
	struct vramp_device *device;
	char byte;

	assert_fails(vramp_device_open("tpu", NULL, &device), EINVAL, "'tpu' is no kind of device");
	assert_fails(vramp_device_open("", NULL, &device), EINVAL, "no kind of device");
	assert_fails(vramp_device_open("host:1", NULL, &device), EINVAL, "'host:1'");
	assert_fails(vramp_device_open("cuda:4096", NULL, &device), ENODEV, "");
	assert_fails(vramp_device_open("host", &options, &device), EINVAL, "0x100000");
	assert_null(device);
	assert_fails(vramp_device_open("host", NULL, NULL), EINVAL, "NULL");
	assert_fails(vramp_device_list(NULL, 1, 8, NULL), EINVAL, "NULL");
	assert_fails(vramp_device_info(rig->device, NULL), EINVAL, "NULL");
	assert_fails(vramp_stream_wait(NULL, 0, 0), EINVAL, "NULL");
	assert_fails(vramp_stream_wait(rig->device, 7, 0), EINVAL, "0x7 is not");
	assert_fails(vramp_stream_destroy(rig->device, 0), EINVAL, "is not");
	assert_fails(vramp_stream_destroy(rig->device, VRAMP_NO_STREAM), EINVAL, "NO_STREAM");
	assert_fails(vramp_stream_call(rig->device, rig->stream, NULL, NULL), EINVAL, "NULL");
	assert_fails(vramp_stream_read(rig->device, 0, NULL, rig->arena, 1), EINVAL, "NULL");
	assert_fails(vramp_stream_read(rig->device, 0, &byte, rig->arena, UINT64_MAX), EINVAL,
		     "last address");
	assert_fails(copy_stream_passed(rig->queue, 1), EINVAL, "not been issued");
	vramp_device_close(NULL);
}

static void ordinary_memory_travels_on_every_kind_of_stream(void **state)
{
	static char sent[3 * MIB + 1], received[sizeof(sent)];
	struct rig *rig = *state;
	const uint64_t streams[] = { rig->stream, 0, VRAMP_NO_STREAM };

	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		memcpy(sent, pointer_to(rig->source + i), sizeof(sent));
		assert_ok(vramp_stream_write(rig->device, streams[i], rig->arena + 3, sent,
					     sizeof(sent)));
		assert_ok(vramp_stream_read(rig->device, streams[i], received, rig->arena + 3,
					    sizeof(sent)));
		assert_ok(vramp_stream_read(rig->device, streams[i], NULL, 0, 0));
		assert_ok(vramp_stream_wait(rig->device, streams[i], 0));
		assert_true(!memcmp(sent, received, sizeof(sent)));
	}
}

static void pinned_memory_is_copied_behind_a_closed_gate(void **state)
{
	static const uint64_t sizes[] = { 1, 4096, RIG_BYTES - 1 };
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		uint64_t bytes = sizes[i];
		void *sent, *received;
		struct gate gate;

		assert_ok(vramp_host_alloc(rig->device, bytes, &sent));
		assert_ok(vramp_host_alloc(rig->device, bytes, &received));
		assert_int_equal((uintptr_t)sent % mapping_page_bytes(), 0);
		gate_close(&gate, rig->device, rig->stream);
		assert_ok(vramp_stream_write(rig->device, rig->stream, rig->arena, sent, bytes));
		assert_ok(vramp_stream_read(rig->device, rig->stream, received, rig->arena, bytes));
		assert_true(!memcmp(sent, received, bytes) && !((char *)received)[bytes - 1]);
		memcpy(sent, pointer_to(rig->source + i), bytes);
		gate_open(&gate);
		assert_ok(vramp_stream_wait(rig->device, rig->stream, 0));
		assert_true(same_bytes((uintptr_t)received, rig->source + i, bytes));
		assert_ok(vramp_host_free(rig->device, sent));
		assert_fails(vramp_host_free(rig->device, sent), EINVAL, "not live memory");
		assert_ok(vramp_host_free(rig->device, received));
	}
}

static void pinned_memory_has_sizes_that_it_refuses(void **state)
{
	struct rig *rig = *state;
	void *memory = rig;

	assert_ok(vramp_host_alloc(rig->device, 0, &memory));
	assert_null(memory);
	assert_ok(vramp_host_free(rig->device, NULL));
	assert_fails(vramp_host_alloc(rig->device, UINT64_MAX, &memory), ENOMEM, "this machine");
	assert_fails(vramp_host_alloc(rig->device, 1, NULL), EINVAL, "NULL");
	assert_fails(vramp_host_alloc(NULL, 1, &memory), EINVAL, "NULL");
	assert_fails(vramp_host_free(rig->device, pointer_to(rig->source)), EINVAL, "not live");
}

static void count_up(void *counter)
{
	++*(atomic_int *)counter;
}

static void a_stream_runs_in_order_and_apart_from_the_caller(void **state)
{
	struct rig *rig = *state;
	atomic_int calls = 0;
	struct event *event;
	struct gate gate;

	gate_close(&gate, rig->device, rig->stream);
	/* Only a few, as a GPU's driver blocks once a stream's queue is full. */
	for (int i = 0; i < 10; i++)
		assert_ok(vramp_stream_call(rig->device, rig->stream, count_up, &calls));
	assert_ok(event_record(rig->device, rig->stream, &event));
	assert_fails(vramp_stream_wait(rig->device, rig->stream, 5), ETIMEDOUT, "not finished");
	assert_int_equal(event_passed(rig->device, event), 0);
	assert_int_equal(calls, 0);

	gate_open(&gate);
	assert_ok(vramp_stream_wait(rig->device, rig->stream, 0));
	assert_ok(vramp_stream_wait(rig->device, rig->stream, VRAMP_NO_WAIT));
	assert_int_equal(event_passed(rig->device, event), 1);
	assert_int_equal(calls, 10);
	event_recycle(rig->device, event);
	assert_ok(vramp_stream_call(rig->device, VRAMP_NO_STREAM, count_up, &calls));
	assert_int_equal(calls, 11);
}

static void an_event_marks_only_what_came_before_it(void **state)
{
	struct rig *rig = *state;
	struct event *before, *after[40];
	struct gate gate;

	assert_ok(event_record(rig->device, rig->stream, &before));
	assert_ok(vramp_stream_wait(rig->device, rig->stream, 0));
	gate_close(&gate, rig->device, rig->stream);
	for (size_t i = 0; i < ARRAY_SIZE(after); i++)
		assert_ok(event_record(rig->device, rig->stream, &after[i]));
	assert_int_equal(event_passed(rig->device, before), 1);
	event_recycle(rig->device, before);
	for (size_t i = 0; i < ARRAY_SIZE(after); i++) {
		assert_int_equal(event_passed(rig->device, after[i]), 0);
		event_recycle(rig->device, after[i]);
	}
	gate_open(&gate);
}

static void work_outlives_its_stream(void **state)
{
	uint64_t stream, deadline = clock_deadline(0);
	struct rig *rig = *state;
	atomic_int calls = 0;
	struct event *event;
	struct gate gate;

	assert_ok(vramp_stream_create(rig->device, &stream));
	gate_close(&gate, rig->device, stream);
	assert_ok(vramp_stream_call(rig->device, stream, count_up, &calls));
	assert_ok(event_record(rig->device, stream, &event));
	assert_ok(vramp_stream_destroy(rig->device, stream));
	gate_open(&gate);
	while (!event_passed(rig->device, event) && clock_now() < deadline)
		usleep(100);
	assert_int_equal(calls, 1);
	event_recycle(rig->device, event);
}

static void scattered_copies_of_any_size_arrive(void **state)
{
	assert_ok(rig_round_trip(*state, 1, RIG_BYTES));
	assert_ok(rig_round_trip(*state, 5, MIB + 7));
	assert_ok(rig_round_trip(*state, 3000, 1));
	assert_ok(rig_round_trip(*state, 50000, 101));
}

/* Cuts the source at random, so that neighbours merge and others cross chunks. Some are empty. */
static void random_tilings_arrive(void **state)
{
	const uint64_t half = RIG_BYTES / 2;
	struct rig *rig = *state;

	for (uint64_t seed = 1; seed <= 6; seed++) {
		uint64_t random = seed, shift = random_below(&random, MIB), done = 0;
		struct copy copies[64], moved = { rig->arena + half, rig->arena, half };

		for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
			uint64_t bytes = random_below(&random, 4) * random_below(&random, 64 * KIB);

			bytes = i + 1 < ARRAY_SIZE(copies) ? min_u64(bytes, half - done)
							   : half - done;
			copies[i] = (struct copy){ rig->arena + done, rig->source + shift + done,
						   bytes };
			done += bytes;
		}
		assert_ok(rig_copy(rig, COPY_UPLOAD, copies, ARRAY_SIZE(copies)));
		assert_ok(rig_copy(rig, COPY_WITHIN, &moved, 1));
		assert_ok(rig_copy(rig, COPY_DOWNLOAD,
				   &(struct copy){ rig->back, moved.target, half }, 1));
		assert_true(same_bytes(rig->back, rig->source + shift, half));
	}
}

static void fences_count_up_and_stay_passed(void **state)
{
	struct rig *rig = *state;
	uint64_t fence;

	assert_int_equal(copy_stream_passed(rig->queue, 0), 1);
	for (uint64_t i = 1; i <= 200; i++) {
		struct copy copy = { rig->arena, rig->source + i, 4096 };

		assert_ok(copy_stream_submit(rig->queue, COPY_UPLOAD, &copy, 1, &fence));
		assert_int_equal(fence, i);
	}
	assert_ok(copy_stream_submit(rig->queue, COPY_UPLOAD, NULL, 0, &fence));
	assert_int_equal(fence, 200);
	assert_int_equal(copy_stream_newest(rig->queue), 200);
	assert_ok(copy_stream_wait(rig->queue, fence, clock_deadline(0)));
	for (uint64_t i = 0; i <= fence; i++)
		assert_int_equal(copy_stream_passed(rig->queue, i), 1);
	assert_ok(vramp_stream_read(rig->device, VRAMP_NO_STREAM, pointer_to(rig->back), rig->arena,
				    4096));
	assert_true(same_bytes(rig->back, rig->source + 200, 4096));
}

#define READERS 4
#define READER_ROUNDS 100
#define READER_BYTES (32 * KIB)

struct reader {
	pthread_t thread;
	struct rig *rig;
	uint64_t offset;
	int good_rounds;
};

static void *upload_and_read(void *argument)
{
	struct reader *reader = argument;
	struct rig *rig = reader->rig;
	uint64_t stream, fence, back = rig->back + reader->offset;

	if (vramp_stream_create(rig->device, &stream))
		return NULL;
	for (int round = 0; round < READER_ROUNDS; round++) {
		struct copy copy = { rig->arena + reader->offset,
				     rig->source + reader->offset + round, READER_BYTES };

		if (copy_stream_submit(rig->queue, COPY_UPLOAD, &copy, 1, &fence) ||
		    copy_stream_order(rig->queue, fence, stream) ||
		    vramp_stream_read(rig->device, stream, pointer_to(back), copy.target,
				      copy.bytes) ||
		    vramp_stream_wait(rig->device, stream, 0))
			break;
		reader->good_rounds += same_bytes(back, copy.source, copy.bytes) &&
				       copy_stream_passed(rig->queue, fence) == 1;
	}
	vramp_stream_destroy(rig->device, stream);
	return NULL;
}

static void streams_of_many_threads_follow_one_copy_stream(void **state)
{
	struct reader readers[READERS];

	for (int i = 0; i < READERS; i++) {
		readers[i] = (struct reader){ .rig = *state, .offset = i * MIB };
		assert_int_equal(
			pthread_create(&readers[i].thread, NULL, upload_and_read, &readers[i]), 0);
	}
	for (int i = 0; i < READERS; i++)
		pthread_join(readers[i].thread, NULL);
	for (int i = 0; i < READERS; i++)
		assert_int_equal(readers[i].good_rounds, READER_ROUNDS);
}

static void grow_and_shrink(struct rig *rig, struct region *region, uint64_t base)
{
	uint64_t before = region_bytes(region), floor;
	struct span span;

	assert_ok(region_grow(region, before + 64 * MIB, &span));
	assert_int_equal(span.bytes, 64 * MIB);
	assert_int_equal(region_floor(region, UINT64_MAX), before + 64 * MIB);
	floor = region_floor(region, before + 33 * MIB);
	if (span.continues) {
		assert_int_equal(span.address, base + before);
		assert_in_range(floor, before + 31 * MIB, before + 33 * MIB);
	} else {
		assert_true(device_fallbacks(rig->device) & VRAMP_FALLBACK_NO_VMM);
		assert_int_equal(floor, before);
	}
	assert_ok(region_shrink(region, floor));
	assert_int_equal(region_bytes(region), floor);
	assert_ok(region_shrink(region, before));

	assert_fails(region_grow(region, UINT64_C(1) << 60, &span), ENOMEM, "1152921504606846976");
	assert_fails(region_grow(region, before + 1, &span), EINVAL, "in units of");
	assert_fails(region_shrink(region, before - 1), EINVAL, "cannot shrink");
	assert_int_equal(region_bytes(region), before);
}

static void what_stays_in_a_region_keeps_its_bytes(void **state)
{
	struct rig *rig = *state;
	struct copy up = { rig->arena, rig->source, RIG_BYTES };
	struct copy down = { rig->back, rig->arena, RIG_BYTES };

	assert_ok(rig_copy(rig, COPY_UPLOAD, &up, 1));
	grow_and_shrink(rig, rig->arena_region, rig->arena);
	grow_and_shrink(rig, rig->pinned_region, rig->source);
	assert_ok(rig_copy(rig, COPY_DOWNLOAD, &down, 1));
	assert_true(same_bytes(rig->back, rig->source, RIG_BYTES));
}

static void an_emptied_arena_grows_again(void **state)
{
	struct rig *rig = *state;
	struct span span;

	assert_ok(region_shrink(rig->arena_region, 0));
	assert_ok(region_grow(rig->arena_region, RIG_BYTES, &span));
	assert_false(span.continues);
	rig->arena = span.address;
	assert_ok(rig_round_trip(rig, 6, MIB));
}

static void forced_fallbacks_give_the_same_bytes(void **state)
{
	struct rig *rig = *state;

	rig_close(rig);
	assert_ok(rig_open(rig, VRAMP_DEVICE_NO_VMM | VRAMP_DEVICE_NO_BATCH_COPY));
	assert_ok(rig_round_trip(rig, 700, 8191));
	grow_and_shrink(rig, rig->arena_region, rig->arena);
}

static bool child_is_refused(struct rig *rig)
{
	struct copy copy = { rig->arena, rig->source, 1 };
	struct span span;
	uint64_t value;
	bool refused = vramp_stream_create(rig->device, &value) == -ECHILD &&
		       vramp_stream_destroy(rig->device, rig->stream) == -ECHILD &&
		       copy_stream_submit(rig->queue, COPY_UPLOAD, &copy, 1, &value) == -ECHILD &&
		       copy_stream_wait(rig->queue, 0, 0) == -ECHILD &&
		       region_grow(rig->arena_region, 2 * RIG_BYTES, &span) == -ECHILD;
	unsigned char resident;

	region_close(rig->arena_region);
	copy_stream_close(rig->queue);
	vramp_device_close(rig->device);
	return refused && mincore(pointer_to(rig->source), 1, &resident) && errno == ENOMEM;
}

static void a_child_gets_neither_the_device_nor_pinned_memory(void **state)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(!child_is_refused(*state));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_ok(rig_round_trip(*state, 16, 4096));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(the_device_is_listed_and_described),
		RIG_TEST(bad_arguments_are_refused),
		RIG_TEST(ordinary_memory_travels_on_every_kind_of_stream),
		RIG_TEST(pinned_memory_is_copied_behind_a_closed_gate),
		RIG_TEST(pinned_memory_has_sizes_that_it_refuses),
		RIG_TEST(a_stream_runs_in_order_and_apart_from_the_caller),
		RIG_TEST(an_event_marks_only_what_came_before_it),
		RIG_TEST(work_outlives_its_stream),
		RIG_TEST(scattered_copies_of_any_size_arrive),
		RIG_TEST(random_tilings_arrive),
		RIG_TEST(fences_count_up_and_stay_passed),
		RIG_TEST(streams_of_many_threads_follow_one_copy_stream),
		RIG_TEST(what_stays_in_a_region_keeps_its_bytes),
		RIG_TEST(an_emptied_arena_grows_again),
		RIG_TEST(forced_fallbacks_give_the_same_bytes),
		RIG_TEST(a_child_gets_neither_the_device_nor_pinned_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
