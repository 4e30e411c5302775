// SPDX-License-Identifier: MIT
/*
 * Every way in which bytes move, from several threads at once, in tiers so crowded that pages keep
 * being moved. All read the shared pages, and each thread writes, puts and forgets its own. No call
 * may give a wrong byte, lose a kept page or wait until its time is up.
 */
#include <sched.h>
#include <stdio.h>

#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define THREADS 4
#define OPERATIONS 200
#define SHARED 24
#define OWN 6
#define BATCH 3
#define LARGEST (512 * KIB)
#define TIMEOUT_MS 20000

enum kind {
	NOTHING,
	CREATED,
	PUT,
};

struct worker {
	struct rig *rig;
	uint64_t seed, stream;
	uint32_t pool;
	bool refuses; /* the driver may refuse copies in this run */
	int first;    /* of its own pages */
	enum kind kinds[OWN];
	char (*copy)[LARGEST]; /* BATCH of them, pinned */
	uint64_t memory;       /* LARGEST bytes of the device's */
	uint64_t compared;
	char failure[1400];
	pthread_t thread;
};

/* CMocka's assertions belong to the main thread. */
static bool note_failure(struct worker *worker, bool holds, const char *text, int line)
{
	if (!holds && !worker->failure[0])
		snprintf(worker->failure, sizeof(worker->failure), "line %d: %s: %s", line, text,
			 vramp_error_message());
	return holds;
}

#define check(worker, condition) note_failure(worker, condition, #condition, __LINE__)

static uint64_t pick(struct worker *worker, uint64_t bound)
{
	return random_below(&worker->seed, bound);
}

static uint64_t any_size(uint64_t *seed)
{
	return 2 + random_below(seed, (LARGEST >> random_below(seed, 3)) - 1);
}

static uint32_t any_timeout(struct worker *worker)
{
	return pick(worker, 8) ? 0 : VRAMP_NO_WAIT;
}

/* Pins and kept pages can leave no room. Returns whether the call succeeded. */
static bool went_well(struct worker *worker, int ret, uint32_t timeout_ms)
{
	check(worker, !ret || ret == -ENOSPC || (ret == -EINVAL && worker->refuses) ||
			      (ret == -EAGAIN && timeout_ms));
	return !ret;
}

/* The test's own copies are refused like any other. */
#define insist(worker, call)                                                                       \
	for (int result;                                                                           \
	     (result = (call)) && check(worker, result == -EINVAL && (worker)->refuses);)          \
	sched_yield()

static void compare(struct worker *worker, const void *found, int number)
{
	if (memcmp(found, rig_bytes(worker->rig, number), worker->rig->sizes[number]) &&
	    !worker->failure[0])
		snprintf(worker->failure, sizeof(worker->failure), "page %d has wrong bytes",
			 number);
	worker->compared++;
}

static int any_page(struct worker *worker)
{
	uint64_t own = pick(worker, 2 * OWN);

	return own < OWN && worker->kinds[own] ? worker->first + (int)own
					       : (int)pick(worker, SHARED);
}

static void read_back(struct worker *worker, size_t copy, uint64_t address, int number)
{
	insist(worker, vramp_stream_read(worker->rig->device, worker->stream, worker->copy[copy],
					 address, worker->rig->sizes[number]));
}

static void synchronise(struct worker *worker)
{
	check(worker, !vramp_stream_wait(worker->rig->device, worker->stream, 0));
}

/* The reads are only queued when the lease is released, so they rely on its fence. */
static void acquire_these(struct worker *worker, struct page_list pages)
{
	uint32_t timeout_ms = any_timeout(worker);
	uint64_t lease, addresses[BATCH];
	int ret = rig_acquire(worker->rig, pages,
			      OPTIONS(acquire, .stream = worker->stream, .timeout_ms = timeout_ms),
			      &lease, addresses);

	if (!went_well(worker, ret, timeout_ms))
		return;
	for (size_t i = 0; i < pages.count; i++)
		read_back(worker, i, addresses[i], pages.numbers[i]);
	check(worker, !vramp_release(worker->rig->cache, lease));
	synchronise(worker);
	for (size_t i = 0; i < pages.count; i++)
		compare(worker, worker->copy[i], pages.numbers[i]);
}

