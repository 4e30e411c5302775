// SPDX-License-Identifier: MIT
/*
 * A writer is killed at seeded moments. It is this program again, and notes in a shared journal
 * what it is about to do and what the library has said is done.
 */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/store/folder_rig.h"

#define THREADS 4
#define KEYS 48
#define LARGEST (200 * KIB)
#define REWRITTEN 4
#define ROUNDS 12
#define JOURNAL_FD 9

enum standing {
	ABSENT,
	CHANGING,
	STORED
};

struct journal {
	char folder[64];
	uint64_t seed;
	uint64_t budget;
	uint32_t io;
	bool forks;
	bool rewrites;

	_Atomic pid_t child; /* of the writer */
	atomic_bool opening;
	atomic_uint changes;
	struct {
		_Atomic enum standing standing;
		_Atomic uint64_t version;
	} pages[KEYS];
};

static struct journal *journal;
static int journal_fd;
static struct vramp_cache *written_cache;

static struct sample sample_of(uint64_t number)
{
	uint64_t version = journal->pages[number].version, random = number << 32 | version / 2;

	/* Every other version has the size of the one before it. */
	return SAMPLE(number, 1 + random_below(&random, LARGEST >> number % 4), version);
}

static void require(bool holds)
{
	if (holds)
		return;
	fprintf(stderr, "the writer failed: %s\n", vramp_error_message());
	_exit(EXIT_FAILURE);
}

static void *change_pages(void *argument)
{
	uint64_t thread = (uintptr_t)argument, random = journal->seed * THREADS + thread;

	for (;; journal->changes++) {
		uint64_t number = random_below(&random, KEYS / THREADS) * THREADS + thread;
		int ret;

		journal->pages[number].standing = CHANGING;
		ret = vramp_forget(written_cache, KEY(number), 1);
		require(!ret || ret == -ENOENT);
		journal->pages[number].standing = ABSENT;
		if (!random_below(&random, 4))
			continue;
		journal->pages[number].version++;
		journal->pages[number].standing = CHANGING;
		require(!put_sample(written_cache, sample_of(number), DISCARDABLE));
		journal->pages[number].standing = STORED;
	}
	return NULL;
}

static void write_next_version(struct vramp_device *device, uint64_t stream, uint64_t number)
{
	char *bytes = sample_bytes(SAMPLE(number, LARGEST, journal->pages[number].version + 1));
	uint64_t lease, address;

	require(!vramp_acquire(written_cache, KEY(number), 1,
			       OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE, .stream = stream),
			       &lease, &address));
	require(!vramp_stream_write(device, stream, address, bytes, LARGEST));
	require(!vramp_release(written_cache, lease));
	require(!vramp_stream_wait(device, stream, 0));
	free(bytes);
}

/* The journal has the version of the last flush. */
static void rewrite_pages(struct vramp_device *device)
{
	uint64_t stream;

	require(!vramp_stream_create(device, &stream));
	for (uint64_t number = 0; number < REWRITTEN; number++)
		require(!vramp_create(written_cache, key_of(number), LARGEST, NULL));
	for (;; journal->changes++) {
		for (uint64_t number = 0; number < REWRITTEN; number++)
			write_next_version(device, stream, number);
		require(!vramp_flush(written_cache, 0));
		for (uint64_t number = 0; number < REWRITTEN; number++)
			journal->pages[number].version++;
	}
}

static void be_the_writer(void)
{
	struct vramp_device *device;
	pthread_t thread;

	alarm(60);
	require(!vramp_device_open("host", NULL, &device));
	journal->opening = true;
	require(!vramp_cache_open(device,
				  OPTIONS(cache, .store = journal->folder,
					  .store_namespace = NAMESPACE, .host_budget = PAGE,
					  .store_budget = journal->budget, .io = journal->io),
				  &written_cache));
	if (journal->rewrites)
		rewrite_pages(device);
	if (journal->forks) {
		pid_t child = fork();

		if (!child) {
			sleep(20);
			_exit(EXIT_SUCCESS);
		}
		journal->child = child;
	}
	for (uintptr_t i = 1; i < THREADS; i++)
		require(!pthread_create(&thread, NULL, change_pages, (void *)i));
	change_pages(NULL);
}

