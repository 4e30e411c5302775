// SPDX-License-Identifier: MIT
/*
 * A process is killed at its first write to the folder, then at its second, and so on until it gets
 * through. It is this program again, and tells each step that it has finished through a pipe.
 */
#include <endian.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/store/folder_rig.h"

#ifdef __USE_FILE_OFFSET64
#define PWRITE "pwrite64"
#else
#define PWRITE "pwrite"
#endif

#define ROOM UINT64_C(12)
#define SCATTERED SAMPLE(30, 3 * BLOCK, 0)
#define REWRITTEN(version) SAMPLE(31, 3 * BLOCK, version)
#define OLD_PAGES UINT64_C(100)

enum step {
	OPENED = 1,
	HELD,
	PUT,
	FIRST_FLUSHED,
	SECOND_FLUSHED,
	FORGOTTEN,
	THIRD_FLUSHED,
	CLOSED,
};

ssize_t real_pwrite(int fd, const void *from, size_t bytes, off_t offset) __asm__("__real_" PWRITE);
ssize_t fatal_pwrite(int fd, const void *from, size_t bytes,
		     off_t offset) __asm__("__wrap_" PWRITE);

static atomic_long writes_left;
static struct vramp_device *device;
static struct vramp_cache *cache;

ssize_t fatal_pwrite(int fd, const void *from, size_t bytes, off_t offset)
{
	if (!--writes_left)
		kill(getpid(), SIGKILL);
	return real_pwrite(fd, from, bytes, offset);
}

static void step(int result)
{
	if (!result && write(STDOUT_FILENO, "", 1) == 1)
		return;
	fprintf(stderr, "the victim failed: %s\n", vramp_error_message());
	_exit(EXIT_FAILURE);
}

static int open_cache(const char *path)
{
	return vramp_device_open("host", NULL, &device)
		       ?: vramp_cache_open(device,
					   OPTIONS(cache, .store = path,
						   .store_namespace = NAMESPACE,
						   .device_budget = PAGE, .host_budget = PAGE,
						   .io = VRAMP_IO_THREADS),
					   &cache);
}

static int rewrite(uint64_t stream, struct sample sample)
{
	char *bytes = sample_bytes(sample);
	uint64_t lease, address;
	int ret = vramp_acquire(cache, KEY(sample.number), 1,
				OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE, .stream = stream),
				&lease, &address);

	ret = ret ?: vramp_stream_write(device, stream, address, bytes, sample.bytes);
	ret = ret ?: vramp_release(cache, lease) ?: vramp_stream_wait(device, stream, 0);
	free(bytes);
	return ret ?: vramp_flush(cache, 0);
}

/* The second version has no room beside the first, and the third has. */
static void change_everything(const char *path)
{
	uint64_t stream;

	step(open_cache(path) ?: vramp_stream_create(device, &stream));
	step(hold_page(cache, 1));
	step(put_child(cache, SCATTERED, KEEP, KEY(1)));
	step(vramp_create(cache, key_of(31), 3 * BLOCK, NULL) ?: rewrite(stream, REWRITTEN(1)));
	step(rewrite(stream, REWRITTEN(2)));
	step(vramp_forget(cache, KEY(30), 1));
	step(rewrite(stream, REWRITTEN(3)));
	step(vramp_cache_close(cache));
}

static void touch_old_pages(const char *path)
{
	step(open_cache(path));
	step(hold_page(cache, 0) ?: hold_page(cache, OLD_PAGES - 1));
	step(vramp_cache_close(cache));
}

/* The child has all the victim's descriptors until the test takes the folder away. */
static void put_beside_a_child(const char *path)
{
	long writes = atomic_exchange(&writes_left, 0);

	step(open_cache(path) ?: hold_page(cache, 1));
	if (!fork()) {
		alarm(60);
		while (!access(path, F_OK))
			usleep(10000);
		_exit(EXIT_SUCCESS);
	}
	writes_left = writes;
	step(put_sample(cache, SCATTERED, KEEP));
}

