// SPDX-License-Identifier: MIT
/* Put and get, on an engine's own memory and with no store. */
#include <poll.h>
#include <sys/eventfd.h>

#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define BLOCK (256 * KIB)
#define ENGINE_BYTES (2 * PAGE)
#define DISCARDABLE OPTIONS(transfer, .flags = VRAMP_PAGE_DISCARDABLE, .stream = VRAMP_NO_STREAM)

/* A second cache's pool stands in for the engine's own device memory. */
static struct vramp_cache *engine;
static uint64_t memory;

static void open_engine(struct rig *rig, uint64_t host_blocks)
{
	struct vramp_pool_info info = { .size = sizeof(info) };
	uint32_t pool;

	assert_ok(vramp_cache_open(
		rig->device,
		OPTIONS(cache, .device_budget = ENGINE_BYTES, .host_budget = VRAMP_NO_BUDGET),
		&engine));
	assert_ok(vramp_pool_create(engine, ENGINE_BYTES, 1, NULL, &pool));
	assert_ok(vramp_pool_info(engine, pool, &info));
	memory = info.base;
	assert_ok(vramp_stream_write(rig->device, VRAMP_NO_STREAM, memory, rig->source.bytes,
				     ENGINE_BYTES));
	rig_open(rig, OPTIONS(cache, .device_budget = VRAMP_NO_BUDGET, .policy = "lru",
			      .host_budget = host_blocks * BLOCK));
}

static int close_engine(void **state)
{
	int ret = vramp_cache_close(engine);

	engine = NULL;
	return rig_teardown(state) || ret;
}

#define engine_test(function) cmocka_unit_test_setup_teardown(function, rig_setup, close_engine)

static struct vramp_span on_device(uint64_t offset, uint64_t page_offset, uint64_t bytes)
{
	return (struct vramp_span){ memory + offset, page_offset, bytes, VRAMP_TIER_DEVICE, 0 };
}

static struct vramp_span on_host(const void *pointer, uint64_t page_offset, uint64_t bytes)
{
	return (struct vramp_span){ (uintptr_t)pointer, page_offset, bytes, VRAMP_TIER_HOST, 0 };
}

static struct vramp_item item_of(int number, const struct vramp_span *spans, size_t count)
{
	return (struct vramp_item){ key_of(number), spans, count, sizeof(*spans), 0, NULL };
}

static struct vramp_ticket_info info;

/* Waits, closes the ticket and returns the status of its one item. `info` has the rest. */
static int finish(struct rig *rig, uint64_t ticket)
{
	int32_t status;

	info.size = sizeof(info);
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, &info, &status));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
	return status;
}

static uint64_t start_put(struct rig *rig, int number, struct vramp_span span, uint64_t page_bytes,
			  const struct vramp_transfer_options *options)
{
	struct vramp_item item = item_of(number, &span, 1);
	uint64_t ticket;

	item.page_bytes = page_bytes;
	assert_ok(vramp_put(rig->cache, &item, 1, sizeof(item), options, &ticket));
	return ticket;
}

static uint64_t start_get(struct rig *rig, int number, struct vramp_span span,
			  const struct vramp_transfer_options *options)
{
	struct vramp_item item = item_of(number, &span, 1);
	uint64_t ticket;

	assert_ok(vramp_get(rig->cache, &item, 1, sizeof(item), options, &ticket));
	return ticket;
}

static int put(struct rig *rig, int number, struct vramp_span span, uint64_t page_bytes)
{
	return finish(rig, start_put(rig, number, span, page_bytes, NULL));
}

static int get(struct rig *rig, int number, struct vramp_span span)
{
	return finish(rig, start_get(rig, number, span, NULL));
}

static void assert_page_starts(struct rig *rig, int number, const void *expected, size_t bytes)
{
	char found[64];

	assert_int_equal(get(rig, number, on_host(found, 0, bytes)), 0);
	assert_memory_equal(found, expected, bytes);
}

