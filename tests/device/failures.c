// SPDX-License-Identifier: MIT
/* Every call to the driver fails in turn; errors that last; and fences that are left out. */
#include <stdio.h>
#include <unistd.h>

#include "drv/cuda/driver.h"
#include "tests/device/rig.h"

#define CHUNK (4 * KIB)
#define BYTES (3 * CHUNK)
/* How often a fence is polled is up to the scheduler, so the turns need an end. */
#define MOST_TURNS 64

static const struct fake_cuda *const fake = &fake_cuda_control;

static void do_nothing(void *argument)
{
	(void)argument;
}

static int move_bytes(struct rig *rig)
{
	struct copy up[] = { { rig->arena, rig->source, CHUNK },
			     { rig->arena + 2 * CHUNK, rig->source + CHUNK, CHUNK } };
	struct copy within = { rig->arena + CHUNK, rig->arena + 2 * CHUNK, CHUNK };
	struct vramp_device *device = rig->device;
	uint64_t fence;
	int ret = copy_stream_submit(rig->queue, COPY_UPLOAD, up, ARRAY_SIZE(up), &fence);

	ret = ret ?: copy_stream_submit(rig->queue, COPY_WITHIN, &within, 1, &fence);
	ret = ret ?: copy_stream_order(rig->queue, fence, rig->stream);
	ret = ret ?: vramp_stream_call(device, rig->stream, do_nothing, NULL);
	ret = ret ?: vramp_stream_wait(device, rig->stream, 0);
	ret = ret ?: vramp_stream_wait(device, rig->stream, VRAMP_NO_WAIT);
	ret = ret
		      ?: vramp_stream_write(device, VRAMP_NO_STREAM, within.source,
					    pointer_to(rig->source + 2 * CHUNK), CHUNK);
	ret = ret
		      ?: vramp_stream_read(device, VRAMP_NO_STREAM, pointer_to(rig->back),
					   rig->arena, BYTES);
	if (!ret) {
		assert_true(same_bytes(rig->back, rig->source, BYTES));
		copy_stream_stall_ns(rig->queue);
	}
	return ret;
}

/* Rows without the kernel, and a launch with it. The driver is asked about `theirs`. */
static int scatter_bytes(struct rig *rig, uint64_t theirs)
{
	struct copy copies[16];
	int ret;

	memset(pointer_to(theirs), 0, CHUNK);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		copies[i] = (struct copy){ theirs + 16 * i, rig->arena + 32 * i, 16 };
	ret = rig_copy(rig, COPY_DOWNLOAD, copies, ARRAY_SIZE(copies));
	for (size_t i = 0; !ret && i < ARRAY_SIZE(copies); i++)
		assert_true(same_bytes(copies[i].target, rig->source + 32 * i, 16));
	return ret;
}

static int share_bytes(struct rig *rig)
{
	struct shared_range range;
	int ret = device_share(rig->device, rig->arena + 1, CHUNK, &range);

	if (!ret)
		close(range.fd);
	return ret;
}

/* A whole life, which ends with nothing left in the driver. Keeps the first error's message. */
static int live(uint32_t flags, bool scatters, char *message, size_t capacity)
{
	struct vramp_device_info info = { .size = sizeof(info) };
	struct vramp_device_options plain = { .size = sizeof(plain),
					      .flags = VRAMP_DEVICE_NO_SCATTER_KERNEL };
	struct vramp_device *holder, *other = NULL;
	void *theirs = NULL;
	static struct rig rig;
	int ret = rig_open_with(&rig, flags, BYTES);

	ret = ret ?: move_bytes(&rig);
	if (scatters) {
		ret = ret ?: vramp_device_open("cuda", &plain, &other);
		ret = ret ?: vramp_host_alloc(other, CHUNK, &theirs);
		ret = ret ?: scatter_bytes(&rig, (uintptr_t)theirs);
	}
	ret = ret ?: share_bytes(&rig);
	ret = ret ?: device_holding(rig.device, rig.arena, NULL, &holder);
	ret = ret ?: vramp_device_info(rig.device, &info);
	ret = ret ?: region_shrink(rig.arena_region, 0);
	snprintf(message, capacity, "%s", vramp_error_message());
	if (rig.queue)
		assert_int_not_equal(copy_stream_wait(rig.queue, copy_stream_newest(rig.queue),
						      clock_deadline(0)),
				     -ETIMEDOUT);
	region_close(rig.arena_region);
	rig.arena_region = NULL;
	vramp_host_free(other, theirs);
	vramp_device_close(other);
	rig_close(&rig);
	return ret;
}

