// SPDX-License-Identifier: MIT
/* Put and get on memory of another GPU than the cache's, which cannot even reach it. */
#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define GPUS 3
#define ENGINE_BYTES (2 * PAGE)

/* A pool of a cache stands in for an engine's own memory on each GPU. */
static struct engine {
	struct vramp_device *device;
	struct vramp_cache *cache;
	uint64_t memory;
	uint64_t stream;
	char *pinned;
} engines[GPUS];

static const struct fake_cuda *open_engines(struct rig *rig)
{
	const struct fake_cuda *fake =
		rig_need_fake(rig, &(struct fake_cuda_config){ .gpus = GPUS, .no_peers = 1 });

	for (int i = 0; i < GPUS; i++) {
		struct vramp_pool_info info = { .size = sizeof(info) };
		char name[] = { 'c', 'u', 'd', 'a', ':', '0' + i, 0 };
		struct engine *engine = &engines[i];
		uint32_t pool;

		assert_ok(vramp_device_open(name, NULL, &engine->device));
		assert_ok(vramp_stream_create(engine->device, &engine->stream));
		assert_ok(vramp_cache_open(engine->device,
					   OPTIONS(cache, .device_budget = ENGINE_BYTES,
						   .host_budget = VRAMP_NO_BUDGET),
					   &engine->cache));
		assert_ok(vramp_pool_create(engine->cache, ENGINE_BYTES, 1, NULL, &pool));
		assert_ok(vramp_pool_info(engine->cache, pool, &info));
		engine->memory = info.base;
		engine->pinned = test_pinned(engine->device, ENGINE_BYTES);
		random_fill(i + 1, engine->pinned, ENGINE_BYTES);
	}
	rig_open(rig, OPTIONS(cache, .device_budget = VRAMP_NO_BUDGET, .host_budget = 32 * MIB));
	return fake;
}

static int close_engines(void **state)
{
	for (struct engine *engine = engines; engine < engines + GPUS && engine->device; engine++) {
		assert_ok(vramp_cache_close(engine->cache));
		assert_ok(vramp_host_free(engine->device, engine->pinned));
		assert_ok(vramp_stream_destroy(engine->device, engine->stream));
		vramp_device_close(engine->device);
		engine->device = NULL;
	}
	return rig_teardown(state);
}

static void fill(const struct engine *engine, uint64_t stream)
{
	assert_ok(vramp_stream_write(engine->device, stream, engine->memory, engine->pinned,
				     ENGINE_BYTES));
}

static struct vramp_span span_on(int gpu, uint64_t offset, uint64_t page_offset, uint64_t bytes)
{
	return (struct vramp_span){ engines[gpu].memory + offset, page_offset, bytes,
				    VRAMP_TIER_DEVICE, 0 };
}

static int submit(typeof(vramp_put) *call, struct rig *rig, int number,
		  const struct vramp_span *spans, size_t count, uint64_t stream, uint64_t *ticket)
{
	struct vramp_item item = { key_of(number), spans, count, sizeof(*spans), 0, NULL };

	return call(rig->cache, &item, 1, sizeof(item), OPTIONS(transfer, .stream = stream),
		    ticket);
}

static int finish(struct rig *rig, uint64_t ticket)
{
	int32_t status;

	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, NULL, &status));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
	return status;
}

static void expect_on(int gpu, uint64_t offset, const char *expected, uint64_t bytes)
{
	char *found = test_malloc(bytes);

	assert_ok(vramp_stream_read(engines[gpu].device, VRAMP_NO_STREAM, found,
				    engines[gpu].memory + offset, bytes));
	assert_true(!memcmp(found, expected, bytes));
	test_free(found);
}

/* Stream 0 is a stream of every GPU, and the cache's own would order nothing. */
static void a_put_follows_a_stream_of_the_gpu_that_has_its_bytes(void **state)
{
	struct rig *rig = *state;

	open_engines(rig);
	for (int gpu = 1; gpu < GPUS; gpu++) {
		uint64_t stream = gpu == 1 ? 0 : engines[gpu].stream, ticket;
		struct vramp_span from = span_on(gpu, 0, 0, ENGINE_BYTES),
				  to = span_on(0, 0, 0, ENGINE_BYTES);
		struct gate gate;

		gate_close(&gate, engines[gpu].device, stream);
		fill(&engines[gpu], stream);
		assert_ok(submit(vramp_put, rig, gpu, &from, 1, stream, &ticket));
		assert_fails(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_COPIED, BRIEF_MS),
			     ETIMEDOUT, "");
		gate_open(&gate);
		assert_ok(finish(rig, ticket));
		assert_ok(submit(vramp_get, rig, gpu, &to, 1, 0, &ticket));
		assert_ok(finish(rig, ticket));
		expect_on(0, 0, engines[gpu].pinned, ENGINE_BYTES);
	}
}

