// SPDX-License-Identifier: MIT
/* A file that is written with its size and time kept is stale; one that is only moved is not. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vramp/file.h>

#include "tests/model/fixture.h"
#include "tests/support/refuse.h"

#define FILE_BYTES (256 * KIB)
/* A byte that no sample covers. */
#define UNSAMPLED 5000
#define SKIPPED 77

static const struct timespec long_ago[2] = { { .tv_sec = 1 }, { .tv_sec = 1 } };
static char contents[FILE_BYTES];

/* Each case runs in a child, which may lose system calls and mount things. */
#define require(condition)                                                                         \
	((condition)                                                                               \
		 ? (void)0                                                                         \
		 : (fprintf(stderr, "line %d: %s\n", __LINE__, vramp_error_message()), _exit(1)))

static int status_of(pid_t child)
{
	int status;

	return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void in_child(void (*function)(void))
{
	pid_t child = fork();
	int status;

	if (!child) {
		function();
		_exit(0);
	}
	status = status_of(child);
	if (status == SKIPPED)
		skip();
	assert_int_equal(status, 0);
}

static void put(const char *path, char letter, off_t offset, size_t bytes)
{
	int fd = open(path, O_WRONLY | O_CREAT, 0600);

	memset(contents, letter, bytes);
	require(pwrite(fd, contents, bytes, offset) == (ssize_t)bytes);
	require(!futimens(fd, long_ago) && !close(fd));
}

static int read_old(struct vramp_file *file)
{
	char letter;
	int ret = vramp_file_read(file, &letter, UNSAMPLED, 1);

	require(ret || letter == 'A');
	return ret;
}

static struct vramp_file *open_old(const char *path)
{
	struct vramp_file *file;

	require(!vramp_file_open(path, &file) && !read_old(file));
	return file;
}

static struct vramp_file *create(const char *path)
{
	unlink(path);
	put(path, 'A', 0, FILE_BYTES);
	return open_old(path);
}

/* Before Linux 6.13 a ctime moves only with the clock's tick. */
static void await_tick(void)
{
	usleep(11000);
}

static void expect_stale(struct vramp_file *file)
{
	require(read_old(file) == -ESTALE && strstr(vramp_error_message(), "modified"));
	require(read_old(file) == -ESTALE);
	vramp_file_close(file);
}

static void disturb(char *path, uint64_t *random)
{
	char old[16];

	snprintf(old, sizeof(old), "%s", path);
	switch (random_below(random, 4)) {
	case 0:
		path[0] ^= 1;
		require(!rename(old, path));
		break;
	case 1:
		require(!link(path, "link") && !unlink("link"));
		break;
	case 2:
		require(!chmod(path, 0600 | random_below(random, 2) << 5));
		break;
	default:
		require(!close(open(path, O_RDONLY)));
	}
}

/* Any series of harmless changes, with reads between them or none, and a write among them or none.
 */
static void play_series(void)
{
	struct vramp_file *bystander = create("bystander");
	uint64_t random = 4;

	for (int round = 0; round < 100; round++) {
		char path[] = "f";
		struct vramp_file *file = create(path), *twin = open_old(path);
		uint64_t write_at = random_below(&random, 12), end = random_below(&random, 3);

		for (uint64_t step = 0; step < 6; step++) {
			if (step == write_at)
				put(path, 'B', UNSAMPLED, 1);
			disturb(path, &random);
			if (!random_below(&random, 3))
				require(read_old(twin) == (step >= write_at ? -ESTALE : 0));
		}
		vramp_file_close(twin);
		put("other", 'B', 0, FILE_BYTES);
		require(!end || !(end == 1 ? unlink(path) : rename("other", path)));
		require(read_old(file) == (write_at < 6 ? -ESTALE : 0));
		vramp_file_close(file);
		unlink(path);
	}
	require(!read_old(bystander));
}

static void enter_own_mounts(void)
{
	char map[32];
	int length = snprintf(map, sizeof(map), "0 %u 1", geteuid());

	if (geteuid() && (unshare(CLONE_NEWUSER) ||
			  write(open("/proc/self/uid_map", O_WRONLY), map, length) != length))
		_exit(SKIPPED);
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mkdir("memory", 0700) || mount("none", "memory", "tmpfs", 0, NULL) || chdir("memory") ||
	    mkdir("lower", 0700))
		_exit(SKIPPED);
}

static void play_on_tmpfs(void)
{
	enter_own_mounts();
	play_series();
}

