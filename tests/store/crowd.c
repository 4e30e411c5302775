// SPDX-License-Identifier: MIT
/*
 * Several processes use one folder at once, and are killed and stopped at seeded moments. Each is
 * this program again. All put, get, hold and forget the common pages, and each has kept pages of
 * its own, whose standing it notes in a shared journal.
 */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/store/folder_rig.h"

#define MEMBERS 4
#define THREADS 2
#define COMMON 120
#define OWN 4
#define LARGEST (96 * KIB)
#define ROOM (32 * LARGEST)
#define KILLS 24
#define JOURNAL_FD 9

enum standing {
	ABSENT,
	CHANGING,
	STORED
};

struct journal {
	char folder[64];
	uint64_t budget;
	atomic_uint others_hits;
	_Atomic pid_t children[KILLS + MEMBERS];
	_Atomic int last_writer[COMMON];
	struct place {
		uint64_t seed;
		atomic_uint steps;
		_Atomic enum standing own[OWN];
	} places[MEMBERS];
};

static struct journal *journal;
static int journal_fd;
static pid_t members[MEMBERS];

static struct vramp_cache *member_cache;
static int member;

static struct sample sample_of(uint64_t number)
{
	uint64_t random = number;

	return SAMPLE(number, 1 + random_below(&random, LARGEST >> number % 4), 0);
}

static struct sample own_sample(int place, uint64_t index)
{
	return sample_of(COMMON + place * OWN + index);
}

static void require(bool holds, int ret)
{
	if (holds)
		return;
	fprintf(stderr, "member %d got %d: %s\n", member, ret, vramp_error_message());
	_exit(EXIT_FAILURE);
}

static void use_common(uint64_t *random, uint64_t *held)
{
	uint64_t number = random_below(random, COMMON), choice = random_below(random, 20);
	int ret;

	if (choice < 9) {
		journal->last_writer[number] = member;
		ret = put_child(member_cache, sample_of(number), DISCARDABLE,
				number % 8 ? KEY(number - 1) : NULL);
		require(!ret || ret == -EEXIST || ret == -ECANCELED, ret);
	} else if (choice < 11) {
		ret = vramp_unhold(member_cache, KEY(*held), 1) ?: hold_page(member_cache, number);
		require(!ret || ret == -ENOENT, ret);
		*held = number;
	} else if (choice < 18) {
		ret = get_sample(member_cache, sample_of(number));
		require(!ret || ret == -ENOENT, ret);
		journal->others_hits += !ret && journal->last_writer[number] != member;
	} else {
		ret = choice == 18 ? vramp_forget(member_cache, KEY(number), 1)
				   : vramp_clear(member_cache);
		require(!ret || ret == -ENOENT || ret == -EBUSY, ret);
	}
}

static void use_own(uint64_t *random)
{
	uint64_t index = random_below(random, OWN);
	_Atomic enum standing *standing = &journal->places[member].own[index];
	struct sample sample = own_sample(member, index);
	int ret = get_sample(member_cache, sample);
	bool absent = ret == -ENOENT;

	require(absent ? *standing != STORED : !ret && *standing != ABSENT, ret);
	*standing = CHANGING;
	ret = absent ? put_sample(member_cache, sample, KEEP)
		     : vramp_forget(member_cache, KEY(sample.number), 1);
	require(!ret, ret);
	*standing = absent ? STORED : ABSENT;
}

static void *work(void *argument)
{
	struct place *place = &journal->places[member];
	uint64_t thread = (uintptr_t)argument, random = place->seed * THREADS + thread, held = 0;

	for (;; place->steps++) {
		if (!thread && !random_below(&random, 4))
			use_own(&random);
		else
			use_common(&random, &held);
	}
	return NULL;
}

/* Every fourth leaves a child behind, which has all its descriptors. */
static void be_a_member(void)
{
	uint64_t seed = journal->places[member].seed;
	struct vramp_device *device;
	pthread_t thread;
	pid_t child;
	int ret;

	alarm(200);
	ret = vramp_device_open("host", NULL, &device)
		      ?: vramp_cache_open(
				 device,
				 OPTIONS(cache, .store = journal->folder,
					 .store_namespace = NAMESPACE, .host_budget = PAGE,
					 .store_budget = journal->budget,
					 .io = seed % 3 ? VRAMP_IO_AUTO : VRAMP_IO_THREADS),
				 &member_cache);
	require(!ret, ret);
	if (seed % 4 == 1) {
		child = fork();
		if (!child) {
			sleep(200);
			_exit(EXIT_SUCCESS);
		}
		journal->children[seed] = child;
	}
	for (uintptr_t i = 1; i < THREADS; i++)
		require(!pthread_create(&thread, NULL, work, (void *)i), 0);
	work(NULL);
}