static void acquire(struct worker *worker)
{
	struct page_list pages = { .count = 1 + pick(worker, BATCH) };

	for (size_t i = 0; i < pages.count; i++)
		pages.numbers[i] = any_page(worker);
	acquire_these(worker, pages);
}

static void forget(struct worker *worker, size_t own)
{
	int ret = vramp_forget(worker->rig->cache, KEY(worker->first + own), 1);

	check(worker, !ret || (ret == -ENOENT && !worker->kinds[own]));
	worker->kinds[own] = NOTHING;
}

/* It leaves the bytes on their way. */
static void write_page(struct worker *worker)
{
	size_t own = pick(worker, OWN);
	int number = worker->first + (int)own, ret;
	struct rig *rig = worker->rig;
	uint64_t lease, address;

	if (worker->kinds[own] != CREATED || !pick(worker, 4)) {
		forget(worker, own);
		if (!went_well(worker, rig_create(rig, number, any_size(&worker->seed), 0), 0))
			return;
	}
	ret = rig_acquire(rig, PAGES(number),
			  OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE, .stream = worker->stream),
			  &lease, &address);
	if (!went_well(worker, ret, 0))
		return;
	rig->versions[number] = pick(worker, 1000);
	worker->kinds[own] = CREATED;
	insist(worker,
	       vramp_stream_write(rig->device, worker->stream, address,
				  rig->pinned + (rig_bytes(rig, number) - rig->source.bytes),
				  rig->sizes[number]));
	check(worker, !vramp_release(rig->cache, lease));
}

/* Of one part, which lies at its own offset in the worker's memory of either kind. */
static uint64_t start(struct worker *worker, bool is_put, int number, uint64_t from, uint64_t to,
		      enum vramp_tier tier)
{
	uint64_t base = tier == VRAMP_TIER_HOST ? (uintptr_t)worker->copy[0] : worker->memory;
	struct vramp_span span = { base + from, from, to - from, tier, 0 };
	struct vramp_item item = {
		key_of(number), &span, 1, sizeof(span), worker->rig->sizes[number], NULL
	};
	uint64_t ticket = 0;

	check(worker, !(is_put ? vramp_put : vramp_get)(worker->rig->cache, &item, 1, sizeof(item),
							OPTIONS(transfer, .stream = worker->stream),
							&ticket));
	return ticket;
}

static int finish(struct worker *worker, uint64_t ticket)
{
	struct vramp_cache *cache = worker->rig->cache;
	int32_t status = -EINPROGRESS;

	check(worker, !vramp_ticket_wait(cache, ticket, VRAMP_TICKET_DONE, 0));
	check(worker, !vramp_ticket_poll(cache, ticket, NULL, &status));
	check(worker, !vramp_ticket_close(cache, ticket));
	return status;
}

/* Pages may move between the two parts. */
static void put_page(struct worker *worker)
{
	size_t own = pick(worker, OWN);
	int number = worker->first + (int)own;
	uint64_t bytes = any_size(&worker->seed), middle = 1 + pick(worker, bytes - 1);
	uint64_t parts[][2] = { { middle, bytes }, { 0, middle } };
	struct rig *rig = worker->rig;

	forget(worker, own);
	rig->sizes[number] = bytes;
	rig->versions[number] = pick(worker, 1000);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (i)
			acquire(worker);
		synchronise(worker);
		memcpy(worker->copy[0], rig_bytes(rig, number), bytes);
		insist(worker, vramp_stream_write(rig->device, worker->stream, worker->memory,
						  worker->copy[0], bytes));
		if (!went_well(worker,
			       finish(worker, start(worker, true, number, parts[i][0], parts[i][1],
						    pick(worker, 2))),
			       0))
			return;
	}
	worker->kinds[own] = PUT;
}