/* Cuts a block at random. Piece i lies in the engine's memory or in `host`, in reverse order. */
static size_t scatter(uint64_t *seed, uint64_t base, const char *host, struct vramp_span *spans)
{
	size_t count = 0;

	for (uint64_t at = 0, bytes; at < BLOCK; at += bytes) {
		uint64_t offset;

		bytes = min_u64(1000 + random_below(seed, 30000), BLOCK - at);
		offset = base + BLOCK - at - bytes;
		spans[count++] = random_below(seed, 3) ? on_device(offset, at, bytes)
						       : on_host(host + offset, at, bytes);
	}
	return count;
}

static void scattered_blocks_come_back_into_other_spans(void **state)
{
	static struct vramp_span in[8][300], out[8][300];
	struct vramp_item puts[8], gets[8];
	char *host = test_malloc(ENGINE_BYTES), *page = test_malloc(BLOCK);
	struct rig *rig = *state;
	uint64_t seed = 3, put_ticket, ticket;

	open_engine(rig, 8);
	for (int i = 0; i < 8; i++) {
		puts[i] = item_of(i, in[i], scatter(&seed, i * BLOCK, rig->source.bytes, in[i]));
		gets[i] = item_of(i, out[i], scatter(&seed, (8 + i) * BLOCK, host, out[i]));
	}
	assert_ok(vramp_put(rig->cache, puts, 8, sizeof(*puts), NULL, &put_ticket));
	assert_ok(vramp_get(rig->cache, gets, 8, sizeof(*gets), NULL, &ticket));
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_COPIED, 0));
	for (int i = 0; i < 8; i++) {
		for (const struct vramp_span *at = in[i]; at < in[i] + puts[i].span_count; at++)
			memcpy(page + at->page_offset,
			       rig->source.bytes + (i + 1) * BLOCK - at->page_offset - at->bytes,
			       at->bytes);
		for (const struct vramp_span *at = out[i]; at < out[i] + gets[i].span_count; at++)
			assert_true(at->tier == VRAMP_TIER_HOST
					    ? !memcmp(host + (at->address - (uintptr_t)host),
						      page + at->page_offset, at->bytes)
					    : rig_device_has(rig, at->address,
							     page + at->page_offset, at->bytes));
	}
	assert_int_equal(rig_stats(rig).bytes_put, 8 * BLOCK);
	assert_int_equal(rig_stats(rig).bytes_got, 8 * BLOCK);
	assert_int_equal(rig_stats(rig).device_arena_bytes, 0);
	/* No options name stream 0, on which the driver refuses a batch. */
	if (fake_cuda()) {
		assert_true(fake_cuda()->stats().batches >= 2);
		assert_false(rig_stats(rig).fallbacks & VRAMP_FALLBACK_NO_BATCH_COPY);
	}
	test_free(host);
	test_free(page);
}

static void each_item_has_its_own_status(void **state)
{
	struct rig *rig = *state;
	char found[8] = "-------";
	struct vramp_span spans[] = { on_host(found, 1, 2), on_host(found + 2, 4, 2) };
	struct vramp_item items[] = { item_of('B', spans, 1), item_of('A', spans, 1),
				      item_of('A', spans + 1, 1), item_of('A', NULL, 0) };
	int32_t statuses[4];
	uint64_t ticket;

	open_engine(rig, 1);
	assert_int_equal(put(rig, 'A', on_host("first", 0, 5), 0), 0);
	assert_int_equal(put(rig, 'A', on_host("again", 0, 5), 0), -EEXIST);
	assert_ok(vramp_get(rig->cache, items, 4, sizeof(*items), NULL, &ticket));
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, &info, statuses));
	assert_memory_equal(statuses, ((int32_t[]){ -ENOENT, 0, -ERANGE, 0 }), sizeof(statuses));
	assert_string_equal(found, "ir-----");
	assert_int_equal(info.failed, 2);
	assert_int_equal(info.bytes, 2);
	assert_non_null(strstr(info.message, "item 0: the key"));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
	assert_fails(vramp_ticket_close(rig->cache, ticket), EBADF, "closed already");
}