static void start_member(int place, uint64_t seed)
{
	char number[] = { (char)('0' + place), '\0' };
	char *arguments[] = { "/proc/self/exe", number, NULL };
	posix_spawn_file_actions_t actions;

	journal->places[place].seed = seed;
	journal->places[place].steps = 0;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, journal_fd, JOURNAL_FD);
	assert_int_equal(
		posix_spawn(&members[place], arguments[0], &actions, NULL, arguments, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
}

static bool has_ended(int place)
{
	siginfo_t info = { 0 };

	waitid(P_PID, members[place], &info, WEXITED | WNOHANG | WNOWAIT);
	return info.si_pid;
}

static void await_steps(int place, unsigned int more)
{
	unsigned int steps = journal->places[place].steps + more;

	while (journal->places[place].steps < steps) {
		assert_false(has_ended(place));
		pause_briefly();
	}
}

/* Returns whether it was still at work. */
static bool kill_member(int place)
{
	int status = 0;

	kill(members[place], SIGKILL);
	waitpid(members[place], &status, 0);
	members[place] = 0;
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

static int setup(void **state)
{
	int ret = folder_setup(state);

	memset(journal, 0, sizeof(*journal));
	snprintf(journal->folder, sizeof(journal->folder), "%s", folder);
	return ret;
}

static int teardown(void **state)
{
	for (int place = 0; place < MEMBERS; place++) {
		if (members[place])
			kill_member(place);
	}
	for (size_t i = 0; i < ARRAY_SIZE(journal->children); i++) {
		if (journal->children[i])
			kill(journal->children[i], SIGKILL);
	}
	return folder_teardown(state);
}

static void assert_no_damage(void)
{
	struct findings found = inspect_store();

	assert_int_equal(found.whole + found.removed, found.info.pages);
	assert_int_equal(found.info.damaged_records, 0);
	assert_true(disk_usage() <= journal->budget);
}

/* Takes the members' kept pages away, after checking them. */
static void check_own_pages(struct rig *rig)
{
	for (int place = 0; place < MEMBERS; place++) {
		for (uint64_t index = 0; index < OWN; index++) {
			enum standing standing = journal->places[place].own[index];
			struct sample sample = own_sample(place, index);
			int ret = get_sample(rig->cache, sample);

			assert_true(ret == -ENOENT ? standing != STORED
						   : !ret && standing != ABSENT);
			if (!ret)
				assert_ok(vramp_forget(rig->cache, KEY(sample.number), 1));
		}
	}
}

/* The members race to make the store. This process joins later, and outlives them all. */
static void kill_at_random(struct rig *rig, uint64_t room, uint64_t random)
{
	journal->budget = BUDGET_FOR(room);
	for (int place = 0; place < MEMBERS; place++)
		start_member(place, place);
	for (int place = 0; place < MEMBERS; place++)
		await_steps(place, 100);
	open_store(rig, .host_budget = 4 * PAGE);
	for (uint64_t seed = MEMBERS; seed < MEMBERS + KILLS; seed++) {
		int place = (int)random_below(&random, MEMBERS);

		await_steps(place, 1 + random_below(&random, 100));
		assert_true(kill_member(place));
		assert_no_damage();
		start_member(place, seed);
	}
	for (int place = 0; place < MEMBERS; place++) {
		await_steps(place, 1);
		assert_true(kill_member(place));
	}
	assert_true(journal->others_hits > 100);
	check_own_pages(rig);

	put_range(rig, 1000, 1000 + room / LARGEST, LARGEST, KEEP);
	assert_sound(room / LARGEST);
	assert_range(rig, 1000, 1000 + room / LARGEST, LARGEST, 0);
}

/* VRAMP_TEST_SEED chooses other moments. */
static void the_survivor_of_many_kills_has_all_the_room(void **state)
{
	const char *seed = getenv("VRAMP_TEST_SEED");

	kill_at_random(*state, ROOM, seed ? strtoull(seed, NULL, 10) : 1);
}

/* Only there does the board have its long ring. */
static void so_has_that_of_a_larger_folder(void **state)
{
	kill_at_random(*state, 2 * ROOM, 2);
}

/* The member is stopped again and again, until that has caught it in its turn. */
static void a_stopped_process_fails_writes_in_time_and_no_read(void **state)
{
	struct rig *rig = *state;
	uint64_t number = 1000;
	int ret = 0, status;

	journal->budget = BUDGET_FOR(ROOM);
	open_store(rig, .store_budget = journal->budget, .store_timeout_ms = 1000);
	put_range(rig, 500, 502, BLOCK, KEEP);
	start_member(0, 0);
	for (; !ret; number++) {
		assert_int_equal(kill(members[0], SIGCONT), 0);
		await_steps(0, 2);
		assert_int_equal(kill(members[0], SIGSTOP), 0);
		assert_int_equal(waitpid(members[0], &status, WUNTRACED), members[0]);
		ret = put_sample(rig->cache, SAMPLE(number, BLOCK, 0), DISCARDABLE);
	}
	assert_fails(ret, ETIMEDOUT, "if it is stopped");
	assert_range(rig, 500, 502, BLOCK, 0);
	assert_int_equal(rig_where(rig, 500) & VRAMP_IN_STORE, VRAMP_IN_STORE);
	assert_fails(vramp_forget(rig->cache, KEY(500), 1), EIO, "if it is stopped");
	assert_int_equal(rig_where(rig, 500), VRAMP_UNKNOWN);

	assert_true(kill_member(0));
	put_range(rig, number, number + 1, BLOCK, KEEP);
	open_store(rig);
	assert_range(rig, 500, 501, BLOCK, -ENOENT);
	assert_range(rig, 501, 502, BLOCK, 0);
	assert_no_damage();
}

static void map_journal(int fd)
{
	journal = mmap(NULL, sizeof(*journal), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	require(journal != MAP_FAILED, -errno);
}

#define crowd_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		crowd_test(the_survivor_of_many_kills_has_all_the_room),
		crowd_test(so_has_that_of_a_larger_folder),
		crowd_test(a_stopped_process_fails_writes_in_time_and_no_read),
	};

	if (argc == 2) {
		member = argv[1][0] - '0';
		map_journal(JOURNAL_FD);
		be_a_member();
	}
	journal_fd = memfd_create("journal", 0);
	require(!ftruncate(journal_fd, sizeof(*journal)), -errno);
	map_journal(journal_fd);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
