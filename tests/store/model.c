// SPDX-License-Identifier: MIT
/*
 * Random operations from several threads, on more pages than both tiers and the folder hold. Each
 * thread keeps a reference of its own pages. Only a discardable one may be found missing.
 */
#include <stdio.h>

#include "tests/store/folder_rig.h"

#define THREADS 4
#define OPERATIONS 300
#define OWN 32
#define OWN_KEPT 8
#define LARGEST (256 * KIB)
#define STORE_ROOM (THREADS * (OWN_KEPT + 1) * LARGEST)

enum standing {
	ABSENT,
	BLANK,
	WRITABLE,
	SEALED
};

struct own_page {
	enum standing standing;
	bool keep;
	struct sample sample;
};

struct worker {
	struct rig *rig;
	uint64_t random;
	uint64_t stream;
	char *pinned; /* LARGEST bytes */
	struct own_page own[OWN];
	uint64_t verified;
	char failure[1400];
	pthread_t thread;
};

/* CMocka's assertions belong to the main thread. */
static bool expect(struct worker *worker, const struct own_page *page, int ret, int expected,
		   const char *call)
{
	if (ret != expected && !worker->failure[0])
		snprintf(worker->failure, sizeof(worker->failure),
			 "%s of page %ju in standing %d gave %d, not %d: %s", call,
			 (uintmax_t)page->sample.number, page->standing, ret, expected,
			 vramp_error_message());
	return ret == expected;
}

/* Whether the page was discarded, which the reference then knows. */
static bool is_gone(struct own_page *page, int ret)
{
	if (ret != -ENOENT || page->keep || page->standing == BLANK)
		return false;
	page->standing = ABSENT;
	return true;
}

static void make(struct worker *worker, struct own_page *page)
{
	struct vramp_cache *cache = worker->rig->cache;
	uint32_t flags = page->keep ? KEEP : DISCARDABLE;
	struct sample *sample = &page->sample;
	int ret;

	sample->bytes = LARGEST - random_below(&worker->random, LARGEST >> sample->number % 3);
	sample->version++;
	if (random_below(&worker->random, 2)) {
		ret = vramp_create(cache, key_of(sample->number), sample->bytes,
				   OPTIONS(page, .flags = flags));
		page->standing = BLANK;
	} else {
		ret = put_sample(cache, *sample, flags);
		page->standing = SEALED;
	}
	expect(worker, page, ret, 0, "making");
}

static int acquire(struct worker *worker, const struct own_page *page, uint32_t flags,
		   uint64_t *lease, uint64_t *address)
{
	return vramp_acquire(worker->rig->cache, KEY(page->sample.number), 1,
			     OPTIONS(acquire, .flags = flags, .stream = worker->stream), lease,
			     address);
}

/* The lease ends before its work has run. */
static void use(struct worker *worker, struct own_page *page, bool writes)
{
	struct vramp_device *device = worker->rig->device;
	uint64_t lease, address, bytes = page->sample.bytes;
	char *expected, *pinned = worker->pinned;
	int ret = acquire(worker, page, writes ? VRAMP_ACQUIRE_WRITE : 0, &lease, &address);

	if (is_gone(page, ret) || !expect(worker, page, ret, 0, "acquiring"))
		return;
	page->sample.version += writes;
	page->standing = writes ? WRITABLE : page->standing;
	expected = sample_bytes(page->sample);
	if (writes)
		ret = vramp_stream_write(device, worker->stream, address,
					 memcpy(pinned, expected, bytes), bytes);
	else
		ret = vramp_stream_read(device, worker->stream, memset(pinned, 0, bytes), address,
					bytes);
	ret |= vramp_release(worker->rig->cache, lease);
	ret |= vramp_stream_wait(device, worker->stream, 0);
	if (!ret && memcmp(pinned, expected, bytes) != 0)
		ret = WRONG_BYTES;
	worker->verified += expect(worker, page, ret, 0, "using") && !writes;
	free(expected);
}

static void get(struct worker *worker, struct own_page *page)
{
	int ret = get_sample(worker->rig->cache, page->sample);

	if (page->standing == ABSENT)
		expect(worker, page, ret, -ENOENT, "getting");
	else if (!is_gone(page, ret))
		worker->verified += expect(worker, page, ret, 0, "getting");
}