/* Returns how many steps it has finished. Closing the cache is the last. */
static int run_victim(const char *scenario, int writes, bool *killed)
{
	char count[16], steps[CLOSED];
	char *arguments[] = { "/proc/self/exe", (char *)scenario, folder, count, NULL };
	posix_spawn_file_actions_t actions;
	int ends[2], status, finished;
	pid_t victim;

	snprintf(count, sizeof(count), "%d", writes);
	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	assert_int_equal(posix_spawn(&victim, arguments[0], &actions, NULL, arguments, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	assert_int_equal(waitpid(victim, &status, 0), victim);
	finished = (int)read(ends[0], steps, sizeof(steps));
	close(ends[0]);
	*killed = WIFSIGNALED(status);
	assert_int_equal(status, *killed ? SIGKILL : 0);
	return finished;
}

/* Every third page is kept, and the others leave holes between them. */
static void prepare(struct rig *rig)
{
	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	for (uint64_t number = 0; number < ROOM; number++)
		put_range(rig, number, number + 1, BLOCK, number % 3 ? DISCARDABLE : KEEP);
	assert_ok(vramp_clear(rig->cache));
}

static void check_rewritten(struct rig *rig, int steps)
{
	int flushed =
		(steps >= FIRST_FLUSHED) + (steps >= SECOND_FLUSHED) + (steps >= THIRD_FLUSHED);
	int ret = get_sample(rig->cache, REWRITTEN(flushed));

	if (ret == WRONG_BYTES)
		ret = get_sample(rig->cache, REWRITTEN(flushed + 1));
	assert_true(!ret || (ret == -ENOENT && !flushed));
}

/* If the victim has left a page beyond the budget, one that is no larger borrows its room. */
static void rewrite_in_a_full_folder(struct rig *rig, uint64_t bytes)
{
	uint64_t size = size_of("pages");
	bool borrows = size > ROOM * BLOCK && bytes <= REWRITTEN(0).bytes;

	assert_ok(rig_create(rig, 'A', bytes, KEEP));
	for (int rewrite = 0; rewrite < 3; rewrite++) {
		int ret;

		rig_write(rig, "A", rig->streams[0]);
		limit_files(borrows ? size : RLIM_INFINITY);
		ret = vramp_flush(rig->cache, 0);
		limit_files(RLIM_INFINITY);
		assert_ok(ret);
		assert_int_equal(size_of("pages"), size);
	}
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
}

static void check_and_fill(struct rig *rig, int steps)
{
	int ret = get_sample(rig->cache, SCATTERED);
	struct findings found = inspect_store();

	assert_true(ret ? ret == -ENOENT && (steps < PUT || steps >= SECOND_FLUSHED)
			: steps < FORGOTTEN);
	check_rewritten(rig, steps);
	assert_int_equal(found.whole, found.info.pages);
	assert_int_equal(found.info.damaged_records, 0);
	assert_true(disk_usage() <= BUDGET_FOR((ROOM + 3) * BLOCK));
	for (uint64_t number = 0; number < ROOM; number += 3)
		assert_ok(get_sample(rig->cache, SAMPLE(number, BLOCK, 0)));

	/* All the room that no kept page has is to be had. */
	put_range(rig, 100, 100 + ROOM - align_up(found.info.kept_bytes, BLOCK) / BLOCK, BLOCK,
		  KEEP);
	assert_int_equal(inspect_store().info.kept_bytes, ROOM * BLOCK);
	for (uint64_t number = 0; number < ROOM; number += 3) {
		assert_ok(vramp_forget(rig->cache, KEY(number), 1));
		rewrite_in_a_full_folder(rig, (number / 3 + 1) * BLOCK);
	}
	vramp_forget(rig->cache, KEY(31), 1);
	assert_sound(rig_stats(rig).store_pages);
}

static void kill_at_each_write(struct rig *rig, bool survives)
{
	bool killed = true;
	int writes;

	for (writes = 1; killed; writes++) {
		int steps;

		prepare(rig);
		if (!survives)
			close_store(rig);
		steps = run_victim("changes", writes, &killed);
		if (!survives)
			open_store(rig);
		check_and_fill(rig, steps);
		close_store(rig);
		assert_ok(vramp_store_clear(folder));
	}
	assert_true(writes > 50);
}

static void a_survivor_repairs_whatever_a_kill_leaves(void **state)
{
	kill_at_each_write(*state, true);
}

static void so_does_the_next_opening(void **state)
{
	kill_at_each_write(*state, false);
}

/* The victim's first write is in its turn, and it has reserved blocks by its tenth. */
static void the_locks_that_a_forked_child_keeps_do_not_count(void **state)
{
	struct rig *rig = *state;
	bool killed;

	for (int writes = 1; writes <= 10; writes += 9) {
		prepare(rig);
		run_victim("fork", writes, &killed);
		assert_true(killed);
		check_and_fill(rig, OPENED);
		close_store(rig);
		assert_ok(vramp_store_clear(folder));
	}
}

/* As vramp-store(5) gives version 2, with a kept page in each block that the budget allows. */
static void make_full_old_store(void)
{
	struct {
		char magic[12];
		uint32_t version;
		uint64_t checksum, budget, rest[4];
		char name_space[sizeof(NAMESPACE)];
	} header = { "vramp store\n", htole32(2), .budget = htole64(BUDGET_FOR(OLD_PAGES * BLOCK)),
		     .name_space = NAMESPACE };

	header.checksum = htole64(XXH3_64bits(&header.budget, 40 + strlen(NAMESPACE)));
	mkdir(folder, 0700);
	unlink(path_of("vramp-store"));
	write_at("vramp-store", 0, &header, 64 + strlen(NAMESPACE));
	for (uint64_t number = 0; number < OLD_PAGES; number++) {
		char *bytes = sample_bytes(SAMPLE(number, BLOCK, 0));
		const uint64_t named[] = { key_of(number).high, key_of(number).low, BLOCK };
		uint64_t record[8] = {
			named[0],
			named[1],
			number + 1,
			BLOCK | UINT64_C(1) << 63,
			XXH3_64bits_withSeed(bytes, BLOCK, XXH3_64bits(named, sizeof(named))),
			number,
			UINT64_C(1) << 32,
		};

		record[7] = XXH3_64bits(record, RECORD - sizeof(*record));
		write_at("index", number * RECORD, record, RECORD);
		write_at("pages", number * BLOCK, bytes, BLOCK);
		free(bytes);
	}
}

static void a_full_store_of_the_second_format_survives_its_upgrade(void **state)
{
	struct rig *rig = *state;
	bool killed = true;
	int writes;

	for (writes = 1; killed; writes++) {
		make_full_old_store();
		assert_int_equal(inspect_store().info.version, 2);
		run_victim("upgrade", writes, &killed);
		assert_sound(OLD_PAGES);
		open_store(rig);
		assert_range(rig, 0, OLD_PAGES, BLOCK, 0);
		assert_int_equal(inspect_store().info.kept_pages, OLD_PAGES);
		assert_true(disk_usage() <= BUDGET_FOR(OLD_PAGES * BLOCK));
		close_store(rig);
	}
	assert_true(writes > 10);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		folder_test(a_survivor_repairs_whatever_a_kill_leaves),
		folder_test(so_does_the_next_opening),
		folder_test(the_locks_that_a_forked_child_keeps_do_not_count),
		folder_test(a_full_store_of_the_second_format_survives_its_upgrade),
	};

	if (argc == 4) {
		alarm(60);
		writes_left = strtol(argv[3], NULL, 10);
		if (!strcmp(argv[1], "fork"))
			put_beside_a_child(argv[2]);
		else if (!strcmp(argv[1], "upgrade"))
			touch_old_pages(argv[2]);
		else
			change_everything(argv[2]);
		_exit(EXIT_SUCCESS);
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
