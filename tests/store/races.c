// SPDX-License-Identifier: MIT
/* One cache's read or write of a page is held up in its system call, while another cache acts. */
#include <semaphore.h>

#include "tests/store/folder_rig.h"

#ifdef __USE_FILE_OFFSET64
#define WIDE "64"
#else
#define WIDE ""
#endif

/* No other call has this size. */
#define BYTES (5 * BLOCK)

ssize_t real_pread(int fd, void *to, size_t bytes, off_t offset) __asm__("__real_pread" WIDE);
ssize_t slow_pread(int fd, void *to, size_t bytes, off_t offset) __asm__("__wrap_pread" WIDE);
ssize_t real_pwrite(int fd, const void *from, size_t bytes,
		    off_t offset) __asm__("__real_pwrite" WIDE);
ssize_t slow_pwrite(int fd, const void *from, size_t bytes,
		    off_t offset) __asm__("__wrap_pwrite" WIDE);

static atomic_bool armed;
static atomic_long records_left; /* until the write of one is held up */
static sem_t let_go;

static struct {
	struct rig *rig;
	bool puts;
	uint32_t flags;
	struct sample sample;
	pthread_t thread;
	int result;
} slow;

static void hold_up(size_t bytes)
{
	if (bytes == BYTES && atomic_exchange(&armed, false))
		sem_wait(&let_go);
}

ssize_t slow_pread(int fd, void *to, size_t bytes, off_t offset)
{
	hold_up(bytes);
	return real_pread(fd, to, bytes, offset);
}

ssize_t slow_pwrite(int fd, const void *from, size_t bytes, off_t offset)
{
	hold_up(bytes);
	if (bytes == RECORD && !--records_left)
		sem_wait(&let_go);
	return real_pwrite(fd, from, bytes, offset);
}

static void *call(void *argument)
{
	slow.result = slow.puts ? put_child(slow.rig->cache, slow.sample, slow.flags,
					    KEY(slow.sample.number - 1))
				: get_sample(slow.rig->cache, slow.sample);
	return argument;
}

static void start_slowly(bool puts, struct sample sample, uint32_t flags)
{
	slow.puts = puts;
	slow.sample = sample;
	slow.flags = flags;
	armed = true;
	assert_int_equal(pthread_create(&slow.thread, NULL, call, NULL), 0);
	await(!armed);
}

static int finish_slowly(void)
{
	sem_post(&let_go);
	assert_int_equal(pthread_join(slow.thread, NULL), 0);
	return slow.result;
}

static void open_both(struct rig *rig, uint64_t room, uint32_t timeout_ms)
{
	slow.rig = other_rig(rig, 0);
	open_store(rig, .store_budget = BUDGET_FOR(room), .store_timeout_ms = timeout_ms);
	open_store(slow.rig, .io = VRAMP_IO_THREADS);
}

static void a_read_that_an_eviction_overtakes_is_a_miss(void **state)
{
	struct rig *rig = *state;

	open_both(rig, BYTES, 0);
	put_range(rig, 0, 1, BYTES, DISCARDABLE);
	start_slowly(false, SAMPLE(0, BYTES, 0), 0);
	put_range(rig, 1, 2, BYTES, DISCARDABLE);
	assert_int_equal(finish_slowly(), -ENOENT);
	assert_int_equal(rig_stats(slow.rig).store_errors, 0);
	assert_range(slow.rig, 1, 2, BYTES, 0);
}

static void a_read_follows_a_page_that_has_moved(void **state)
{
	struct rig *rig = *state;

	open_both(rig, 2 * BYTES, 0);
	put_range(rig, 0, 1, BYTES, KEEP);
	start_slowly(false, SAMPLE(0, BYTES, 0), 0);
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	put_range(rig, 1, 2, BYTES, KEEP);
	put_range(rig, 0, 1, BYTES, KEEP);
	assert_ok(finish_slowly());
}

static void of_two_writes_the_first_to_end_stands_and_the_other_can_keep_it(void **state)
{
	struct rig *rig = *state;

	open_both(rig, 2 * BYTES, 0);
	start_slowly(true, SAMPLE(0, BYTES, 1), KEEP);
	put_range(rig, 0, 1, BYTES, DISCARDABLE);
	assert_int_equal(finish_slowly(), -EEXIST);
	assert_int_equal(inspect_store().info.kept_pages, 1);
	assert_int_equal(rig_stats(slow.rig).store_errors, 0);
	assert_range(slow.rig, 0, 1, BYTES, 0);
	put_range(rig, 1, 2, BYTES, KEEP);
	assert_sound(2);
}

static void room_that_another_is_writing_to_is_waited_for_only_so_long(void **state)
{
	struct rig *rig = *state;
	int ret;

	open_both(rig, BYTES + BLOCK, BRIEF_MS);
	put_range(rig, 1, 2, BLOCK, DISCARDABLE);
	start_slowly(true, SAMPLE(0, BYTES, 0), DISCARDABLE);
	ret = put_sample(rig->cache, SAMPLE(2, BYTES, 0), DISCARDABLE);
	assert_ok(finish_slowly());
	assert_fails(ret, ENOSPC, "if one is stopped");
	assert_sound(2);
	put_range(rig, 3, 4, BYTES, DISCARDABLE);
}

static void a_page_that_is_being_written_shields_its_parent(void **state)
{
	struct rig *rig = *state;

	open_both(rig, 3 * BYTES, 0);
	put_range(rig, 0, 1, BYTES, DISCARDABLE);
	start_slowly(true, SAMPLE(1, BYTES, 0), DISCARDABLE);
	put_range(rig, 10, 20, BYTES, DISCARDABLE);
	assert_ok(finish_slowly());
	assert_range(rig, 0, 2, BYTES, 0);
}

/* The last to close cuts the data file, and says in the header that all is durable. */
static void closing_leaves_the_blocks_of_anothers_write(void **state)
{
	struct rig *rig = *state;
	uint64_t size;

	open_both(rig, 100 * BYTES, 0);
	start_slowly(true, SAMPLE(0, BYTES, 0), KEEP);
	close_store(rig);
	size = size_of("pages");
	assert_ok(finish_slowly());
	assert_int_equal(size, 100 * BYTES);
	close_store(slow.rig);
	assert_int_equal(size_of("pages"), BYTES);
	assert_sound(1);
}

static void *reset(void *argument)
{
	slow.result = vramp_reset(slow.rig->cache, 0);
	return argument;
}

/* That is what keeps up the patience of those who wait for the turn. */
static void a_long_turn_shows_its_progress(void **state)
{
	struct rig *rig = *state;
	uint64_t pages;

	open_both(rig, 700 * BLOCK, 0);
	put_range(rig, 0, 700, BLOCK, DISCARDABLE);
	records_left = 600;
	assert_int_equal(pthread_create(&slow.thread, NULL, reset, NULL), 0);
	await(!records_left);
	pages = rig_stats(rig).store_pages;
	assert_ok(finish_slowly());
	assert_in_range(pages, 100, 400);
	assert_int_equal(rig_stats(rig).store_pages, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(a_read_that_an_eviction_overtakes_is_a_miss),
		folder_test(a_read_follows_a_page_that_has_moved),
		folder_test(of_two_writes_the_first_to_end_stands_and_the_other_can_keep_it),
		folder_test(room_that_another_is_writing_to_is_waited_for_only_so_long),
		folder_test(a_page_that_is_being_written_shields_its_parent),
		folder_test(closing_leaves_the_blocks_of_anothers_write),
		folder_test(a_long_turn_shows_its_progress),
	};

	sem_init(&let_go, 0, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