static void a_malformed_item_submits_nothing(void **state)
{
	struct rig *rig = *state;
	struct vramp_span spans[] = { on_host("abc", 0, 3), on_host("abc", 2, 3),
				      on_host(NULL, 0, 1) };
	struct vramp_item items[2] = { item_of('A', spans, 1), item_of('B', spans, 2) };
	uint64_t ticket;

	open_engine(rig, 1);
	assert_fails(vramp_put(rig->cache, items, 2, sizeof(*items), NULL, &ticket), EINVAL,
		     "item 1: two spans overlap at byte 2");
	items[1] = item_of('B', spans + 2, 1);
	assert_fails(vramp_get(rig->cache, items, 2, sizeof(*items), NULL, &ticket), EINVAL,
		     "address 0x0");
	items[1] = item_of('B', spans, 0);
	assert_fails(vramp_put(rig->cache, items, 2, sizeof(*items), NULL, &ticket), EINVAL,
		     "no bytes");
	items[1].span_count = SIZE_MAX;
	assert_fails(vramp_put(rig->cache, items, 2, sizeof(*items), NULL, &ticket), E2BIG,
		     "spans");
	items[0].page_bytes = 2;
	assert_fails(vramp_put(rig->cache, items, 1, sizeof(*items), NULL, &ticket), EINVAL,
		     "byte 3 of a page of 2");
	items[0].page_bytes = VRAMP_PAGE_MAX_BYTES + 1;
	assert_fails(vramp_put(rig->cache, items, 1, sizeof(*items), NULL, &ticket), E2BIG,
		     "at most 512 GiB");
	spans[0].page_offset = VRAMP_PAGE_MAX_BYTES - 2;
	assert_fails(vramp_get(rig->cache, items, 1, sizeof(*items), NULL, &ticket), E2BIG,
		     "largest size of a page");
	assert_int_equal(rig_stats(rig).pages + rig_stats(rig).tickets, 0);
}

static void a_page_put_in_parts_is_a_miss_until_whole(void **state)
{
	struct rig *rig = *state;
	char found[6];

	open_engine(rig, 1);
	assert_int_equal(put(rig, 'A', on_host("ef", 4, 2), 0), 0);
	assert_int_equal(put(rig, 'A', on_host("ab", 0, 2), 6), 0);
	assert_int_equal(put(rig, 'A', on_host("??", 3, 2), 6), -EEXIST);
	assert_int_equal(put(rig, 'A', on_host("??", 2, 2), 7), -EEXIST);
	assert_int_equal(get(rig, 'A', on_host(found, 0, 2)), -ENOENT);
	assert_int_equal(rig_where(rig, 'A'), VRAMP_PENDING);
	assert_int_equal(put(rig, 'A', on_host("cd", 2, 2), 6), 0);
	assert_page_starts(rig, 'A', "abcdef", 6);
}

static void a_put_waits_for_the_stream_that_makes_its_bytes(void **state)
{
	struct rig *rig = *state;
	char made[4] = "old";
	uint64_t ticket, later;
	struct gate gate;
	char found[4];

	open_engine(rig, 1);
	gate_close(&gate, rig->device, rig->streams[0]);
	ticket = start_put(rig, 'A', on_host(made, 0, 4), 0,
			   OPTIONS(transfer, .stream = rig->streams[0]));
	later = start_get(rig, 'A', on_host(found, 0, 4),
			  OPTIONS(transfer, .stream = VRAMP_NO_STREAM));
	assert_fails(vramp_ticket_wait(rig->cache, later, VRAMP_TICKET_COPIED, BRIEF_MS), ETIMEDOUT,
		     "1 have yet to be copied");
	assert_fails(vramp_forget(rig->cache, KEY('A'), 1), EBUSY, "put or get");
	memcpy(made, "new", 4);
	gate_open(&gate);
	assert_int_equal(finish(rig, ticket), 0);
	assert_int_equal(finish(rig, later), 0);
	assert_string_equal(found, "new");
}

static void a_get_waits_for_the_stream_that_still_reads_its_target(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t ticket;

	open_engine(rig, 1);
	assert_int_equal(put(rig, 'A', on_host("new", 0, 3), 0), 0);
	fake->hold_stream(rig->streams[0], true);
	fake->compute(rig->streams[0], 1);
	ticket = start_get(rig, 'A', on_device(0, 0, 3),
			   OPTIONS(transfer, .stream = rig->streams[0]));
	assert_fails(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_COPIED, BRIEF_MS),
		     ETIMEDOUT, "");
	assert_true(rig_device_has(rig, memory, rig->source.bytes, 3));
	/* The control: with no stream named, nothing protects the reader. */
	assert_int_equal(get(rig, 'A', on_device(0, 0, 3)), 0);
	assert_true(rig_device_has(rig, memory, "new", 3));
	fake->hold_stream(rig->streams[0], false);
	assert_int_equal(finish(rig, ticket), 0);
}