static bool get_this(struct worker *worker, int number)
{
	enum vramp_tier tier = pick(worker, 2);
	uint64_t ticket = start(worker, false, number, 0, worker->rig->sizes[number], tier);

	if (!went_well(worker, finish(worker, ticket), 0))
		return false;
	if (tier == VRAMP_TIER_DEVICE)
		read_back(worker, 0, worker->memory, number);
	synchronise(worker);
	compare(worker, worker->copy[0], number);
	return true;
}

static void get(struct worker *worker)
{
	get_this(worker, any_page(worker));
}

/* The bytes must be there at once, and still be there after others have moved. */
static void pin(struct worker *worker)
{
	enum vramp_tier tier = pick(worker, 2);
	uint32_t timeout_ms = any_timeout(worker);
	struct vramp_cache *cache = worker->rig->cache;
	int number = any_page(worker);
	uint64_t address;

	if (!went_well(worker,
		       vramp_pin(cache, KEY(number), 1,
				 OPTIONS(pin, .tier = tier, .timeout_ms = timeout_ms), &address),
		       timeout_ms))
		return;
	for (int look = 0; look < 2; look++) {
		if (look)
			acquire(worker);
		if (tier == VRAMP_TIER_DEVICE)
			read_back(worker, 0, address, number);
		synchronise(worker);
		compare(worker, // NOLINTNEXTLINE(performance-no-int-to-ptr)
			tier == VRAMP_TIER_HOST ? (void *)(uintptr_t)address : worker->copy[0],
			number);
	}
	check(worker, !vramp_unpin(cache, KEY(number), 1, OPTIONS(pin, .tier = tier)));
}

static void prefetch(struct worker *worker)
{
	struct vramp_key keys[BATCH];

	for (size_t i = 0; i < BATCH; i++)
		keys[i] = key_of(any_page(worker));
	check(worker, !vramp_prefetch(worker->rig->cache, keys, BATCH,
				      OPTIONS(prefetch, .tier = pick(worker, 3) / 2)));
}

static void follow_order(struct worker *worker)
{
	struct vramp_key keys[SHARED];
	size_t count = pick(worker, SHARED);

	for (size_t i = 0; i < SHARED; i++)
		keys[i] = key_of(i);
	check(worker, !vramp_set_order(worker->rig->cache, keys, NULL, count));
	for (size_t i = 0; i < min_u64(count, BATCH); i++)
		acquire_these(worker, PAGES((int)i));
}

/* A shrink that has no room for the kept pages may wait for it, so it has little time. */
static void set_budget(struct worker *worker)
{
	enum vramp_tier tier = pick(worker, 2);
	uint64_t bytes = (tier == VRAMP_TIER_HOST ? 3 : 1) + pick(worker, 3);
	int ret = vramp_set_budget(worker->rig->cache, tier, bytes * PAGE,
				   OPTIONS(budget, .timeout_ms = BRIEF_MS));

	went_well(worker, ret == -EBUSY ? 0 : ret, 0);
}

static void resize_pool(struct worker *worker)
{
	int ret = vramp_pool_resize(worker->rig->cache, worker->pool, BATCH + pick(worker, 8));

	went_well(worker, ret == -EBUSY ? 0 : ret, 0);
}

static void refuse_copies(struct worker *worker)
{
	static const char *const calls[] = { "cuMemcpy*", "cuMemcpyDto*", "cuMemcpyHto*" };

	if (!worker->refuses)
		return;
	(fake_cuda()->fail)(calls[pick(worker, ARRAY_SIZE(calls))], 0, FAKE_CUDA_INVALID_VALUE);
	prefetch(worker);
	pause_briefly();
	(fake_cuda()->fail)(NULL, 0, 0);
}

