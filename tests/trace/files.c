// SPDX-License-Identifier: MIT
/* A trace's file when things go wrong: no room, a cut, damage, or a reader beside the writer. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/random.h"
#include "tests/trace/recording.h"

#define EVENTS_PER_HIT 3

static void open_traced(struct rig *rig, uint64_t ring_bytes)
{
	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .policy = "lru", .trace = "t",
			      .trace_ring_bytes = ring_bytes));
	rig_define(rig, "ABC", PAGE / 2);
}

/* Safe from any thread. */
static int hit(struct rig *rig, int times)
{
	uint64_t lease;
	int ret = 0;

	while (!ret && times--)
		ret = vramp_acquire(rig->cache, KEY('A'), 1,
				    OPTIONS(acquire, .stream = VRAMP_NO_STREAM, .owner = "reader"),
				    &lease, NULL)
			      ?: vramp_release(rig->cache, lease);
	return ret;
}

static struct vramp_trace_info info_of(const char *path)
{
	struct recording recording;

	recording_read(&recording, path);
	recording_free(&recording);
	return recording.info;
}

static void test_every_event_is_kept_or_counted(void **state)
{
	struct rig *rig = *state;
	struct rlimit before, limit;

	for (uint64_t ring_bytes = 0; ring_bytes <= 64 * KIB; ring_bytes += 64 * KIB) {
		struct vramp_trace_info info;
		uint64_t expected, restated = ring_bytes ? 4 : 0;

		assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
		limit = (struct rlimit){ 300 * KIB, before.rlim_max };
		assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
		open_traced(rig, ring_bytes);
		rig_use(rig, "A");
		expected = info_of("t").events + UINT64_C(5000) * EVENTS_PER_HIT;
		assert_ok(hit(rig, 5000));
		close_cache(rig);
		assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);

		info = info_of("t");
		assert_int_equal(info.flags, ring_bytes ? VRAMP_TRACE_RING | VRAMP_TRACE_WRAPPED
							: VRAMP_TRACE_STOPPED);
		assert_int_equal(info.error, ring_bytes ? 0 : -EFBIG);
		assert_true(info.events > 1000 && info.events_lost > 1000);
		assert_in_range(info.events + info.events_lost, expected, expected + restated * 2);
	}
}

static void test_refusals(void **state)
{
	struct rig *rig = *state;
	struct vramp_cache *second;

	open_traced(rig, 0);
	assert_fails(vramp_cache_open(rig->device, OPTIONS(cache, .trace = "t"), &second), EBUSY,
		     "another cache is writing");
	assert_fails(vramp_cache_open(rig->device,
				      OPTIONS(cache, .trace = "u", .trace_ring_bytes = 1), &second),
		     EINVAL, "64 KiB to 16 GiB");
	assert_int_equal(info_of("t").flags, VRAMP_TRACE_UNFINISHED);
}

static size_t record_sample(struct rig *rig, uint64_t ring_bytes, char *bytes, size_t capacity)
{
	ssize_t size;
	int fd;

	open_traced(rig, ring_bytes);
	for (int round = 0; round < 8; round++) {
		rig_use(rig, "BCA");
		assert_ok(hit(rig, 100));
	}
	close_cache(rig);
	fd = open("t", O_RDONLY);
	size = read(fd, bytes, capacity);
	close(fd);
	assert_in_range(size, 1, capacity - 1);
	return size;
}

static void save(const char *bytes, size_t size)
{
	int fd = open("copy", O_WRONLY | O_CREAT, 0600);

	assert_int_equal(write(fd, bytes, size), size);
	assert_int_equal(ftruncate(fd, (off_t)size), 0);
	close(fd);
}

static void test_any_cut_is_read_and_flagged(void **state)
{
	static char bytes[128 * KIB];

	for (uint64_t ring_bytes = 0; ring_bytes <= 64 * KIB; ring_bytes += 64 * KIB) {
		size_t size = record_sample(*state, ring_bytes, bytes, sizeof(bytes));
		uint64_t whole = info_of("t").events, events = whole;

		for (size_t cut = size - 1; cut > 1000; cut -= 997) {
			struct vramp_trace_info info;

			save(bytes, cut);
			info = info_of("copy");
			assert_true(info.flags & VRAMP_TRACE_CUT);
			assert_true(ring_bytes || info.events < events || !events);
			assert_true(info.events || cut < 16 * KIB);
			events = info.events;
		}
	}
}

/* A damaged value cannot be told from a true one, but it must not mislead the reader's caller. */
static void read_damaged(void)
{
	struct vramp_trace_info info = { .size = sizeof(info) };
	struct vramp_trace_event event;
	struct vramp_trace *trace;
	uint64_t events = 0;
	size_t count;
	int ret = vramp_trace_open("copy", &trace);

	assert_true(!ret || ret == -EBADMSG || ret == -ENOTSUP);
	if (ret)
		return;
	assert_ok(vramp_trace_info(trace, &info));
	while (!(ret = vramp_trace_read(trace, &event, 1, sizeof(event), &count)) && count) {
		events++;
		assert_non_null(vramp_trace_kind_name(event.kind));
		assert_true(event.page < info.pages ||
			    (event.page == VRAMP_TRACE_NO_PAGE && event.kind >= VRAMP_TRACE_STORE));
		assert_true(strlen(event.owner) < 64 * KIB && event.duration_ns <= event.time_ns);
	}
	assert_ok(ret);
	assert_int_equal(events, info.events);
	vramp_trace_close(trace);
}

