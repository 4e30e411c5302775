// SPDX-License-Identifier: MIT
/* Which folders a cache takes, what it does to them, and the system's refusals. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/store/folder_rig.h"

#define VERSION_AT 12
#define NO_OVERLAY 77

static const char *const file_names[] = { "vramp-store", "index", "pages" };

#ifdef __USE_FILE_OFFSET64
#define FSTATFS "fstatfs64"
#else
#define FSTATFS "fstatfs"
#endif

int real_fstatfs(int fd, struct statfs *system) __asm__("__real_" FSTATFS);
int disguised_fstatfs(int fd, struct statfs *system) __asm__("__wrap_" FSTATFS);

static atomic_bool seems_nfs;

int disguised_fstatfs(int fd, struct statfs *system)
{
	int ret = real_fstatfs(fd, system);

	if (seems_nfs)
		system->f_type = NFS_SUPER_MAGIC;
	return ret;
}

static mode_t mode_of(const char *name)
{
	struct stat status;

	assert_int_equal(stat(path_of(name), &status), 0);
	return status.st_mode & ALLPERMS;
}

static void assert_private(void)
{
	assert_int_equal(mode_of("."), 0700);
	for (size_t i = 0; i < ARRAY_SIZE(file_names); i++)
		assert_int_equal(mode_of(file_names[i]), 0600);
}

static void bad_options_make_no_folder(void **state)
{
	struct rig *rig = *state;
	char name[1026] = { 0 };

	memset(name, 'n', sizeof(name) - 1);
	assert_fails(try_store(rig, OPTIONS(cache, .store_namespace = "")), EINVAL,
		     "needs a namespace");
	assert_fails(try_store(rig, OPTIONS(cache, .store_namespace = name)), E2BIG,
		     "at most 1024 bytes, not 1025");
	assert_fails(try_store(rig, OPTIONS(cache, .store_budget = BUDGET_FOR(BLOCK) - 1)), EINVAL,
		     "at least 16448 bytes");
	assert_fails(try_store(rig, OPTIONS(cache, .store_budget = VRAMP_NO_BUDGET)), EINVAL,
		     "at least");
	assert_fails(try_store(rig, OPTIONS(cache, .store = "")), EINVAL, "location is empty");
	assert_int_equal(access(folder, F_OK), -1);

	open_store(rig, .store_namespace = name + 1);
	open_store(rig, .store_namespace = name + 1);
}

static void an_unknown_scheme_is_no_folder(void **state)
{
	struct rig *rig = *state;

	assert_fails(try_store(rig, OPTIONS(cache, .store = "shelf://user:secret@bucket")), ENOTSUP,
		     "shelf:// URLs");
	assert_null(strstr(vramp_error_message(), "secret"));
	assert_int_equal(access("shelf:", F_OK), -1);
}

static void another_namespace_is_refused(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 3, BLOCK, KEEP);
	assert_fails(try_store(rig, OPTIONS(cache, .store_namespace = "model rank 1",
					    .store_budget = BUDGET_FOR(BLOCK))),
		     EINVAL, "holds the namespace \"model rank 0\", not \"model rank 1\"");
	open_store(rig);
	assert_range(rig, 0, 3, BLOCK, 0);
}

static void a_foreign_folder_is_left_alone(void **state)
{
	static const char *const names[] = { "notes.txt", "index", "vramp-store" };
	struct rig *rig = *state;

	assert_int_equal(mkdir(folder, 0755), 0);
	assert_int_equal(chmod(folder, 0755), 0);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		write_at(names[i], 0, "mine", 4);
		assert_fails(try_store(rig, OPTIONS(cache)), ENOTEMPTY, names[i]);
		assert_int_equal(mode_of("."), 0755);
		assert_int_equal(size_of(names[i]), 4);
		assert_int_equal(unlink(path_of(names[i])), 0);
	}
	assert_int_equal(rmdir(folder), 0);
	assert_fails(try_store(rig, OPTIONS(cache, .store = rig->source.path)), ENOTDIR,
		     rig->source.path);
}

static void an_empty_disk_or_a_making_cut_short_is_taken(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(mkdir(folder, 0755), 0);
	assert_int_equal(mkdir(path_of("lost+found"), 0700), 0);
	write_at("vramp-store", 0, "", 0);
	open_store(rig);
	close_store(rig);
	assert_int_equal(unlink(path_of("pages")), 0);
	assert_int_equal(unlink(path_of("index")), 0);
	assert_sound(0);
	open_store(rig);
	put_range(rig, 0, 1, BLOCK, KEEP);
	open_store(rig, .store = path_of("folders/are/made/"));
}

static void only_the_owner_has_access(void **state)
{
	struct rig *rig = *state;
	mode_t mask = umask(0);

	open_store(rig);
	umask(mask);
	assert_private();
	assert_int_equal(chmod(folder, 0755), 0);
	for (size_t i = 0; i < ARRAY_SIZE(file_names); i++)
		assert_int_equal(chmod(path_of(file_names[i]), 0644), 0);
	open_store(rig);
	assert_private();
}

static void a_link_is_not_written_through(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	close_store(rig);
	write_at("other", 0, "mine", 4);
	assert_int_equal(unlink(path_of("pages")), 0);
	assert_int_equal(symlink("other", path_of("pages")), 0);
	assert_fails(try_store(rig, OPTIONS(cache)), ELOOP, "/kv/pages");
	assert_int_equal(size_of("other"), 4);
}

/* As a release before format 3 does. Returns the descriptor, or the negative errno. */
static int lock_whole_header(void)
{
	int fd = open(path_of("vramp-store"), O_RDWR | O_CLOEXEC), error;

	if (!fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }))
		return fd;
	error = errno;
	close(fd);
	return -error;
}

