// SPDX-License-Identifier: MIT
/* Files that the library creates, and that are written while pages are read from them. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vramp/vramp.h>

#include "drv/mapping.h"
#include "tests/io/rig.h"
#include "tests/support/random.h"
#include "tests/support/refuse.h"

#define RANGES 6
#define RANGE_BYTES (300 * KIB + 77) /* so that neighbours share a block */
#define ROUNDS 60

static char folder[32];
static struct vramp_file *file;

static int set_up(void **state)
{
	(void)state;
	strcpy(folder, "scratch-XXXXXX");
	return !mkdtemp(folder) || vramp_file_create(folder, &file);
}

/* Fails if the file ever kept a name. */
static int tear_down(void **state)
{
	int ret = rmdir(folder);

	(void)state;
	vramp_file_close(file);
	return ret;
}

static void a_file_grows_as_it_is_written(void **state)
{
	char text[8];

	(void)state;
	assert_non_null(strstr(vramp_file_path(file), folder));
	assert_ok(vramp_file_write(file, NULL, 100, 0));
	assert_int_equal(vramp_file_bytes(file), 0);
	assert_ok(vramp_file_write(file, "end", 5, 3));
	assert_ok(vramp_file_write(file, "ab", 0, 2));
	assert_ok(vramp_file_write(file, "E", 5, 1));
	assert_int_equal(vramp_file_bytes(file), 8);
	assert_ok(vramp_file_read(file, text, 0, 8));
	assert_memory_equal(text, "ab\0\0\0End", 8);
	assert_fails(vramp_file_read(file, text, 1, 8), ERANGE, folder);
}

static void mistakes_are_refused(void **state)
{
	struct vramp_file *other;

	(void)state;
	assert_fails(vramp_file_create(NULL, &other), EINVAL, "needs a folder");
	assert_fails(vramp_file_create("", &other), ENOENT, "cannot create");
	assert_fails(vramp_file_create("no/such", &other), ENOENT, "in no/such");
	assert_fails(vramp_file_create("/dev/null", &other), ENOTDIR, "in /dev/null");
	assert_null(other);
	assert_fails(vramp_file_write(NULL, "a", 0, 1), EINVAL, "needs the file");
	assert_fails(vramp_file_write(file, NULL, 0, 1), EINVAL, "its bytes");
	assert_fails(vramp_file_write(file, "ab", UINT64_MAX, 2), ERANGE, "largest size");
	assert_fails(vramp_file_write(file, "ab", INT64_MAX, 2), ERANGE, "largest size");
	assert_ok(vramp_file_open("/proc/self/exe", &other));
	assert_fails(vramp_file_write(other, "a", 0, 1), EBADF, "open for reading");
	vramp_file_close(other);
}

static void expect_in_child(bool (*holds)(void))
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(!holds());
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static bool write_fails(struct vramp_file *to, int code, const char *words)
{
	return vramp_file_write(to, "ab", 0, 2) == -code && !vramp_file_bytes(to) &&
	       strstr(vramp_error_message(), folder) && strstr(vramp_error_message(), words);
}

static bool parents_file_is_refused(void)
{
	return write_fails(file, ECHILD, "forked child");
}

static void a_child_cannot_write(void **state)
{
	(void)state;
	expect_in_child(parents_file_is_refused);
}

static bool full_disk_is_named(void)
{
	return !vramp_file_create(folder, &file) &&
	       !refuse(&(struct refusal){ .call = SYS_pwrite64, .code = ENOSPC }) &&
	       write_fails(file, ENOSPC, "another folder");
}

static bool size_limit_is_no_signal(void)
{
	return !vramp_file_create(folder, &file) &&
	       !setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1, 1 }) &&
	       write_fails(file, EFBIG, "ulimit -f");
}

static void a_write_with_no_room_names_the_folder(void **state)
{
	(void)state;
	expect_in_child(full_disk_is_named);
	expect_in_child(size_limit_is_no_signal);
}

static bool works_without_o_tmpfile(void)
{
	char letter;

	return !refuse(&(struct refusal){ SYS_openat, EOPNOTSUPP, 2, O_TMPFILE }) &&
	       open(folder, O_TMPFILE | O_RDWR, 0600) < 0 && !vramp_file_create(folder, &file) &&
	       !vramp_file_write(file, "ab", 0, 2) && !vramp_file_read(file, &letter, 1, 1) &&
	       letter == 'b';
}