/* Gives the number of calls that it failed. */
static uint64_t fail_in_turn(const char *function, int error, uint64_t no_vmm)
{
	struct fake_cuda_config config = {
		.order = FAKE_CUDA_LAZY, .gpus = 2, .granularity = CHUNK, .no_vmm = no_vmm
	};
	bool scatters =
		strstr("cuLaunchKernel cuMemcpy2DAsync cuMemGetAddressRange cuPointerGetAttribute",
		       function);
	uint64_t turn = 0;
	char message[1024];

	while (turn < MOST_TURNS) {
		int ret;

		fake->reset(&config);
		fake->fail(function, turn + 1, error);
		ret = live(no_vmm ? VRAMP_DEVICE_NO_SCATTER_KERNEL : 0, scatters, message,
			   sizeof(message));
		if (!fake->stats().failures) {
			assert_ok(ret);
			break;
		}
		/* A sticky error may be reported by a later call. */
		if (ret && !strstr(message, function) && !strstr(message, "ILLEGAL_ADDRESS"))
			fail_msg("call %d of %s failed as: %s", (int)turn + 1, function, message);
		turn++;
	}
	return turn;
}

/* These only describe an error or set a thread's state, or run after another failure. */
static bool has_no_turn(const char *function)
{
	return strstr(function, "GetError") || strstr(function, "Current") ||
	       strstr(function, "CaptureMode") || strstr(function, "CtxSynchronize");
}

static void each_call_fails_in_turn(void **state)
{
#define NAME(name, since) "cu" #name,
	static const char *const functions[] = { CUDA_FUNCTIONS(NAME) "cuMemcpyBatchAsync",
						 "cuEventElapsedTime" };
#undef NAME
	int error = *(const int *)*state;

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (!has_no_turn(functions[i]) && !fail_in_turn(functions[i], error, 0) &&
		    !fail_in_turn(functions[i], error, 1))
			fail_msg("%s was never called", functions[i]);
	}
}

#define EACH_CALL_FAILS_WITH(error)                                                                \
	{                                                                                          \
		.name = "each_call_fails_in_turn with " #error,                                    \
		.test_func = each_call_fails_in_turn, .initial_state = &(int){ error },            \
	}

static void expect_latched(struct rig *rig, const char *words)
{
	struct copy copy = { rig->arena, rig->source, 1 };
	uint64_t calls = fake->stats().calls, value;
	struct span span;

	assert_fails(copy_stream_submit(rig->queue, COPY_UPLOAD, &copy, 1, &value), EIO, words);
	assert_fails(copy_stream_passed(rig->queue, 0), EIO, words);
	assert_fails(vramp_stream_create(rig->device, &value), EIO, words);
	assert_fails(vramp_stream_wait(rig->device, VRAMP_NO_STREAM, 0), EIO, words);
	assert_fails(region_grow(rig->arena_region, 2 * RIG_BYTES, &span), EIO, words);
	assert_int_equal(fake->stats().calls, calls);
	assert_non_null(strstr(rig->log, "cuda:0 has failed"));
	assert_string_equal(strchr(rig->log, '\n'), "\n");
}