static void map_journal(int fd)
{
	journal = mmap(NULL, sizeof(*journal), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	require(journal != MAP_FAILED);
}

static int setup(void **state)
{
	int ret = folder_setup(state);

	memset(journal, 0, sizeof(*journal));
	snprintf(journal->folder, sizeof(journal->folder), "%s", folder);
	return ret;
}

static pid_t start_writer(uint64_t seed, uint64_t budget)
{
	char *arguments[] = { "/proc/self/exe", "writer", NULL };
	posix_spawn_file_actions_t actions;
	pid_t writer;

	journal->seed = seed;
	journal->budget = budget;
	journal->io = seed % 3 ? VRAMP_IO_AUTO : VRAMP_IO_THREADS;
	journal->opening = false;
	journal->changes = 0;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, journal_fd, JOURNAL_FD);
	assert_int_equal(posix_spawn(&writer, arguments[0], &actions, NULL, arguments, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	await(journal->opening);
	return writer;
}

static void kill_writer(pid_t writer)
{
	int status;

	assert_int_equal(kill(writer, SIGKILL), 0);
	assert_int_equal(waitpid(writer, &status, 0), writer);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* Returns how many pages there are. */
static uint64_t verify(struct rig *rig, bool may_have_evicted)
{
	uint64_t pages = 0;

	open_store(rig, .store_budget = journal->budget);
	for (uint64_t number = 0; number < KEYS; number++) {
		enum standing standing = journal->pages[number].standing;
		int ret = get_sample(rig->cache, sample_of(number));

		if (ret == -ENOENT ? standing == STORED && !may_have_evicted
				   : ret || standing == ABSENT)
			fail_msg("with seed %ju page %ju gave %d in standing %d: %s",
				 (uintmax_t)journal->seed, (uintmax_t)number, ret, standing,
				 vramp_error_message());
		journal->pages[number].standing = ret ? ABSENT : STORED;
		pages += !ret;
	}
	close_store(rig);
	assert_sound(pages);
	return pages;
}

/* A third of the kills come while the store opens, and may be shrinking. */
static void kill_repeatedly(struct rig *rig, uint64_t least_budget, bool may_evict)
{
	uint64_t pages = 0;

	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		uint64_t random = seed;
		pid_t writer = start_writer(seed, least_budget << (seed % 3 != 0));
		uint64_t changes = seed % 3 ? 1 + random_below(&random, 200) : 0;

		await(journal->changes >= changes);
		usleep(random_below(&random, 3000));
		kill_writer(writer);
		pages += verify(rig, may_evict);
	}
	assert_true(pages > 4 * ROUNDS);
}

static void a_finished_put_or_forget_survives_a_kill(void **state)
{
	kill_repeatedly(*state, KEYS * LARGEST, false);
}

static void a_kill_among_evictions_leaves_pages_whole_or_absent(void **state)
{
	kill_repeatedly(*state, 3 * LARGEST, true);
}

/* In every other round the folder has no room for a second version. */
static void a_kill_among_rewrites_leaves_the_flushed_version_or_the_next(void **state)
{
	struct rig *rig = *state;

	journal->rewrites = true;
	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		pid_t writer = start_writer(seed, BUDGET_FOR(REWRITTEN * LARGEST << seed % 2));
		uint64_t random = seed;

		await(journal->changes);
		usleep(random_below(&random, 20000));
		kill_writer(writer);
		open_store(rig);
		assert_sound(REWRITTEN);
		for (uint64_t number = 0; number < REWRITTEN; number++) {
			uint64_t flushed = journal->pages[number].version;

			if (get_sample(rig->cache, SAMPLE(number, LARGEST, flushed)))
				assert_ok(get_sample(rig->cache,
						     SAMPLE(number, LARGEST, flushed + 1)));
		}
		close_store(rig);
		assert_ok(vramp_store_clear(folder));
	}
}

static void a_check_beside_a_writer_finds_no_damage(void **state)
{
	pid_t writer = start_writer(1, 4 * LARGEST);
	uint64_t whole = 0;

	await(journal->changes);
	(void)state;
	for (unsigned int start = journal->changes;
	     whole < 500 || journal->changes < start + 500;) {
		struct findings found = inspect_store();

		assert_true(found.info.has_writer);
		assert_int_equal(found.whole + found.removed, found.info.pages);
		assert_int_equal(found.info.damaged_records, 0);
		whole += found.whole;
	}
	kill_writer(writer);
}

static void a_killed_writers_child_does_not_keep_the_lock(void **state)
{
	pid_t writer;
	int ret;

	journal->forks = true;
	writer = start_writer(1, KEYS * LARGEST);
	await(journal->changes > 20);
	kill_writer(writer);
	ret = try_store(*state, OPTIONS(cache));
	assert_true(journal->child > 0);
	assert_int_equal(kill(journal->child, SIGKILL), 0);
	assert_ok(ret);
	assert_true(verify(*state, false) > 0);
}

#define kill_test(test) cmocka_unit_test_setup_teardown(test, setup, folder_teardown)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		kill_test(a_finished_put_or_forget_survives_a_kill),
		kill_test(a_kill_among_evictions_leaves_pages_whole_or_absent),
		kill_test(a_kill_among_rewrites_leaves_the_flushed_version_or_the_next),
		kill_test(a_check_beside_a_writer_finds_no_damage),
		kill_test(a_killed_writers_child_does_not_keep_the_lock),
	};

	if (argc == 2 && !strcmp(argv[1], "writer")) {
		map_journal(JOURNAL_FD);
		be_the_writer();
	}
	journal_fd = memfd_create("journal", 0);
	require(!ftruncate(journal_fd, sizeof(*journal)));
	map_journal(journal_fd);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