static void random_spans_travel_between_all_gpus(void **state)
{
	enum {
		SPANS = 12,
		ROOM = PAGE / SPANS
	};
	struct rig *rig = *state;

	open_engines(rig);
	for (int gpu = 0; gpu < GPUS; gpu++)
		fill(&engines[gpu], VRAMP_NO_STREAM);
	for (uint64_t seed = 1; seed <= 4; seed++) {
		uint64_t random = seed, at = 0, ticket;
		struct vramp_span from[SPANS], to[SPANS];
		int sources[SPANS], targets[SPANS];

		for (uint64_t i = 0; i < SPANS; i++) {
			uint64_t bytes = 1 + random_below(&random, ROOM);

			sources[i] = (int)random_below(&random, GPUS);
			targets[i] = (int)random_below(&random, GPUS);
			from[i] = span_on(sources[i], i * ROOM, at, bytes);
			to[i] = span_on(targets[i], PAGE + i * ROOM, at, bytes);
			at += bytes;
		}
		assert_ok(submit(vramp_put, rig, (int)seed, from, SPANS, VRAMP_NO_STREAM, &ticket));
		assert_ok(finish(rig, ticket));
		assert_ok(submit(vramp_get, rig, (int)seed, to, SPANS, VRAMP_NO_STREAM, &ticket));
		assert_ok(finish(rig, ticket));
		for (uint64_t i = 0; i < SPANS; i++)
			expect_on(targets[i], PAGE + i * ROOM,
				  engines[sources[i]].pinned + i * ROOM, to[i].bytes);
	}
}

static void a_stream_that_cannot_order_the_spans_is_refused(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_engines(rig);
	struct vramp_span spans[] = { span_on(1, 0, 0, 8), span_on(2, 0, 8, 8) };
	uint64_t ticket;

	assert_fails(submit(vramp_put, rig, 'A', spans, 2, 0, &ticket), EINVAL,
		     "more than one GPU");
	assert_fails(submit(vramp_put, rig, 'A', spans, 1, rig->streams[0], &ticket), EINVAL,
		     "context of cuda:1");

	fake->fail("cuMemcpyDtoHAsync", 0, FAKE_CUDA_INVALID_VALUE);
	assert_ok(submit(vramp_put, rig, 'A', spans, 1, 0, &ticket));
	assert_int_equal(finish(rig, ticket), -EINVAL);
	fake->fail(NULL, 0, 0);
	assert_ok(submit(vramp_put, rig, 'A', spans, 1, 0, &ticket));
	assert_ok(finish(rig, ticket));
}

#define peer_test(function) cmocka_unit_test_setup_teardown(function, rig_setup, close_engines)

static void many_blocks_are_located_by_their_allocations(void **state)
{
	enum {
		BLOCKS = 128
	};
	struct vramp_item items[BLOCKS];
	struct vramp_span spans[BLOCKS];
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_engines(rig);
	uint64_t ticket, asked;

	for (int i = 0; i < BLOCKS; i++) {
		spans[i] = span_on(i == BLOCKS - 1 ? 2 : 1, (uint64_t)i * 256, 0, 256);
		items[i] = (struct vramp_item){ key_of(i), &spans[i], 1, sizeof(*spans), 0, NULL };
	}
	asked = fake->calls("cuPointerGetAttribute");
	assert_fails(vramp_put(rig->cache, items, BLOCKS, sizeof(*items), NULL, &ticket), EINVAL,
		     "more than one GPU");
	assert_in_range(fake->calls("cuPointerGetAttribute") - asked, 2, 16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		peer_test(a_put_follows_a_stream_of_the_gpu_that_has_its_bytes),
		peer_test(random_spans_travel_between_all_gpus),
		peer_test(a_stream_that_cannot_order_the_spans_is_refused),
		peer_test(many_blocks_are_located_by_their_allocations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