static void test_damage(void **state)
{
	static char bytes[128 * KIB];
	uint64_t random = 1;

	for (uint64_t ring_bytes = 0; ring_bytes <= 64 * KIB; ring_bytes += 64 * KIB) {
		size_t size = record_sample(*state, ring_bytes, bytes, sizeof(bytes));

		for (int round = 0; round < 300; round++) {
			size_t at = round < 80
					    ? (size_t)round
					    : 4096 + random_below(&random,
								  round % 2 ? 1024 : size - 4096);
			char before = bytes[at];

			bytes[at] = (char)random_below(&random, 256);
			save(bytes, size);
			bytes[at] = before;
			read_damaged();
		}
	}
}

static void *hit_for_a_while(void *rig)
{
	return hit(rig, 100000) ? NULL : rig;
}

static void test_reading_beside_the_writer(void **state)
{
	struct rig *rig = *state;

	for (uint64_t ring_bytes = 0; ring_bytes <= MIB; ring_bytes += MIB) {
		pthread_t thread;
		void *result;

		open_traced(rig, ring_bytes);
		rig_use(rig, "A");
		assert_int_equal(pthread_create(&thread, NULL, hit_for_a_while, rig), 0);
		for (int round = 0; round < 6; round++) {
			struct vramp_trace_info info = info_of("t");

			assert_int_equal(info.flags & VRAMP_TRACE_CUT, 0);
			assert_true(info.events > 0);
		}
		pthread_join(thread, &result);
		assert_non_null(result);
	}
}

static off_t size_of(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return status.st_size;
}

/* It is cut under the writer and under a reader, and then left as it is. */
static void test_truncation_ends_only_the_recording(void **state)
{
	struct rig *rig = *state;
	uint64_t random = 7;

	for (int round = 0; round < 24; round++) {
		struct vramp_trace_event events[64];
		struct vramp_trace *reader;
		size_t count;
		off_t length;
		int ret;

		open_traced(rig, round % 2 ? 64 * KIB : 0);
		rig_use(rig, "A");
		assert_ok(hit(rig, 1 + (int)random_below(&random, 900)));
		assert_ok(vramp_trace_open("t", &reader));
		length = (off_t)random_below(&random, round < 2	  ? 1
						      : round < 8 ? 400
								  : size_of("t"));
		assert_int_equal(truncate("t", length), 0);
		while (!(ret = vramp_trace_read(reader, events, 64, sizeof(*events), &count)) &&
		       count)
			;
		assert_int_equal(ret, round % 2 ? 0 : -EIO);
		vramp_trace_close(reader);
		assert_ok(hit(rig, 3000));
		close_cache(rig);

		assert_int_equal(size_of("t"), length);
		if (length >= 240)
			assert_int_equal(info_of("t").error, -ESTALE);
		else
			assert_int_equal(vramp_trace_open("t", &reader), -EBADMSG);
		unlink("t");
	}
}

static void test_truncation_in_a_flood(void **state)
{
	struct rig *rig = *state;
	uint64_t random = 8;

	for (int round = 0; round < 4; round++) {
		pthread_t thread;
		void *result;

		open_traced(rig, round % 2 ? MIB : 0);
		rig_use(rig, "A");
		assert_int_equal(pthread_create(&thread, NULL, hit_for_a_while, rig), 0);
		for (int cut = 0; cut < 8; cut++) {
			usleep(4000);
			assert_int_equal(truncate("t", (off_t)random_below(&random, MIB)), 0);
		}
		pthread_join(thread, &result);
		assert_non_null(result);
		close_cache(rig);
		assert_int_equal(rename("t", "copy"), 0);
		read_damaged();
	}
}

/* What a killed process leaves is what the file holds when a call returns. */
static void test_a_call_is_in_the_file_when_it_returns(void **state)
{
	struct rig *rig = *state;
	uint64_t events;

	open_traced(rig, 0);
	rig_use(rig, "A");
	events = info_of("t").events;
	for (int calls = 1; calls <= 40; calls++) {
		assert_ok(hit(rig, calls));
		events += (uint64_t)calls * EVENTS_PER_HIT;
		assert_int_equal(info_of("t").events, events);
	}
}

static void test_a_flood_reaches_the_file_with_no_further_call(void **state)
{
	struct rig *rig = *state;
	uint64_t events;

	open_traced(rig, 0);
	rig_use(rig, "A");
	events = info_of("t").events + UINT64_C(30000) * EVENTS_PER_HIT;
	assert_ok(hit(rig, 30000));
	for (int tries = 0; tries < 1000 && info_of("t").events < events; tries++)
		usleep(10000);
	assert_int_equal(info_of("t").events, events);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(test_every_event_is_kept_or_counted),
		rig_test(test_refusals),
		rig_test(test_any_cut_is_read_and_flagged),
		rig_test(test_damage),
		rig_test(test_reading_beside_the_writer),
		rig_test(test_truncation_ends_only_the_recording),
		rig_test(test_truncation_in_a_flood),
		rig_test(test_a_call_is_in_the_file_when_it_returns),
		rig_test(test_a_flood_reaches_the_file_with_no_further_call),
	};

	return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