static void errors_that_ruin_the_context_are_latched(void **state)
{
	static const int errors[] = { 214, 226, 700, 702, 714, 715, 716,
				      717, 718, 719, 721, 810, 911 };
	static struct rig rig;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		char code[16];

		snprintf(code, sizeof(code), "(%d)", errors[i]);
		fake->reset(&(struct fake_cuda_config){ .granularity = CHUNK });
		assert_ok(rig_open_with(&rig, 0, BYTES));
		fake->fail(NULL, 1, errors[i]);
		assert_fails(vramp_stream_wait(rig.device, rig.stream, 0), EIO, code);
		expect_latched(&rig, code);
		rig_close(&rig);
	}
}

static void a_crash_ends_the_wait_for_a_queued_copy(void **state)
{
	struct rig *rig = *state;
	uint64_t fence;

	fake->hold_copies(FAKE_CUDA_UPLOADS);
	assert_ok(copy_stream_submit(rig->queue, COPY_UPLOAD,
				     &(struct copy){ rig->arena, rig->source, 1 }, 1, &fence));
	assert_fails(copy_stream_wait(rig->queue, fence, 0), ETIMEDOUT, "not finished");
	fake->crash();
	assert_fails(copy_stream_wait(rig->queue, fence, clock_deadline(0)), EIO,
		     "process restarts");
	expect_latched(rig, "ILLEGAL_ADDRESS");
}

static void a_copy_with_no_fence_is_awaited_before_its_memory_goes(void **state)
{
	struct rig *rig = *state;

	fake->reset(&(struct fake_cuda_config){ .order = FAKE_CUDA_LAZY });
	fake->fail("cuEventRecord", 1, FAKE_CUDA_OUT_OF_MEMORY);
	assert_fails(rig_round_trip(rig, 2, KIB), EIO, "cuEventRecord");
	expect_latched(rig, "cuEventRecord");
	assert_int_equal(fake->stats().queued, 1);
	region_close(rig->arena_region);
	rig->arena_region = NULL;
	assert_int_equal(fake->stats().queued, 0);
}

enum fence {
	NO_FENCE,
	BEFORE_USE,    /* the caller's stream waits for the upload */
	BEFORE_REFILL, /* the pinned buffer is not rewritten until it has been uploaded */
};

static bool arrives_without(struct rig *rig, enum fence removed, char value)
{
	char *staging = pointer_to(rig->source), *seen = pointer_to(rig->back);
	uint64_t fence;

	*staging = value;
	assert_ok(copy_stream_submit(rig->queue, COPY_UPLOAD,
				     &(struct copy){ rig->arena, rig->source, 1 }, 1, &fence));
	if (removed != BEFORE_USE)
		assert_ok(copy_stream_order(rig->queue, fence, rig->stream));
	assert_ok(vramp_stream_read(rig->device, rig->stream, seen, rig->arena, 1));
	if (removed == BEFORE_REFILL)
		*staging = 0;
	assert_ok(vramp_stream_wait(rig->device, rig->stream, 0));
	assert_ok(copy_stream_wait(rig->queue, fence, clock_deadline(0)));
	return *seen == value;
}

static void a_removed_fence_gives_wrong_bytes_every_time(void **state)
{
	fake->reset(&(struct fake_cuda_config){ .order = FAKE_CUDA_LAZY });
	for (char value = 1; value < 60; value += 3) {
		assert_true(arrives_without(*state, NO_FENCE, value));
		assert_false(arrives_without(*state, BEFORE_USE, value + 1));
		assert_false(arrives_without(*state, BEFORE_REFILL, value + 2));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		EACH_CALL_FAILS_WITH(FAKE_CUDA_OUT_OF_MEMORY),
		EACH_CALL_FAILS_WITH(FAKE_CUDA_NOT_SUPPORTED),
		EACH_CALL_FAILS_WITH(FAKE_CUDA_ILLEGAL_ADDRESS),
		cmocka_unit_test(errors_that_ruin_the_context_are_latched),
		RIG_TEST(a_crash_ends_the_wait_for_a_queued_copy),
		RIG_TEST(a_copy_with_no_fence_is_awaited_before_its_memory_goes),
		RIG_TEST(a_removed_fence_gives_wrong_bytes_every_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