static void an_earlier_release_and_this_one_exclude_each_other(void **state)
{
	struct rig *rig = *state;
	int fd;

	open_store(rig);
	put_range(rig, 0, 1, BLOCK, KEEP);
	assert_int_equal(lock_whole_header(), -EAGAIN);
	close_store(rig);
	assert_false(inspect_store().info.has_writer);
	fd = lock_whole_header();
	assert_true(inspect_store().info.has_writer);
	assert_fails(try_store(rig, OPTIONS(cache)), EBUSY, "an earlier release");
	assert_fails(vramp_store_clear(folder), EBUSY, "has a writer");
	close(fd);
	open_store(rig);
	assert_range(rig, 0, 1, BLOCK, 0);
}

static void a_network_file_system_takes_one_cache_at_a_time(void **state)
{
	struct rig *rig = *state, *other = other_rig(rig, 0);

	seems_nfs = true;
	open_store(rig, .store_budget = BUDGET_FOR(2 * BLOCK));
	assert_fails(try_store(other, OPTIONS(cache)), EBUSY, "network file system");
	assert_true(inspect_store().info.has_writer);
	put_range(rig, 0, 1, BLOCK, DISCARDABLE);
	assert_ok(hold_page(rig->cache, 0));
	put_range(rig, 1, 4, BLOCK, DISCARDABLE);
	close_store(rig);
	open_store(other);
	seems_nfs = false;
	assert_range(other, 0, 1, BLOCK, 0);
	assert_sound(2);
}