static void a_host_slot_outlasts_a_slow_get_from_it(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t slow, next;

	open_engine(rig, 1);
	assert_int_equal(finish(rig, start_put(rig, 'A', on_device(0, 0, BLOCK), 0, DISCARDABLE)),
			 0);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	slow = start_get(rig, 'A', on_device(PAGE, 0, BLOCK), NULL);
	await(fake->stats().queued);
	next = start_put(rig, 'B', on_device(1, 0, BLOCK), 0, DISCARDABLE);
	assert_fails(vramp_ticket_wait(rig->cache, next, VRAMP_TICKET_COPIED, BRIEF_MS), ETIMEDOUT,
		     "");
	fake->hold_copies(0);
	assert_int_equal(finish(rig, slow), 0);
	assert_int_equal(finish(rig, next), 0);
	assert_true(rig_device_has(rig, memory + PAGE, rig->source.bytes, BLOCK));
	assert_int_equal(rig_where(rig, 'A'), VRAMP_UNKNOWN);
}

static void cancelling_and_timing_out_leave_nothing_behind(void **state)
{
	struct rig *rig = *state;
	struct vramp_transfer_options *gated = OPTIONS(transfer, .stream = rig->streams[0]);
	struct gate gate;

	open_engine(rig, 2);
	assert_int_equal(put(rig, 'A', on_host("a", 0, 1), 0), 0);
	assert_int_equal(put(rig, 'P', on_host("p", 0, 1), 2), 0);
	gate_close(&gate, rig->device, rig->streams[0]);
	assert_ok(vramp_ticket_close(rig->cache, start_get(rig, 'A', on_device(0, 0, 1), gated)));
	assert_ok(
		vramp_ticket_close(rig->cache, start_put(rig, 'P', on_device(0, 1, 1), 2, gated)));
	gated->timeout_ms = BRIEF_MS;
	assert_int_equal(finish(rig, start_put(rig, 'B', on_device(0, 0, 1), 0, gated)),
			 -ETIMEDOUT);
	assert_non_null(strstr(info.message, "stream's earlier work"));
	gate_open(&gate);
	for (int round = 0; round < 50; round++) {
		assert_ok(vramp_ticket_close(rig->cache,
					     start_put(rig, 'C', on_device(0, 0, BLOCK), 0, NULL)));
		vramp_forget(rig->cache, KEY('C'), 1);
	}
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	await(!rig_stats(rig).host_bytes);
	assert_int_equal(rig_stats(rig).pages + rig_stats(rig).tickets, 0);
}

static void a_full_host_tier_fails_a_put_in_good_time(void **state)
{
	struct rig *rig = *state;

	open_engine(rig, 2);
	rig_define(rig, "R", BLOCK - 1);
	assert_int_equal(put(rig, 'A', on_device(0, 0, BLOCK), 0), 0);
	assert_int_equal(put(rig, 'B', on_device(0, 0, BLOCK + 1), 0), -ENOSPC);
	assert_non_null(strstr(info.message, "cannot be kept"));
	assert_ok(vramp_pin(rig->cache, KEY('R'), 1,
			    OPTIONS(pin, .tier = VRAMP_TIER_HOST, .owner = "hoarder"), NULL));
	assert_int_equal(finish(rig, start_put(rig, 'B', on_device(0, 0, 1), 0, DISCARDABLE)),
			 -ENOSPC);
	assert_non_null(strstr(info.message, "hoarder has pinned"));
	assert_page_starts(rig, 'A', rig->source.bytes, 64);
}

static void a_batch_larger_than_the_host_tier_passes_through_it(void **state)
{
	struct vramp_span spans[12];
	struct vramp_item items[12];
	struct rig *rig = *state;
	uint64_t ticket;

	open_engine(rig, 2);
	for (int i = 0; i < 12; i++) {
		assert_ok(rig_define_in(rig, i, BLOCK / 2, 0));
		spans[i] = on_device(i * BLOCK, 0, BLOCK / 2);
		items[i] = item_of(i, &spans[i], 1);
	}
	assert_ok(vramp_get(rig->cache, items, 12, sizeof(*items), NULL, &ticket));
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	for (int i = 0; i < 12; i++)
		assert_page_at(rig, i, memory + i * BLOCK);
}

