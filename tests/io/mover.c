// SPDX-License-Identifier: MIT
/* Moves within the device, against memmove(). */
#include "drv/mover.h"
#include "tests/io/rig.h"
#include "tests/support/random.h"

static struct mover mover;

/* Every order of magnitude is as likely as another. */
static uint64_t random_size(uint64_t *random, uint64_t most)
{
	return 1 + random_below(random, max_u64(most >> random_below(random, 16), 1));
}

static struct copy random_move(uint64_t *random, uint64_t room)
{
	struct copy move = { .bytes = random_size(random, room / 2) };
	uint64_t last = room - move.bytes;

	move.source = random_below(random, last + 1);
	move.target = random_below(random, last + 1);
	if (random_below(random, 2) ||
	    (move.target > move.source && move.target < move.source + move.bytes))
		move.target = move.source - min_u64(move.source, random_size(random, move.bytes));
	return move;
}

/* Does the move in the model, and gives it for the device. */
static struct copy model_move(char *model, uint64_t arena, struct copy move)
{
	memmove(model + move.target, model + move.source, move.bytes);
	return (struct copy){ arena + move.target, arena + move.source, move.bytes };
}

static void random_moves_act_one_after_the_other(void **state)
{
	const uint64_t room = 2 * MIB;
	struct rig *rig = *state;
	char *model = rig->source.bytes;
	uint64_t random = 7, moved, fence;
	struct copy moves[100];

	rig_open(rig, 0);
	rig_load_source(rig);
	mover_init(&mover, rig->queue);
	for (int round = 0; round < 12; round++) {
		size_t count = 1 + random_below(&random, ARRAY_SIZE(moves));
		uint64_t bytes = 0;

		for (size_t i = 0; i < count; i++) {
			moves[i] = model_move(model, rig->arena, random_move(&random, room));
			bytes += moves[i].bytes;
		}
		assert_ok(mover_move(&mover, moves, count, &moved, &fence));
		assert_int_equal(moved, bytes);
		assert_ok(copy_stream_wait(rig->queue, fence, clock_deadline(0)));
		rig_expect_device(rig, rig->arena, model, room + KIB);
	}
}

static void moves_take_few_calls(void **state)
{
	struct rig *rig = *state;
	struct copy moves[10];
	uint64_t moved, fence;

	mover_init(&mover, rig->queue);
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		moves[i] =
			(struct copy){ rig->arena + i * KIB, rig->arena + MIB + 2 * i * KIB, KIB };
	assert_ok(mover_move(&mover, moves, ARRAY_SIZE(moves), &moved, &fence));
	assert_int_equal(fence, 1);
	/* Four bounces, where steps of the distance would be 16384. */
	moves[0] = (struct copy){ rig->arena, rig->arena + 256, 4 * MIB };
	assert_ok(mover_move(&mover, moves, 1, &moved, &fence));
	assert_int_equal(fence, 1 + 2 * 4);
	moves[0] = (struct copy){ rig->arena + 256, rig->arena, KIB };
	assert_fails(mover_move(&mover, moves, 1, &moved, &fence), EINVAL, "downwards");
}

/* Resumes until all is queued, with a second refusal after the first. Gives how often it had to. */
static unsigned int move_and_resume(struct rig *rig, struct copy *moves, size_t count)
{
	unsigned int failures = 0;
	uint64_t moved, fence;

	while (mover_move(&mover, moves, count, &moved, &fence)) {
		assert_true(++failures < 4);
		fake_cuda()->fail("cuMemcpy*", failures - 1,
				  failures < 3 ? FAKE_CUDA_OUT_OF_MEMORY : 0);
		for (; moved >= moves->bytes; count--)
			moved -= moves++->bytes;
		*moves = (struct copy){ moves->target + moved, moves->source + moved,
					moves->bytes - moved };
	}
	fake_cuda()->fail(NULL, 0, 0);
	assert_ok(copy_stream_wait(rig->queue, fence, clock_deadline(0)));
	return failures;
}

/* With no batches and two chunks, a copy across their boundary can be refused halfway. */
static void a_refusal_at_any_call_loses_no_byte(void **state)
{
	static const struct copy slides[] = { { 700 * KIB, 700 * KIB + 300, 2 * MIB + 5 },
					      { 900 * KIB, 900 * KIB + 9 * KIB, MIB + 130 * KIB },
					      { MIB + 99 * KIB, MIB + 104 * KIB, MIB - 50 * KIB },
					      { 400 * KIB, 401 * KIB, MIB + 5 * KIB },
					      { MIB - 4 * KIB, MIB - 2 * KIB, MIB + 20 * KIB },
					      { MIB, MIB + 300 * KIB, MIB } };
	const struct fake_cuda *fake = fake_cuda();
	const uint64_t room = 4 * MIB;
	unsigned int failures = 0;
	struct region *region;
	struct span span;
	uint64_t arena;
	struct rig *rig;

	if (!fake)
		skip();
	rig = *state;
	assert_ok(region_open(rig->device, REGION_DEVICE, &region));
	assert_ok(region_grow(region, room / 2, &span));
	arena = span.address;
	assert_ok(region_grow(region, room, &span));
	mover_init(&mover, rig->queue);
	for (size_t seed = 0; seed < ARRAY_SIZE(slides); seed++) {
		bool refused = true;

		for (uint64_t call = 1; refused; call++) {
			uint64_t random = seed, before = fake->stats().failures;
			struct copy moves[4];

			assert_ok(vramp_stream_write(rig->device, VRAMP_NO_STREAM, arena,
						     rig->source.bytes, room));
			memcpy(rig->host, rig->source.bytes, room);
			for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
				moves[i] = model_move(rig->host, arena,
						      i == 1 ? slides[seed]
							     : random_move(&random, room));
			fake->fail("cuMemcpy*", call, FAKE_CUDA_OUT_OF_MEMORY);
			failures += move_and_resume(rig, moves, ARRAY_SIZE(moves));
			refused = fake->stats().failures > before;
			rig_expect_device(rig, arena, rig->host, room);
		}
	}
	assert_true(failures > 20);
	region_close(region);
}

static int set_up_without_batches(void **state)
{
	int ret;

	setenv("VRAMP_NO_BATCH_COPY", "1", 1);
	ret = rig_set_up_threads(state);
	unsetenv("VRAMP_NO_BATCH_COPY");
	return ret;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(random_moves_act_one_after_the_other),
		rig_test(moves_take_few_calls),
		cmocka_unit_test_setup_teardown(a_refusal_at_any_call_loses_no_byte,
						set_up_without_batches, rig_tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