static void *work(void *argument)
{
	static void (*const operations[])(struct worker * worker) = {
		acquire, acquire, acquire,  write_page,	  write_page, write_page,  put_page,
		get,	 pin,	  prefetch, follow_order, set_budget, resize_pool, refuse_copies,
	};
	struct worker *worker = argument;

	for (int i = 0; i < OPERATIONS && !worker->failure[0]; i++)
		operations[pick(worker, ARRAY_SIZE(operations))](worker);
	return NULL;
}

static uint32_t open_cache(struct rig *rig, uint64_t seed)
{
	uint32_t pool;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = 4 * PAGE,
			      .timeout_ms = TIMEOUT_MS));
	assert_ok(vramp_pool_create(rig->cache, 16 * KIB, BATCH, NULL, &pool));
	for (int i = 0; i < SHARED; i++)
		assert_ok(i % 8 < 7 ? rig_define_in(rig, i, any_size(&seed), 0)
				    : rig_define_in(rig, i, 16 * KIB - i, pool));
	rig_pinned_bytes(rig, SHARED + THREADS * OWN, 2 * LARGEST);
	return pool;
}

/* With room and a willing driver, every kept page must be there. */
static void check_kept_pages(struct worker *worker)
{
	worker->refuses = false;
	for (int own = 0; own < OWN; own++)
		check(worker, !worker->kinds[own] || get_this(worker, worker->first + own));
}

static void run(struct rig *rig, uint64_t seed, uint64_t memory)
{
	static struct worker workers[THREADS];
	uint32_t pool = open_cache(rig, seed);

	for (int i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ .rig = rig,
					      .seed = seed * THREADS + i,
					      .pool = pool,
					      .refuses = fake_cuda() && seed % 2,
					      .copy = test_pinned(rig->device, BATCH * LARGEST),
					      .memory = memory + i * LARGEST,
					      .first = SHARED + i * OWN };
		assert_ok(vramp_stream_create(rig->device, &workers[i].stream));
	}
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, 8 * PAGE, NULL));
	for (int i = 0; i < THREADS; i++) {
		check_kept_pages(&workers[i]);
		if (workers[i].failure[0])
			fail_msg("seed %d: %s", (int)seed, workers[i].failure);
		assert_true(workers[i].compared > OPERATIONS / 4);
		assert_ok(vramp_stream_wait(rig->device, workers[i].stream, 0));
		assert_ok(vramp_stream_destroy(rig->device, workers[i].stream));
		assert_ok(vramp_host_free(rig->device, workers[i].copy));
	}
	assert_true(rig_stats(rig).bytes_moved_on_device && rig_stats(rig).write_backs);
	assert_int_equal(rig_stats(rig).discards, 0);
}

/* VRAMP_TEST_SEEDS=N runs longer. */
static void no_byte_is_wrong_and_no_kept_page_is_lost(void **state)
{
	const char *seeds = getenv("VRAMP_TEST_SEEDS");
	uint64_t count = seeds ? strtoull(seeds, NULL, 10) : 2;
	struct vramp_pool_info memory = { .size = sizeof(memory) };
	struct rig *rig = *state;
	struct vramp_cache *other;
	uint32_t pool;

	/* Puts and gets need memory on the device, and a pool of another cache is that. */
	assert_ok(vramp_cache_open(rig->device, OPTIONS(cache, .host_budget = VRAMP_NO_BUDGET),
				   &other));
	assert_ok(vramp_pool_create(other, LARGEST, THREADS, NULL, &pool));
	assert_ok(vramp_pool_info(other, pool, &memory));
	for (uint64_t seed = 0; seed < count; seed++)
		run(rig, seed, memory.base);
	assert_ok(vramp_cache_close(other));
}

int main(void)
{
	const struct CMUnitTest tests[] = { rig_test(no_byte_is_wrong_and_no_kept_page_is_lost) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