static void puts_gets_and_leases_share_their_pages(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	assert_ok(vramp_cache_open(rig->device, OPTIONS(cache, .host_budget = VRAMP_NO_LIMIT),
				   &rig->cache));
	rig->sizes['A'] = 3 * MIB;
	assert_int_equal(put(rig, 'A', on_host(rig_bytes(rig, 'A'), 0, 3 * MIB), 0), 0);
	assert_int_equal(rig_stats(rig).device_arena_bytes, 0);
	rig_use(rig, "A");
	assert_fails(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE),
				 &lease, NULL),
		     EROFS, "read-only");
	assert_ok(rig_create(rig, 'W', 64, 0));
	for (int round = 0; round < 3; round++) {
		rig_write(rig, "W", rig->streams[0]);
		assert_page_starts(rig, 'W', rig_bytes(rig, 'W'), 64);
	}
}

struct pinner {
	struct rig *rig;
	uint32_t tier;
	int result;
	atomic_bool done;
};

static void *pin_a(void *argument)
{
	struct pinner *pinner = argument;

	pinner->result = vramp_pin(pinner->rig->cache, KEY('A'), 1,
				   OPTIONS(pin, .tier = pinner->tier), NULL);
	pinner->done = true;
	return NULL;
}

static void a_pin_in_either_tier_waits_for_the_put_of_its_page(void **state)
{
	struct rig *rig = *state;

	for (uint32_t tier = VRAMP_TIER_DEVICE; tier <= VRAMP_TIER_HOST; tier++) {
		struct pinner pinner = { .rig = rig, .tier = tier };
		pthread_t thread;
		uint64_t ticket;
		struct gate gate;

		/* No tier may grow behind the gate, since a driver may wait for streams then. */
		rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 16 * MIB));
		gate_close(&gate, rig->device, rig->streams[0]);
		ticket = start_put(rig, 'A', on_host("late", 0, 4), 0,
				   OPTIONS(transfer, .stream = rig->streams[0]));
		assert_int_equal(pthread_create(&thread, NULL, pin_a, &pinner), 0);
		await(pinner.done || rig_stats(rig).waiters);
		gate_open(&gate);
		assert_int_equal(pthread_join(thread, NULL), 0);
		assert_int_equal(pinner.result, 0);
		assert_int_equal(finish(rig, ticket), 0);
		assert_page_starts(rig, 'A', "late", 4);
	}
}

static void the_descriptor_tells_of_progress(void **state)
{
	struct pollfd event = { .events = POLLIN };
	struct rig *rig = *state;
	eventfd_t count;
	uint64_t ticket;

	open_engine(rig, 1);
	assert_ok(vramp_ticket_fd(rig->cache, &event.fd));
	assert_int_equal(poll(&event, 1, 0), 0);
	ticket = start_put(rig, 'A', on_device(0, 0, BLOCK), 0, NULL);
	assert_int_equal(poll(&event, 1, 60000), 1);
	assert_int_equal(eventfd_read(event.fd, &count), 0);
	info.size = sizeof(info);
	assert_ok(vramp_ticket_poll(rig->cache, ticket, &info, NULL));
	assert_int_equal(info.state, VRAMP_TICKET_DONE);
	assert_true(info.copy_ns > 0);
	assert_int_equal(poll(&event, 1, 0), 0);
}

static void downloads_run_beside_uploads(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t held;

	open_engine(rig, 2);
	assert_int_equal(put(rig, 'A', on_device(0, 0, BLOCK), 0), 0);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	held = start_get(rig, 'A', on_device(PAGE, 0, BLOCK), NULL);
	assert_int_equal(put(rig, 'B', on_device(0, 0, BLOCK), 0), 0);
	fake->hold_copies(0);
	assert_int_equal(finish(rig, held), 0);
}