static void seal(struct worker *worker, struct own_page *page)
{
	int ret = vramp_seal(worker->rig->cache, key_of(page->sample.number));

	if (!is_gone(page, ret) && expect(worker, page, ret, 0, "sealing"))
		page->standing = SEALED;
}

static void forget(struct worker *worker, struct own_page *page)
{
	int ret = vramp_forget(worker->rig->cache, KEY(page->sample.number), 1);

	if (!is_gone(page, ret) && expect(worker, page, ret, 0, "forgetting"))
		page->standing = ABSENT;
	get(worker, page);
}

static void operate(struct worker *worker)
{
	struct own_page *page = &worker->own[random_below(&worker->random, OWN)];
	uint64_t choice = random_below(&worker->random, 100);

	if (page->standing == ABSENT)
		make(worker, page);
	if (page->standing == BLANK || (page->standing == WRITABLE && choice < 30))
		use(worker, page, true);
	else if (choice < 55)
		use(worker, page, false);
	else if (choice < 82)
		get(worker, page);
	else if (choice < 87)
		seal(worker, page);
	else if (choice < 98)
		forget(worker, page);
	else if (choice < 99)
		expect(worker, page, vramp_clear(worker->rig->cache), 0, "clearing");
	else
		expect(worker, page, vramp_flush(worker->rig->cache, 0), 0, "flushing");
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (int i = 0; i < OPERATIONS && !worker->failure[0]; i++)
		operate(worker);
	return NULL;
}

static void start(struct worker *worker, struct rig *rig, uint64_t seed, uint64_t index)
{
	*worker = (struct worker){ .rig = rig, .random = seed * THREADS + index };
	for (uint64_t i = 0; i < OWN; i++)
		worker->own[i] = (struct own_page){
			.keep = i < OWN_KEPT,
			.sample.number = (seed * THREADS + index) * OWN + i,
		};
	assert_ok(vramp_stream_create(rig->device, &worker->stream));
	worker->pinned = test_pinned(rig->device, LARGEST);
	assert_int_equal(pthread_create(&worker->thread, NULL, work, worker), 0);
}

static void run(struct rig *rig, uint64_t seed)
{
	static struct worker workers[THREADS];
	bool flushes = seed % 4 == 0 || seed % 4 == 3; /* or leaves it all to closing */
	struct vramp_stats stats;

	open_store(rig, .store_budget = BUDGET_FOR(STORE_ROOM), .timeout_ms = 20000,
		   .policy = seed % 2 ? "lru" : "schedule",
		   .io = seed % 2 ? VRAMP_IO_THREADS : VRAMP_IO_AUTO);
	for (uint64_t i = 0; i < THREADS; i++)
		start(&workers[i], rig, seed, i);
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
	for (size_t i = 0; i < THREADS; i++) {
		if (workers[i].failure[0])
			fail_msg("with seed %ju: %s", (uintmax_t)seed, workers[i].failure);
	}
	if (flushes)
		assert_ok(vramp_flush(rig->cache, 0));
	stats = rig_stats(rig);
	assert_true(stats.store_hits > 20 && stats.discards > 20);
	assert_int_equal(stats.store_errors, 0);
	assert_true(!flushes || stats.host_dirty_bytes + stats.device_dirty_bytes == 0);

	open_store(rig);
	assert_sound(flushes ? stats.store_pages : rig_stats(rig).store_pages);
	for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
		for (size_t i = 0; i < OWN; i++)
			get(worker, &worker->own[i]);
		assert_string_equal(worker->failure, "");
		assert_true(worker->verified > OPERATIONS / 4);
		vramp_stream_destroy(rig->device, worker->stream);
		vramp_host_free(rig->device, worker->pinned);
	}
	close_store(rig);
	assert_ok(vramp_store_clear(folder));
}

/* VRAMP_TEST_SEEDS asks for a longer run. */
static void every_page_has_its_last_bytes_or_was_discardable(void **state)
{
	const char *seeds = getenv("VRAMP_TEST_SEEDS");

	for (uint64_t seed = 0; seed < (seeds ? strtoull(seeds, NULL, 10) : 2); seed++)
		run(*state, seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(every_page_has_its_last_bytes_or_was_discardable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