static void o_tmpfile_is_not_needed(void **state)
{
	(void)state;
	expect_in_child(works_without_o_tmpfile);
}

/* Rewrites the odd ranges and grows the file, while pages are read from the even ones. */
static void *write_beside(void *stop)
{
	static char noise[RANGE_BYTES];

	for (uint64_t i = 0; !*(atomic_bool *)stop; i++) {
		memset(noise, (int)i, sizeof(noise));
		if (vramp_file_write(file, noise, (i % RANGES * 2 + 1) * RANGE_BYTES,
				     RANGE_BYTES) ||
		    vramp_file_write(file, noise, RANGE_BYTES * 2 * RANGES + i, 1))
			return stop;
		usleep(100);
	}
	return NULL;
}

static void chill(void)
{
	assert_int_equal(fdatasync(file->fd), 0);
	posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
}

/* A page is cached, cold, or cold with a dirty stretch that a direct read must not miss. */
static void rewrite_and_load(struct vramp_cache *cache, uint64_t *seed)
{
	static char bytes[RANGE_BYTES];
	struct vramp_extent extent = { .file = file,
				       .offset = random_below(seed, RANGES) * 2 * RANGE_BYTES,
				       .bytes = RANGE_BYTES };
	uint64_t way = random_below(seed, 3), dirty = random_below(seed, RANGE_BYTES - 9000);
	struct vramp_key key = { .low = 1 };
	uint64_t address, lease;

	random_fill(random_next(seed), bytes, RANGE_BYTES);
	assert_ok(vramp_file_write(file, bytes, extent.offset, RANGE_BYTES));
	if (way)
		chill();
	if (way == 2) {
		memset(bytes + dirty, 'd', 9000);
		assert_ok(vramp_file_write(file, bytes + dirty, extent.offset + dirty, 9000));
	}
	assert_ok(vramp_define(cache, key, &extent, 1, sizeof(extent), NULL));
	assert_ok(vramp_acquire(cache, &key, 1, NULL, &lease, &address));
	assert_memory_equal(pointer_to(address), bytes, RANGE_BYTES);
	assert_ok(vramp_release(cache, lease));
	assert_ok(vramp_forget(cache, &key, 1));
}

static void expect_latest_writes(enum vramp_io io)
{
	struct vramp_cache_options options = {
		.size = sizeof(options), .device_budget = 4 * MIB, .host_budget = 4 * MIB, .io = io
	};
	struct vramp_stats stats = { .size = sizeof(stats) };
	static atomic_bool stop;
	struct vramp_device *device;
	struct vramp_cache *cache;
	uint64_t seed = 14;
	pthread_t writer;
	void *failed;

	assert_ok(vramp_device_open("host", NULL, &device));
	assert_ok(vramp_cache_open(device, &options, &cache));
	stop = false;
	assert_int_equal(pthread_create(&writer, NULL, write_beside, &stop), 0);
	for (int round = 0; round < ROUNDS; round++)
		rewrite_and_load(cache, &seed);
	stop = true;
	pthread_join(writer, &failed);
	assert_null(failed);
	assert_ok(vramp_stats(cache, &stats));
	assert_ok(vramp_cache_close(cache));
	vramp_device_close(device);
	if (!file->direct_refusal && !file->page_cache.is_the_file)
		assert_in_range(stats.bytes_read_direct, 1, stats.bytes_read - 1);
}

static void pages_get_the_latest_write_on_uring(void **state)
{
	(void)state;
	skip_without_uring();
	expect_latest_writes(VRAMP_IO_URING);
}

static void pages_get_the_latest_write_on_threads(void **state)
{
	(void)state;
	expect_latest_writes(VRAMP_IO_THREADS);
}

#define file_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		file_test(a_file_grows_as_it_is_written),
		file_test(mistakes_are_refused),
		file_test(a_child_cannot_write),
		file_test(a_write_with_no_room_names_the_folder),
		file_test(o_tmpfile_is_not_needed),
		file_test(pages_get_the_latest_write_on_uring),
		file_test(pages_get_the_latest_write_on_threads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
