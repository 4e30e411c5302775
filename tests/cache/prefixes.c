// SPDX-License-Identifier: MIT
/* What serving engines need of puts and gets: chains, holds, layers and resets. */
#include "tests/store/folder_rig.h"

#define BYTES (16 * KIB)
#define ROOM 32
#define LAYERS 8
#define LAYER (BYTES / LAYERS)
#define LONGEST 128
#define MINUTE 60000

/* Pages that are numbered from `first`, each after the one before. */
struct chain {
	uint64_t first, count;
	const struct vramp_key *parent;
};

#define CHAIN(...) ((struct chain){ __VA_ARGS__ })

static const char *bytes_of(const struct rig *rig, uint64_t number)
{
	return rig->source.bytes + number * 3;
}

static void open_cache(struct rig *rig, bool has_folder)
{
	if (has_folder)
		open_store(rig, .host_budget = ROOM * BYTES);
	else
		rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = ROOM * BYTES));
}

/* Gives how many items from the first succeeded. */
static uint64_t finish(struct rig *rig, uint64_t ticket)
{
	static int32_t statuses[LAYERS * LONGEST];
	struct vramp_ticket_info info = { .size = sizeof(info) };
	uint64_t length = 0;

	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, &info, statuses));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
	while (length < info.items && (!statuses[length] || statuses[length] == -EEXIST))
		length++;
	return length;
}

static void make_items(struct chain chain, struct vramp_item *items, const struct vramp_span *spans)
{
	for (uint64_t i = 0; i < chain.count; i++)
		items[i] = (struct vramp_item){ .key = key_of(chain.first + i),
						.spans = spans ? &spans[i] : NULL,
						.span_count = spans != NULL,
						.span_size = sizeof(*spans),
						.parent = i ? &items[i - 1].key : chain.parent };
}

static uint64_t start_put(struct rig *rig, struct chain chain, uint64_t stream)
{
	struct vramp_item items[LONGEST];
	struct vramp_span spans[LONGEST];
	uint64_t ticket;

	for (uint64_t i = 0; i < chain.count; i++)
		spans[i] = (struct vramp_span){ (uintptr_t)bytes_of(rig, chain.first + i), 0, BYTES,
						VRAMP_TIER_HOST, 0 };
	make_items(chain, items, spans);
	assert_ok(vramp_put(rig->cache, items, chain.count, sizeof(*items),
			    OPTIONS(transfer, .flags = DISCARDABLE, .stream = stream), &ticket));
	return ticket;
}

static uint64_t put(struct rig *rig, struct chain chain)
{
	return finish(rig, start_put(rig, chain, VRAMP_NO_STREAM));
}

static uint64_t find(struct rig *rig, struct chain chain, uint64_t hold_ms)
{
	struct vramp_item items[LONGEST];
	uint64_t ticket;

	make_items(chain, items, NULL);
	assert_ok(vramp_get(rig->cache, items, chain.count, sizeof(*items),
			    OPTIONS(transfer, .stream = VRAMP_NO_STREAM, .hold_ms = hold_ms),
			    &ticket));
	return finish(rig, ticket);
}

/* One layer of every page, and then the next, into pages that lie end to end. */
static uint64_t start_layers(struct rig *rig, struct chain chain, uint64_t target, uint32_t tier)
{
	static struct vramp_item items[LAYERS * LONGEST];
	static struct vramp_span spans[LAYERS * LONGEST];
	uint64_t ticket;

	for (uint64_t layer = 0, at = 0; layer < LAYERS; layer++, at += chain.count) {
		for (uint64_t i = 0; i < chain.count; i++)
			spans[at + i] = (struct vramp_span){ target + i * BYTES + layer * LAYER,
							     layer * LAYER, LAYER, tier, 0 };
		make_items(chain, &items[at], &spans[at]);
	}
	assert_ok(vramp_get(rig->cache, items, LAYERS * chain.count, sizeof(*items),
			    OPTIONS(transfer, .stream = VRAMP_NO_STREAM), &ticket));
	return ticket;
}

static void assert_got(struct rig *rig, struct chain chain)
{
	static char seen[LONGEST][BYTES];

	memset(seen, 0, chain.count * BYTES);
	assert_int_equal(finish(rig, start_layers(rig, chain, (uintptr_t)seen, VRAMP_TIER_HOST)),
			 LAYERS * chain.count);
	for (uint64_t i = 0; i < chain.count; i++)
		assert_memory_equal(seen[i], bytes_of(rig, chain.first + i), BYTES);
}

