// SPDX-License-Identifier: MIT
/* What a flush asks of the kernel, and a disk that refuses, fails or hangs: by wrapped calls. */
#include <endian.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "store/store.h"
#include "tests/store/folder_rig.h"

#ifdef __USE_FILE_OFFSET64
#define PWRITE "pwrite64"
#else
#define PWRITE "pwrite"
#endif

int real_fdatasync(int fd) __asm__("__real_fdatasync");
int watched_fdatasync(int fd) __asm__("__wrap_fdatasync");
ssize_t real_pwrite(int fd, const void *from, size_t bytes, off_t offset) __asm__("__real_" PWRITE);
ssize_t picky_pwrite(int fd, const void *from, size_t bytes,
		     off_t offset) __asm__("__wrap_" PWRITE);

static atomic_bool refusing_direct;
static _Atomic ino_t synced[2]; /* the last two files, newest last */
static atomic_int failures, hangs;
static sem_t unhung;

int watched_fdatasync(int fd)
{
	struct stat status;

	if (atomic_exchange(&hangs, 0))
		sem_wait(&unhung);
	if (atomic_exchange(&failures, 0) || fstat(fd, &status)) {
		errno = EIO;
		return -1;
	}
	synced[0] = atomic_exchange(&synced[1], status.st_ino);
	return real_fdatasync(fd);
}

ssize_t picky_pwrite(int fd, const void *from, size_t bytes, off_t offset)
{
	if (!refusing_direct || !(fcntl(fd, F_GETFL) & O_DIRECT))
		return real_pwrite(fd, from, bytes, offset);
	errno = EINVAL;
	return -1;
}

static ino_t inode_of(const char *name)
{
	struct stat status;

	assert_int_equal(stat(path_of(name), &status), 0);
	return status.st_ino;
}

static void a_flush_syncs_the_pages_and_then_the_index(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 2, BLOCK, KEEP);
	assert_int_equal(synced[1], inode_of("vramp-store"));
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(synced[0], inode_of("pages"));
	assert_int_equal(synced[1], inode_of("index"));
	close_store(rig);
	assert_int_equal(synced[0], inode_of("index"));
	assert_int_equal(synced[1], inode_of("vramp-store"));
}

static void close_with_a_failed_sync(struct rig *rig)
{
	assert_fails(vramp_cache_close(rig->cache), EIO, "/kv/pages: Input/output error");
	rig->cache = NULL;
}

static void after_a_failed_sync_no_flush_succeeds(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 2, BLOCK, KEEP);
	failures = 1;
	assert_fails(vramp_flush(rig->cache, 0), EIO, "/kv/pages: Input/output error");
	assert_fails(vramp_flush(rig->cache, 0), EIO, "no flush can be trusted");
	assert_range(rig, 0, 2, BLOCK, 0);
	close_with_a_failed_sync(rig);
	open_store(rig);
	assert_ok(vramp_flush(rig->cache, 0));
}

static void closing_reports_its_own_failed_sync(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 2, BLOCK, KEEP);
	failures = 1;
	close_with_a_failed_sync(rig);
	open_store(rig);
	assert_range(rig, 0, 2, BLOCK, 0);
}

static void a_kept_page_is_erased_only_after_its_successors_sync(void **state)
{
	struct rig *rig = *state;
	uint64_t record[8];

	open_store(rig);
	assert_ok(rig_create(rig, 'A', PAGE, KEEP));
	rig_write(rig, "A", rig->streams[0]);
	assert_ok(vramp_flush(rig->cache, 0));
	rig_write(rig, "A", rig->streams[0]);
	hangs = 1;
	assert_int_equal(vramp_flush(rig->cache, VRAMP_NO_WAIT), -EAGAIN);
	await(!hangs);
	read_at("index", 0, record, RECORD);
	failures = 1;
	sem_post(&unhung);
	assert_int_equal(le64toh(record[1]), 'A');
	await(rig_stats(rig).store_errors);
	for (int flush = 0; flush < 2; flush++)
		assert_fails(vramp_flush(rig->cache, 0), EIO, "no flush can be trusted");
	close_with_a_failed_sync(rig);
	assert_non_null(strstr(vramp_error_message(), "\"page A\" was not stored"));
	open_store(rig);
	rig->versions['A']--;
	rig_use(rig, "A");
}