/* The first change to a file of the image copies it up. */
static void play_on_overlayfs(void)
{
	struct vramp_file *written, *moved;

	enter_own_mounts();
	put("lower/written", 'A', 0, FILE_BYTES);
	put("lower/moved", 'A', 0, FILE_BYTES);
	require(!mkdir("upper", 0700) && !mkdir("work", 0700) && !mkdir("all", 0700));
	if (mount("none", "all", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work"))
		_exit(SKIPPED);
	require(!chdir("all"));
	written = open_old("written");
	moved = open_old("moved");
	put("written", 'B', UNSAMPLED, 1);
	require(!rename("written", "w") && !rename("moved", "m"));
	expect_stale(written);
	require(!read_old(moved) && !unlink("m") && !read_old(moved));
	play_series();
}

static void play_without_inotify(void)
{
	struct vramp_file *file;

	if (refuse(&(struct refusal){ .call = SYS_inotify_init1, .code = EMFILE }))
		_exit(SKIPPED);
	file = create("f");
	await_tick();
	require(!rename("f", "g") && !read_old(file) && !chmod("g", 0640) && !read_old(file));
	require(!link("g", "f") && !read_old(file) && !unlink("g") && !read_old(file));
	await_tick();
	put("f", 'B', UNSAMPLED, 1);
	require(read_old(file) == -ESTALE && strstr(vramp_error_message(), "inotify"));
	expect_stale(file);

	file = create("f");
	await_tick();
	put("f", 'B', 0, FILE_BYTES);
	require(!rename("f", "g"));
	expect_stale(file);
}

static void write_through_mapping(bool held, bool renamed)
{
	struct vramp_file *file = create("f");
	int fd = open("f", O_RDWR);
	char *map = mmap(NULL, FILE_BYTES, PROT_WRITE, MAP_SHARED, fd, 0);

	require(map != MAP_FAILED);
	await_tick();
	map[UNSAMPLED] = 'B';
	require(!futimens(fd, long_ago) && !close(fd));
	require(held || !munmap(map, FILE_BYTES));
	require(!renamed || !rename("f", "g"));
	expect_stale(file);
}

static void play_mapped_write(void)
{
	for (int choice = 0; choice < 4; choice++)
		write_through_mapping(choice & 1, choice & 2);
}

static void play_idle_writer(void)
{
	struct vramp_file *file = create("f");

	await_tick();
	require(!close(open("f", O_WRONLY)) && !rename("f", "g") && !rename("g", "f"));
	require(!read_old(file) && open("f", O_WRONLY) >= 0);
	require(!rename("f", "g") && !read_old(file) && !unlink("g") && !read_old(file));
}

static void play_fork(void)
{
	struct vramp_file *file = create("f"), *closed = create("c");
	pid_t child = fork();

	if (!child) {
		vramp_file_close(closed);
		require(!rename("f", "g") && !read_old(file));
		put("g", 'B', UNSAMPLED, 1);
		require(!rename("g", "f"));
		expect_stale(file);
		_exit(0);
	}
	require(!status_of(child));
	expect_stale(file);
	put("c", 'B', UNSAMPLED, 1);
	require(!rename("c", "d"));
	expect_stale(closed);
}

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

/* More than a user's inotify instances usually are. */
static void play_many_files(void)
{
	struct vramp_file *files[200];
	int before = count_descriptors();
	char path[16];

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		snprintf(path, sizeof(path), "%zu", i);
		put(path, 'A', UNSAMPLED, 1);
		files[i] = open_old(path);
	}
	require(count_descriptors() <= before + 2 * (int)ARRAY_SIZE(files) + 1);
	put(path, 'B', UNSAMPLED, 1);
	require(!unlink(path));
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		require(read_old(files[i]) == (i + 1 < ARRAY_SIZE(files) ? 0 : -ESTALE));
		vramp_file_close(files[i]);
	}
	require(count_descriptors() == before);
}

#define CASE(name, function)                                                                       \
	static void name(void **state)                                                             \
	{                                                                                          \
		(void)state;                                                                       \
		in_child(function);                                                                \
	}

CASE(only_a_write_makes_a_file_stale, play_series)
CASE(so_on_tmpfs, play_on_tmpfs)
CASE(so_on_overlayfs, play_on_overlayfs)
CASE(without_inotify_a_new_ctime_needs_a_cause, play_without_inotify)
CASE(a_write_through_a_mapping_is_seen, play_mapped_write)
CASE(a_writer_that_writes_nothing_changes_nothing, play_idle_writer)
CASE(a_parent_and_its_child_each_see_a_write, play_fork)
CASE(many_files_share_one_descriptor, play_many_files)

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(only_a_write_makes_a_file_stale),
		scratch_test(so_on_tmpfs),
		scratch_test(so_on_overlayfs),
		scratch_test(without_inotify_a_new_ctime_needs_a_cause),
		scratch_test(a_write_through_a_mapping_is_seen),
		scratch_test(a_writer_that_writes_nothing_changes_nothing),
		scratch_test(a_parent_and_its_child_each_see_a_write),
		scratch_test(many_files_share_one_descriptor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