static uint32_t where(struct rig *rig, uint64_t number)
{
	uint32_t places;

	assert_ok(vramp_lookup(rig->cache, KEY(number), 1, &places));
	return places;
}

/* Conversations grow and are held at random. Some outgrow the tier, which costs each its tail. */
static void play_conversations(struct rig *rig, bool has_folder, uint64_t seed)
{
	enum {
		CONVERSATIONS = 6
	};
	struct chain held = { 0 };

	open_cache(rig, has_folder);
	for (int turn = 0; turn < 150; turn++) {
		uint64_t first = random_below(&seed, CONVERSATIONS) * LONGEST;
		struct chain whole = { first, 1 + random_below(&seed, ROOM * 3 / 2), NULL };
		uint64_t found = find(rig, whole, 0);

		assert_got(rig, CHAIN(first, found, NULL));
		if (first == held.first) {
			assert_got(rig, held);
			held.count = 0;
		}
		assert_int_equal(put(rig, CHAIN(first + found, whole.count - found, NULL)),
				 whole.count - found);
		assert_true(find(rig, whole, 0) >= min_u64(whole.count, ROOM / 2));
		if (random_below(&seed, 3))
			continue;
		assert_got(rig, held);
		assert_int_equal(rig_stats(rig).holds, 0);
		held = CHAIN(first, find(rig, CHAIN(first, ROOM / 4, NULL), MINUTE), NULL);
	}
}

static void a_held_prefix_and_the_newest_head_outlast_any_traffic(void **state)
{
	for (uint64_t seed = 1; seed <= 3; seed++)
		play_conversations(*state, false, seed);
	play_conversations(*state, true, 4);
}

static void a_chain_longer_than_the_device_keeps_its_head_there(void **state)
{
	const uint64_t room = PAGE / BYTES, length = 3 * room;
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = length * BYTES));
	for (uint64_t first = 0; first < length; first += LONGEST)
		put(rig, CHAIN(first, LONGEST, first ? KEY(first - 1) : NULL));
	for (uint64_t number = 0; number < length; number++) {
		uint64_t lease;

		assert_ok(vramp_acquire(rig->cache, KEY(number), 1,
					OPTIONS(acquire, .stream = VRAMP_NO_STREAM), &lease, NULL));
		assert_ok(vramp_release(rig->cache, lease));
	}
	for (uint64_t number = 0; number < room - 1; number++)
		assert_true(where(rig, number) & VRAMP_ON_DEVICE);
}

static void each_page_is_read_once_for_all_of_its_layers(void **state)
{
	struct chain chain = { 0, LONGEST, NULL };
	struct rig *rig = *state;

	open_cache(rig, true);
	put(rig, chain);
	open_cache(rig, true);
	assert_got(rig, chain);
	assert_int_equal(rig_stats(rig).bytes_fetched, LONGEST * BYTES);
}

static uint64_t take_device(struct rig *rig)
{
	struct vramp_pool_info info = { .size = sizeof(info) };
	uint32_t pool;

	assert_ok(vramp_pool_create(rig->cache, PAGE, 1, NULL, &pool));
	assert_ok(vramp_pool_info(rig->cache, pool, &info));
	return info.base;
}

static void a_stream_sees_each_layer_that_it_was_ordered_after(void **state)
{
	struct chain chain = { 0, LONGEST, NULL };
	struct rig *rig = *state;
	uint64_t memory, ticket;

	open_cache(rig, true);
	put(rig, chain);
	memory = take_device(rig);
	ticket = start_layers(rig, chain, memory, VRAMP_TIER_DEVICE);
	assert_fails(
		vramp_ticket_order(rig->cache, ticket, LAYERS * LONGEST + 1, rig->streams[0], 0),
		EINVAL, "1024 items");
	for (uint64_t layer = 0; layer < LAYERS; layer++) {
		uint64_t last = (LONGEST - 1) * BYTES + layer * LAYER;

		assert_ok(vramp_ticket_order(rig->cache, ticket, (layer + 1) * LONGEST,
					     rig->streams[0], 0));
		assert_ok(vramp_stream_read(rig->device, rig->streams[0],
					    rig->pinned + SOURCE_BYTES, memory + last, LAYER));
		assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
		assert_memory_equal(rig->pinned + SOURCE_BYTES,
				    bytes_of(rig, LONGEST - 1) + layer * LAYER, LAYER);
	}
	assert_int_equal(finish(rig, ticket), LAYERS * LONGEST);
	assert_fails(vramp_ticket_order(rig->cache, ticket, 0, rig->streams[0], 0), EBADF,
		     "closed");
}

