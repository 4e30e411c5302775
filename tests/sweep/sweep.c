// SPDX-License-Identifier: MIT
#include "tests/sweep/sweep.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Calls that were under way when a lasting fault was healed may still fail. */
#define MOST_RETRIES_AFTER_LASTING 3
#define MOST_COMPLAINTS 20
#define MOST_DESCRIPTORS 64
#define MOST_SWEEPS 256

#define SAMPLE_STRIDE 5

struct census {
	int64_t blocks, mapped_bytes, threads, descriptors, driver_objects;
};

const struct sweep *sweep;

static const struct fake_cuda *fake;
static jmp_buf end_of_play;
static uint64_t turn, errors, complaints, first_result;
static const char *given_message;

static const char *victim(void)
{
	if (sweep->kind == FAULT_DRIVER)
		return fake->stats().failures ? "a driver call" : NULL;
	return fault_victim();
}

bool sweep_has_struck(void)
{
	return victim();
}

static int driver_error(void)
{
	return sweep->lasting ? FAKE_CUDA_ILLEGAL_ADDRESS : FAKE_CUDA_OUT_OF_MEMORY;
}

static void arm(void)
{
	fault_arm(sweep->kind, turn, sweep->lasting);
	if (sweep->kind == FAULT_DRIVER)
		fake->fail(NULL, turn, driver_error());
}

void sweep_heal(void)
{
	fault_heal();
	if (fake)
		fake->fail(NULL, 0, 0);
}

static const char *message(void)
{
	return given_message ? given_message : vramp_error_message();
}

static void complain(struct site site, const char *why, int result)
{
	print_error("%s:%d: turn %" PRIu64 " failed %s; %s %s", site.file, site.line, turn,
		    victim() ? victim() : "nothing", site.text, why);
	if (result)
		print_error(": %d, \"%s\"", result, message());
	print_error("\n");
	complaints++;
}

void sweep_refute(struct site site)
{
	complain(site, "does not hold", 0);
	longjmp(end_of_play, 1);
}

void sweep_expect_same(uint64_t result)
{
	if (turn == 1)
		first_result = result;
	CHECK(result == first_result);
}

void sweep_use_message(const char *text)
{
	given_message = text;
}

/* Leaves a message that names no cause, so that an older one cannot pass for the next call's. */
void sweep_begin_call(void)
{
	given_message = NULL;
	vramp_device_info(NULL, NULL);
}

/* Room is short behind written pages that a fault holds up. A disk's errors may be summed up. */
static bool stands_for_any_cause(int result)
{
	if (result == -ENOSPC || result == -EBUSY)
		return strstr(message(), "no other copy");
	return result == -EIO && sweep->kind == FAULT_IO;
}

static bool names_the_cause(int result)
{
	char code[8];

	snprintf(code, sizeof(code), "(%d)", driver_error());
	if (sweep->kind == FAULT_DRIVER)
		return strstr(message(), code);
	for (int cause = 1; cause < FAULT_CODES; cause++) {
		if (fault_gave(cause) &&
		    strstr(message(), cause == ENOMEM ? "memory" : strerror(cause)))
			return result == -cause || stands_for_any_cause(result);
	}
	return false;
}

bool sweep_judge(int result, struct site site)
{
	if (!result)
		return false;
	if (result > 0 || !victim() || !names_the_cause(result))
		complain(site, "does not name the cause", result);
	if (victim())
		sweep_heal();
	errors++;
	return true;
}

bool sweep_must_retry(int result, int tries, struct site site)
{
	if (!sweep_judge(result, site))
		return false;
	if (sweep->kind == FAULT_DRIVER && (sweep->lasting || result == -EIO))
		longjmp(end_of_play, 1);
	if (tries < (sweep->lasting ? MOST_RETRIES_AFTER_LASTING : 1))
		return true;
	complain(site, "failed again", result);
	longjmp(end_of_play, 1);
}

static struct census take_census(void)
{
	struct census census = { live_blocks(), live_mapped_bytes(), live_threads(), 0,
				 fake ? (int64_t)fake->stats().resources : 0 };

	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
		census.descriptors += fcntl(fd, F_GETFD) >= 0;
	return census;
}

static void check_leaks(struct census before)
{
	struct census after = take_census();
	char text[160];

	if (!memcmp(&before, &after, sizeof(after)))
		return;
	snprintf(text, sizeof(text),
		 "%" PRId64 " blocks, %" PRId64 " mapped bytes, %" PRId64 " threads, %" PRId64
		 " descriptors and %" PRId64 " driver objects",
		 after.blocks - before.blocks, after.mapped_bytes - before.mapped_bytes,
		 after.threads - before.threads, after.descriptors - before.descriptors,
		 after.driver_objects - before.driver_objects);
	complain(SITE(text), "are left", 0);
}

static void play_turn(void)
{
	struct census before = take_census();

	fault_arm(FAULT_NONE, 0, false);
	/* Work that waits until it is asked for shows a fence that an error path left out. */
	if (fake)
		fake->reset(&(struct fake_cuda_config){ .order = FAKE_CUDA_LAZY,
							.granularity = 32 * KIB,
							.memory_bytes = 64 * MIB });
	if (!setjmp(end_of_play)) {
		if (sweep->scenario->prepare)
			sweep->scenario->prepare();
		arm();
		sweep->scenario->play();
	}
	sweep_heal();
	sweep->scenario->close();
	check_leaks(before);
}

static bool has_uring(void)
{
	struct vramp_io_info info = { .size = sizeof(info) };

	return !vramp_io_probe(NULL, &info) && !info.uring.error;
}

/* A turn costs several times as much under ThreadSanitizer, so it always gets a sample of them. */
static bool plays_a_sample(void)
{
#ifdef __SANITIZE_THREAD__
	return true;
#else
	return getenv("VRAMP_TEST_SAMPLE_SWEEPS");
#endif
}

void sweep_run(void **state)
{
	uint64_t stride = plays_a_sample() ? SAMPLE_STRIDE : 1;

	sweep = *state;
	errors = complaints = 0;
	if (sweep->uring && !has_uring())
		skip();
	for (turn = 1; complaints < MOST_COMPLAINTS; turn += stride) {
		play_turn();
		if (!victim())
			break;
	}
	print_message("%" PRIu64 " faults, %" PRIu64 " errors\n", (turn - 1) / stride, errors);
	assert_int_equal(complaints, 0);
	assert_true(turn > 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

void scratch_remove(const char *path)
{
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int sweep_main(const struct CMUnitTest *sweeps, size_t count, CMFixtureFunction setup)
{
	struct CMUnitTest chosen[MOST_SWEEPS];
	char scratch[] = "sweep-XXXXXX"; /* here, since /tmp often has no disk behind it */
	size_t chosen_count = 0;
	int failed;

	fake = fake_cuda();
	if (count > ARRAY_SIZE(chosen) || !mkdtemp(scratch) || chdir(scratch))
		return 1;
	setenv("VRAMP_STATUS_DIR", ".", 1);
	/* Or clearing huge pages for each small cache would take most of the time. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	for (size_t i = 0; i < count; i++) {
		const struct sweep *one = sweeps[i].initial_state;

		if (one->on_fake == !!fake)
			chosen[chosen_count++] = sweeps[i];
	}
	failed = _cmocka_run_group_tests("sweeps", chosen, chosen_count, setup, NULL);
	if (chdir(".."))
		return 1;
	scratch_remove(scratch);
	return failed;
}