static void *unhang_once_stored(void *rig)
{
	while (!(rig_where(rig, 0) & VRAMP_IN_STORE))
		pause_briefly();
	sem_post(&unhung);
	return NULL;
}

static void *flush_once(void *cache)
{
	vramp_flush(cache, 0);
	return NULL;
}

/* The first flush hangs in its sync, after the disk has refused its page. */
static void a_flush_does_not_fail_for_what_another_has_met(void **state)
{
	struct rig *rig = *state;
	pthread_t threads[2];
	int ret;

	open_store(rig);
	limit_files(0);
	ret = put_sample(rig->cache, SAMPLE(0, BLOCK, 0), KEEP);
	hangs = 1;
	pthread_create(&threads[0], NULL, flush_once, rig->cache);
	while (hangs)
		pause_briefly();
	limit_files(RLIM_INFINITY);
	assert_int_equal(ret, -ENOSPC);
	assert_int_equal(pthread_create(&threads[1], NULL, unhang_once_stored, rig), 0);
	assert_ok(vramp_flush(rig->cache, 0));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
}

static void a_slow_sync_holds_up_only_the_flush(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	hangs = 1;
	assert_fails(vramp_flush(rig->cache, BRIEF_MS), ETIMEDOUT, "did not finish its flush");
	put_range(rig, 0, 4, MIB, KEEP);
	assert_range(rig, 0, 4, MIB, 0);
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	assert_fails(vramp_flush(rig->cache, BRIEF_MS), ETIMEDOUT, "did not finish its flush");
	sem_post(&unhung);
	assert_ok(vramp_flush(rig->cache, 0));
}

/* Below the cache, which would be leaked. */
static void a_store_that_closes_late_still_lets_go(void **state)
{
	const struct store_options options = { .location = folder,
					       .name_space = NAMESPACE,
					       .logger = &(struct logger){ 0 } };
	struct store *store;

	assert_ok(store_open(&options, &store));
	hangs = 1;
	assert_fails(store_close(store, clock_deadline(BRIEF_MS)), ETIMEDOUT, "did not answer");
	assert_true(inspect_store().info.has_writer);
	sem_post(&unhung);
	await(!inspect_store().info.has_writer);
	open_store(*state);
}

static void the_page_cache_stands_in_for_o_direct(void **state)
{
	struct rig *rig = *state;

	refusing_direct = true;
	open_store(rig, .io = VRAMP_IO_THREADS);
	put_range(rig, 0, 4, MIB + 5, DISCARDABLE);
	assert_true(rig_stats(rig).fallbacks & VRAMP_FALLBACK_NO_DIRECT);
	assert_range(rig, 0, 4, MIB + 5, 0);
	open_store(rig, .store_budget = BUDGET_FOR(2 * (MIB + BLOCK)));
	assert_range(rig, 2, 4, MIB + 5, 0);
	refusing_direct = false;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(a_flush_syncs_the_pages_and_then_the_index),
		folder_test(after_a_failed_sync_no_flush_succeeds),
		folder_test(closing_reports_its_own_failed_sync),
		folder_test(a_kept_page_is_erased_only_after_its_successors_sync),
		folder_test(a_flush_does_not_fail_for_what_another_has_met),
		folder_test(a_slow_sync_holds_up_only_the_flush),
		folder_test(a_store_that_closes_late_still_lets_go),
		folder_test(the_page_cache_stands_in_for_o_direct),
	};

	sem_init(&unhung, 0, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