static void ordering_a_stream_does_not_wait_for_the_copies(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct chain chain = { 0, 4, NULL };
	uint64_t ticket;

	open_cache(rig, false);
	put(rig, CHAIN(0, 3, NULL));
	ticket = take_device(rig);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	ticket = start_layers(rig, chain, ticket, VRAMP_TIER_DEVICE);
	assert_ok(vramp_ticket_order(rig->cache, ticket, 0, rig->streams[0], 0));
	assert_fails(vramp_stream_wait(rig->device, rig->streams[0], BRIEF_MS), ETIMEDOUT, "");
	assert_fails(vramp_ticket_order(rig->cache, ticket, 0, VRAMP_NO_STREAM, BRIEF_MS),
		     ETIMEDOUT, "item 0");
	fake->begin_capture(rig->streams[1]);
	assert_fails(vramp_ticket_order(rig->cache, ticket, 0, rig->streams[1], 0), EPERM,
		     "captur");
	assert_true(fake->end_capture(rig->streams[1]));
	fake->hold_copies(0);
	assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
	assert_int_equal(finish(rig, ticket), 3);
}

static void each_change_of_a_ticket_is_taken_once(void **state)
{
	struct rig *rig = *state;
	uint64_t tickets[3], taken[3];
	size_t count;

	open_cache(rig, false);
	for (uint64_t i = 0; i < ARRAY_SIZE(tickets); i++) {
		tickets[i] = start_put(rig, CHAIN(i, 1, NULL), VRAMP_NO_STREAM);
		assert_ok(vramp_ticket_wait(rig->cache, tickets[i], VRAMP_TICKET_DONE, 0));
	}
	finish(rig, tickets[1]);
	assert_ok(vramp_tickets_changed(rig->cache, &taken[0], 1, &count));
	assert_ok(vramp_tickets_changed(rig->cache, &taken[1], 2, &count));
	assert_int_equal(count, 1);
	assert_true(taken[0] == tickets[0] && taken[1] == tickets[2]);
	assert_fails(vramp_tickets_changed(rig->cache, NULL, 1, &count), EINVAL, "NULL");
}

static void holds_are_counted_and_end_with_their_page(void **state)
{
	struct vramp_item item = { .key = key_of(0) };
	struct rig *rig = *state;
	uint64_t ticket;

	open_cache(rig, false);
	put(rig, CHAIN(0, 2, NULL));
	assert_int_equal(find(rig, CHAIN(0, 3, NULL), MINUTE), 2);
	assert_int_equal(find(rig, CHAIN(0, 2, NULL), UINT64_MAX), 2);
	assert_ok(vramp_unhold(rig->cache, KEY(0), 1));
	assert_ok(vramp_forget(rig->cache, KEY(1), 1));
	assert_int_equal(rig_stats(rig).holds, 1);
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, 0, NULL), EBUSY, "");
	assert_fails(vramp_put(rig->cache, &item, 1, sizeof(item), OPTIONS(transfer, .hold_ms = 1),
			       &ticket),
		     EINVAL, "only a get");
}

static void a_reset_that_meets_a_lease_changes_nothing(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_cache(rig, true);
	put(rig, CHAIN(0, 2 * ROOM, NULL));
	assert_ok(vramp_acquire(rig->cache, KEY(9), 1, OPTIONS(acquire, .owner = "reader"), &lease,
				NULL));
	assert_fails(vramp_reset(rig->cache, 0), EBUSY, "reader");
	assert_int_equal(find(rig, CHAIN(0, 2 * ROOM, NULL), 0), 2 * ROOM);
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(vramp_reset(rig->cache, 0));
	assert_int_equal(rig_stats(rig).pages, 0);
	open_cache(rig, true);
	assert_int_equal(rig_stats(rig).store_pages, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(a_held_prefix_and_the_newest_head_outlast_any_traffic),
		folder_test(a_chain_longer_than_the_device_keeps_its_head_there),
		folder_test(each_page_is_read_once_for_all_of_its_layers),
		folder_test(a_stream_sees_each_layer_that_it_was_ordered_after),
		folder_test(ordering_a_stream_does_not_wait_for_the_copies),
		folder_test(each_change_of_a_ticket_is_taken_once),
		folder_test(holds_are_counted_and_end_with_their_page),
		folder_test(a_reset_that_meets_a_lease_changes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