/* In a child, which has mounts of its own. Gives what clearing does beside the second of two. */
static int open_twice_on_overlayfs(void)
{
	static const char *const parts[] = { "lower", "upper", "work", "merged" };
	const struct vramp_cache_options *options = OPTIONS(
		cache, .store = "merged/kv", .store_namespace = NAMESPACE, .host_budget = PAGE);
	struct vramp_cache *first, *second;
	struct vramp_device *device;

	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", folder, "tmpfs", 0, NULL) || chdir(folder))
		return NO_OVERLAY;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		mkdir(parts[i], 0700);
	if (mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work"))
		return NO_OVERLAY;
	if (vramp_device_open("host", NULL, &device) || vramp_cache_open(device, options, &first) ||
	    vramp_cache_open(device, options, &second) ||
	    put_sample(first, SAMPLE(0, BLOCK, 0), KEEP) || vramp_cache_close(first) ||
	    get_sample(second, SAMPLE(0, BLOCK, 0)))
		return EXIT_FAILURE;
	return -vramp_store_clear("merged/kv");
}

static void two_caches_share_a_folder_on_overlayfs(void **state)
{
	char *arguments[] = { "/proc/self/exe", folder, NULL };
	pid_t child;
	int status;

	(void)state;
	assert_int_equal(mkdir(folder, 0700), 0);
	assert_int_equal(posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ), 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	if (WEXITSTATUS(status) == NO_OVERLAY) {
		print_message("this needs the right to mount overlayfs\n");
		skip();
	}
	assert_int_equal(WEXITSTATUS(status), EBUSY);
}

static void a_writer_is_seen_with_no_close_range(void **state)
{
	struct rig *rig = *state;

	assert_ok(try_store_refusing(rig, OPTIONS(cache),
				     &(struct refusal){ .call = SYS_close_range, .code = ENOSYS }));
	assert_fails(vramp_store_clear(folder), EBUSY, "has a writer");
	close_store(rig);
	assert_ok(vramp_store_clear(folder));
}

static void the_lock_keeps_none_of_the_programs_descriptors_open(void **state)
{
	int low[2], high;
	char byte;

	assert_int_equal(pipe2(low, O_CLOEXEC | O_NONBLOCK), 0);
	high = fcntl(low[1], F_DUPFD_CLOEXEC, 200);
	open_store(*state);
	close(low[1]);
	close(high);
	assert_int_equal(read(low[0], &byte, 1), 0);
	close(low[0]);
}

static void a_child_that_closes_the_cache_leaves_its_files_alone(void **state)
{
	struct rig *rig = *state;
	char trace[PATH_MAX];
	struct stat before, after;
	int status;
	pid_t child;

	snprintf(trace, sizeof(trace), "%s.trace", folder);
	open_store(rig, .trace = trace);
	put_range(rig, 0, 2, MIB, KEEP);
	assert_int_equal(stat(trace, &before), 0);
	child = fork();
	if (!child)
		_exit(put_sample(rig->cache, SAMPLE(2, MIB, 0), KEEP) != -ECHILD ||
		      vramp_forget(rig->cache, KEY(0), 1) != -ECHILD ||
		      vramp_cache_close(rig->cache) != -ECHILD);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_int_equal(stat(trace, &after), 0);
	assert_true(after.st_size >= before.st_size);
	assert_true(inspect_store().info.has_writer);
	assert_sound(2);
	put_range(rig, 2, 4, MIB, KEEP);
	assert_range(rig, 0, 4, MIB, 0);
}

static void a_newer_format_is_refused_by_name(void **state)
{
	struct rig *rig = *state;
	struct vramp_store *store;

	open_store(rig);
	put_range(rig, 0, 1, BLOCK, KEEP);
	close_store(rig);
	write_at("vramp-store", VERSION_AT, "\4", 1);
	assert_fails(try_store(rig, OPTIONS(cache)), ENOTSUP,
		     "format version 4, and this vramp reads up to 3");
	assert_fails(vramp_store_open(folder, &store), ENOTSUP, "format version 4");
	write_at("vramp-store", VERSION_AT, "\3", 1);
	assert_sound(1);
}

static void assert_works_with(struct rig *rig, enum vramp_fallback fallback)
{
	put_range(rig, 0, 4, MIB + 5, KEEP);
	assert_range(rig, 0, 4, MIB + 5, 0);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_true(rig_stats(rig).fallbacks & fallback);
}

static void threads_stand_in_for_io_uring(void **state)
{
	const struct refusal refusal = { .call = SYS_io_uring_setup, .code = EPERM };
	struct rig *rig = *state;

	assert_fails(try_store_refusing(rig, OPTIONS(cache, .io = VRAMP_IO_URING), &refusal), EPERM,
		     "io_uring is refused");
	assert_ok(try_store_refusing(rig, OPTIONS(cache), &refusal));
	assert_works_with(rig, VRAMP_FALLBACK_NO_URING);
}

static uint64_t fallbacks_in_trace(const char *path)
{
	struct vramp_trace_event event;
	struct vramp_trace *trace;
	uint64_t fallbacks = 0;
	size_t count;

	assert_ok(vramp_trace_open(path, &trace));
	while (!vramp_trace_read(trace, &event, 1, sizeof(event), &count) && count)
		fallbacks |= event.kind == VRAMP_TRACE_FALLBACK ? event.value : 0;
	vramp_trace_close(trace);
	return fallbacks;
}

static void a_store_on_tmpfs_says_that_it_is_not_direct(void **state)
{
	char path[] = "/dev/shm/vramp-XXXXXX";
	struct rig *rig = *state;
	struct statfs system;
	int fd;

	if (statfs("/dev/shm", &system) || system.f_type != TMPFS_MAGIC || !mkdtemp(path)) {
		print_message("this needs a tmpfs at /dev/shm\n");
		skip();
	}
	open_store(rig, .store = path, .trace = folder);
	/* The files stay open, and nothing is left behind if the test fails. */
	fd = open(path, O_PATH | O_CLOEXEC);
	for (size_t i = 0; i < ARRAY_SIZE(file_names); i++)
		unlinkat(fd, file_names[i], 0);
	close(fd);
	assert_int_equal(rmdir(path), 0);
	assert_works_with(rig, VRAMP_FALLBACK_NO_DIRECT);
	close_store(rig);
	assert_true(fallbacks_in_trace(folder) & VRAMP_FALLBACK_NO_DIRECT);
}

static void inspecting_refuses_bad_arguments(void **state)
{
	struct vramp_store_page page = { .size = sizeof(page) };
	struct rig *rig = *state;
	struct vramp_store *store;

	assert_fails(vramp_store_open(folder, &store), ENOENT, "cannot open the store's folder");
	assert_fails(vramp_store_open(NULL, &store), EINVAL, "NULL");
	assert_fails(vramp_store_check(NULL, 0), EINVAL, "NULL");
	open_store(rig);
	assert_ok(vramp_store_open(folder, &store));
	assert_fails(vramp_store_page(store, 0, &page), EINVAL, "no page 0");
	assert_fails(vramp_store_check(store, 0), EINVAL, "no page 0");
	vramp_store_close(store);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		folder_test(bad_options_make_no_folder),
		folder_test(an_unknown_scheme_is_no_folder),
		folder_test(another_namespace_is_refused),
		folder_test(a_foreign_folder_is_left_alone),
		folder_test(an_empty_disk_or_a_making_cut_short_is_taken),
		folder_test(only_the_owner_has_access),
		folder_test(a_link_is_not_written_through),
		folder_test(an_earlier_release_and_this_one_exclude_each_other),
		folder_test(a_network_file_system_takes_one_cache_at_a_time),
		folder_test(two_caches_share_a_folder_on_overlayfs),
		folder_test(a_writer_is_seen_with_no_close_range),
		folder_test(the_lock_keeps_none_of_the_programs_descriptors_open),
		folder_test(a_child_that_closes_the_cache_leaves_its_files_alone),
		folder_test(a_newer_format_is_refused_by_name),
		folder_test(threads_stand_in_for_io_uring),
		folder_test(a_store_on_tmpfs_says_that_it_is_not_direct),
		folder_test(inspecting_refuses_bad_arguments),
	};

	if (argc == 2) {
		snprintf(folder, FOLDER_BYTES, "%s", argv[1]);
		_exit(open_twice_on_overlayfs());
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