static void a_span_that_the_driver_refuses_fails_no_other_item(void **state)
{
	struct rig *rig = *state;
	struct vramp_span spans[3];
	struct vramp_item items[3];
	int32_t statuses[3];
	uint64_t ticket;

	rig_need_fake(rig, NULL);
	open_engine(rig, 3);
	for (int i = 0; i < 3; i++) {
		spans[i] = on_device(i == 1 ? 64 * GIB : i * BLOCK, 0, 64);
		items[i] = item_of(i, &spans[i], 1);
	}
	assert_ok(vramp_put(rig->cache, items, 3, sizeof(*items), NULL, &ticket));
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, NULL, statuses));
	assert_int_not_equal(statuses[1], 0);
	assert_int_equal(rig_where(rig, 1), VRAMP_UNKNOWN);
	for (int i = 0; i < 3; i += 2) {
		assert_int_equal(statuses[i], 0);
		assert_page_starts(rig, i, rig->source.bytes + i * BLOCK, 64);
	}
}

static void a_capturing_stream_takes_no_put_or_get(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct vramp_transfer_options *options = OPTIONS(transfer, .stream = rig->streams[0]);
	struct vramp_span span = on_host("a", 0, 1);
	struct vramp_item item = item_of('A', &span, 1);
	uint64_t ticket;

	open_engine(rig, 1);
	fake->begin_capture(rig->streams[0]);
	assert_fails(vramp_put(rig->cache, &item, 1, sizeof(item), options, &ticket), EPERM,
		     "captur");
	assert_fails(vramp_get(rig->cache, &item, 1, sizeof(item), options, &ticket), EPERM,
		     "captur");
	assert_true(fake->end_capture(rig->streams[0]));
	assert_int_equal(rig_stats(rig).pages + rig_stats(rig).tickets, 0);
}

static void a_dead_device_ends_every_ticket(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t copying, waiting;

	open_engine(rig, 1);
	fake->hold_copies(FAKE_CUDA_DOWNLOADS);
	copying = start_put(rig, 'A', on_device(0, 0, BLOCK), 0, NULL);
	await(fake->stats().queued);
	waiting = start_get(rig, 'A', on_device(PAGE, 0, BLOCK), NULL);
	fake->crash();
	assert_int_equal(finish(rig, copying), -EIO);
	assert_int_equal(finish(rig, waiting), -EIO);
	assert_int_equal(vramp_cache_close(rig->cache), -EIO);
	assert_int_equal(vramp_cache_close(engine), -EIO);
	rig->cache = engine = NULL;
}

static void a_refused_copy_fails_its_item_and_can_be_retried(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);

	open_engine(rig, 1);
	(fake->fail)("cuMemcpyDtoHAsync", 1, FAKE_CUDA_INVALID_VALUE);
	assert_int_not_equal(put(rig, 'A', on_device(0, 0, BLOCK), 0), 0);
	assert_int_equal(rig_where(rig, 'A'), VRAMP_UNKNOWN);
	assert_int_equal(put(rig, 'A', on_device(0, 0, BLOCK), 0), 0);
	assert_page_starts(rig, 'A', rig->source.bytes, 64);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		engine_test(scattered_blocks_come_back_into_other_spans),
		engine_test(each_item_has_its_own_status),
		engine_test(a_malformed_item_submits_nothing),
		engine_test(a_page_put_in_parts_is_a_miss_until_whole),
		engine_test(a_put_waits_for_the_stream_that_makes_its_bytes),
		engine_test(a_get_waits_for_the_stream_that_still_reads_its_target),
		engine_test(a_host_slot_outlasts_a_slow_get_from_it),
		engine_test(cancelling_and_timing_out_leave_nothing_behind),
		engine_test(a_full_host_tier_fails_a_put_in_good_time),
		engine_test(a_batch_larger_than_the_host_tier_passes_through_it),
		engine_test(puts_gets_and_leases_share_their_pages),
		engine_test(a_pin_in_either_tier_waits_for_the_put_of_its_page),
		engine_test(the_descriptor_tells_of_progress),
		engine_test(downloads_run_beside_uploads),
		engine_test(a_span_that_the_driver_refuses_fails_no_other_item),
		engine_test(a_capturing_stream_takes_no_put_or_get),
		engine_test(a_dead_device_ends_every_ticket),
		engine_test(a_refused_copy_fails_its_item_and_can_be_retried),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
