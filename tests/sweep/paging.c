// SPDX-License-Identifier: MIT
/* Faults in opening and closing, and in paging from a file. */
#include "tests/sweep/stage.h"

#define ROOM (3 * PAGE)

static void open_small(void)
{
	stage_open(OPTIONS(cache, .device_budget = ROOM, .host_budget = HOST_BUDGET));
}

static void play_opening(void)
{
	stage_open(OPTIONS(cache, .name = "swept", .trace = "trace", .device_budget = 2 * MIB,
			   .host_budget = HOST_BUDGET));
	define("A", PAGE, 0);
	use("A");
	stage_close();
}

static void define_in_pieces(char letter)
{
	uint64_t offset = bytes_of(letter) - bytes_of('A'), third = PAGE / 3;
	struct vramp_extent extents[] = {
		{ .memory = bytes_of(letter),
		  .offset = third,
		  .bytes = third,
		  .page_offset = third },
		{ stage.file, .offset = offset, .bytes = third / 4, .rows = 4 },
		{ stage.file, .offset = offset + 2 * third, .bytes = third,
		  .page_offset = 2 * third },
	};

	TRY(vramp_define(stage.cache, *keys_of((char[]){ letter, 0 }), extents, ARRAY_SIZE(extents),
			 sizeof(*extents), NULL));
}

static void use_on_two_streams(const char *letter)
{
	uint64_t address;

	acquire(letter, VRAMP_ACQUIRE_ONCE, &address);
	TRY(vramp_lease_use(stage.cache, stage.lease, stage.streams[1]));
	TRY(vramp_lease_use(stage.cache, stage.lease, VRAMP_NO_STREAM));
	check_device(address, bytes_of(*letter), PAGE);
	release();
}

static void play_acquiring(void)
{
	define("ABC", PAGE, 0);
	define_in_pieces('D');
	use("AB");
	use("CD");
	use_on_two_streams("A");
	TRY(vramp_clear(stage.cache));
	TRY(vramp_prefetch(stage.cache, keys_of("BC"), 2, NULL));
	use("BD");
	TRY(vramp_forget(stage.cache, keys_of("ABCD"), 4));
	CHECK(!stats().pages);
}

static void play_reading_cold(void)
{
	stage_chill();
	play_acquiring();
}

static void open_full_of_holes(void)
{
	stage_open(OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = VRAMP_NO_BUDGET));
	define("ABCDEF", PAGE / 3, 0);
	define("G", PAGE, 0);
	use("ABCDEF");
	TRY(vramp_forget(stage.cache, keys_of("ACE"), 3));
}

static void play_joining_holes(void)
{
	use("BDFG");
	CHECK(stats().bytes_moved_on_device || sweep_has_struck());
}

/* More than the staging, so that a piece fails while others are under way. */
#define PARTS 24

static void open_large(void)
{
	struct vramp_extent extents[PARTS];

	stage_open(OPTIONS(cache, .host_budget = VRAMP_NO_BUDGET));
	for (int i = 0; i < PARTS; i++)
		extents[i] =
			(struct vramp_extent){ stage.file,
					       .offset = bytes_of((char)('A' + i)) - bytes_of('A'),
					       .bytes = PAGE, .page_offset = i * PAGE };
	TRY(vramp_define(stage.cache, *keys_of("A"), extents, PARTS, sizeof(*extents), NULL));
}

static void play_a_large_page(void)
{
	uint64_t address;

	acquire("A", 0, &address);
	sweep_heal();
	for (int i = 0; i < PARTS; i++)
		check_device(address + i * PAGE, bytes_of((char)('A' + i)), PAGE);
}

/* More than the device has events for at first. */
#define RELEASES 33

static struct gate gate;

static void open_with_a_slow_stream(void)
{
	open_small();
	define("A", PAGE, 0);
	use("A");
	gate_close(&gate, stage.device, stage.streams[0]);
}

static void play_a_backlog(void)
{
	for (int i = 0; i < RELEASES; i++) {
		acquire("A", 0, NULL);
		release();
	}
}

static void close_with_a_slow_stream(void)
{
	gate_open(&gate);
	stage_close();
}

static void play_pinning(void)
{
	const struct vramp_pin_options *on_host =
		OPTIONS(pin, .tier = VRAMP_TIER_HOST, .owner = "an owner");
	const struct vramp_pin_options *on_device = OPTIONS(pin, .stream = stage.streams[1]);
	uint64_t addresses[2];

	define("ABC", PAGE, 0);
	TRY(vramp_pin(stage.cache, keys_of("AB"), 2, on_host, addresses));
	CHECK(!memcmp((void *)(uintptr_t)addresses[1], bytes_of('B'), PAGE));
	TRY(vramp_pin(stage.cache, keys_of("BC"), 2, on_device, addresses));
	check_device(addresses[1], bytes_of('C'), PAGE);
	TRY(vramp_unpin(stage.cache, keys_of("BC"), 2, on_device));
	TRY(vramp_unpin(stage.cache, keys_of("AB"), 2, on_host));
	CHECK(!stats().device_pinned_bytes && !stats().host_pinned_bytes);
}

static void play_an_order(void)
{
	struct vramp_hint hint = { sizeof(hint), VRAMP_PRIORITY_HIGH,
				   &(struct vramp_key){ 0, 'A' } };
	struct vramp_order_info info = { .size = sizeof(info) };

	define("ABCD", PAGE, 0);
	TRY(vramp_hint(stage.cache, keys_of("B"), 1, &hint));
	TRY(vramp_set_order(stage.cache, keys_of("ABCD"), NULL, 4));
	for (const char *letter = "ABCDABC"; *letter; letter++)
		use((char[]){ *letter, 0 });
	TRY(vramp_order_info(stage.cache, &info));
	CHECK(info.streamed_bytes && info.resident_bytes + info.streamed_bytes == 4 * PAGE);
}

static void open_unlimited(void)
{
	stage_open(OPTIONS(cache, .host_budget = HOST_BUDGET));
}

static uint64_t budget_of(enum vramp_tier tier)
{
	return tier == VRAMP_TIER_HOST ? stats().host_budget_bytes : stats().device_budget_bytes;
}

static void set_budget(enum vramp_tier tier, uint64_t bytes)
{
	uint64_t before = budget_of(tier);

	if (FAILED(vramp_set_budget(stage.cache, tier, bytes, NULL))) {
		CHECK(budget_of(tier) == before);
		TRY(vramp_set_budget(stage.cache, tier, bytes, NULL));
	}
	CHECK(budget_of(tier) == bytes);
	CHECK((tier == VRAMP_TIER_HOST ? stats().host_arena_bytes : stats().device_arena_bytes) ==
	      bytes);
}

static void play_resizing(void)
{
	set_budget(VRAMP_TIER_DEVICE, ROOM);
	define("ABC", PAGE, 0);
	use("ABC");
	set_budget(VRAMP_TIER_DEVICE, PAGE);
	set_budget(VRAMP_TIER_HOST, HOST_BUDGET + 2 * MIB);
	use("A");
	set_budget(VRAMP_TIER_HOST, 0);
	set_budget(VRAMP_TIER_DEVICE, 2 * PAGE);
	use("BC");
}

static void open_with_no_vmm(void)
{
	stage_open_device(VRAMP_DEVICE_NO_VMM | VRAMP_DEVICE_NO_BATCH_COPY);
	open_unlimited();
}

static void play_growing(void)
{
	define("AB", PAGE, 0);
	use("AB");
	set_budget(VRAMP_TIER_DEVICE, 6 * MIB);
	set_budget(VRAMP_TIER_DEVICE, 4 * MIB);
	use("B");
}

static void open_for_groups(void)
{
	stage_open(OPTIONS(cache, .device_budget = ROOM, .host_budget = VRAMP_NO_BUDGET,
			   .max_groups = 1));
	define("ABCD", PAGE, 0);
}

static void add_group(uint64_t number, const char *letters, uint32_t flags)
{
	struct vramp_key group = { 1, number }, members[2];
	size_t count;

	TRY(vramp_group_add(stage.cache, group, strlen(letters), keys_of(letters), strlen(letters),
			    OPTIONS(group, .flags = flags)));
	TRY(vramp_group_get(stage.cache, group, members, ARRAY_SIZE(members), &count));
	CHECK(count == strlen(letters) &&
	      !memcmp(members, keys_of(letters), count * sizeof(*members)));
	use(letters);
}

static void play_groups(void)
{
	add_group(1, "A", VRAMP_GROUP_FIXED);
	add_group(2, "BC", 0);
	add_group(3, "CD", 0);
	CHECK(stats().groups == 2 && stats().device_pinned_bytes == PAGE);
	TRY(vramp_group_forget(stage.cache, (struct vramp_key){ 1, 1 }));
	CHECK(!stats().device_pinned_bytes);
}

static void play_pools(void)
{
	uint32_t pool;

	TRY(vramp_pool_create(stage.cache, PAGE, 1, OPTIONS(pool, .label = "a pool"), &pool));
	define("AB", PAGE, pool);
	use("A");
	use("B");
	TRY(vramp_pool_resize(stage.cache, pool, 2));
	use("AB");
	TRY(vramp_forget(stage.cache, keys_of("AB"), 2));
	TRY(vramp_pool_destroy(stage.cache, pool));
	CHECK(!stats().device_bytes);
}

/* An acquire that cannot be recorded still succeeds, and costs the learning a pass. */
static void play_learning(void)
{
	uint32_t change = VRAMP_ORDER_SAME;

	define("ABCD", PAGE, 0);
	for (int pass = 0; change != VRAMP_ORDER_NEW; pass++) {
		CHECK(pass < 2 || (pass < 4 && sweep_has_struck()));
		if (pass == 2)
			sweep_heal();
		for (const char *letter = pass ? "ABCD" : ""; *letter; letter++)
			use((char[]){ *letter, 0 });
		TRY(vramp_pass_begin(stage.cache, 1, &change));
	}
	use("AB");
	TRY(vramp_pass_begin(stage.cache, 1, &change));
	CHECK(change == VRAMP_ORDER_SAME);
}

static void play_sharing(void)
{
	const struct vramp_expert_layer layers[] = { { PAGE, .experts = 2 },
						     { PAGE / 3, .experts = 2 } };
	uint32_t pools[2];

	define("CD", PAGE, 0);
	use("CD");
	TRY(vramp_share_budget(stage.cache, layers, 2, sizeof(*layers), NULL, pools));
	define("AB", PAGE, pools[0]);
	TRY(vramp_grow_host(stage.cache, 2 * HOST_BUDGET));
	CHECK(stats().host_budget_bytes > HOST_BUDGET);
	use("AB");
	TRY(vramp_pool_resize(stage.cache, pools[0], 0));
	TRY(vramp_pool_resize(stage.cache, pools[1], 0));
	use("CD");
	TRY(vramp_share_budget(stage.cache, layers, 2, sizeof(*layers),
			       OPTIONS(share, .flags = VRAMP_SHARE_RESIZE, .step_bytes = PAGE),
			       pools));
	for (const char *letter = "ABCD"; *letter; letter++)
		use((char[]){ *letter, 0 });
	TRY(vramp_forget(stage.cache, keys_of("ABCD"), 4));
	TRY(vramp_pool_destroy(stage.cache, pools[0]));
	TRY(vramp_pool_destroy(stage.cache, pools[1]));
	CHECK(!stats().device_bytes);
}

/* Between these counts each table of pages, which is a mapping by then, has to grow and move. */
#define CROWD 32400
#define LARGER_CROWD 35000

static void define_crowd(uint64_t from, uint64_t to)
{
	for (uint64_t i = from; i < to; i++) {
		struct vramp_extent extent = { stage.file, .offset = i, .bytes = 256 };

		TRY(vramp_define(stage.cache, (struct vramp_key){ 2, i }, &extent, 1,
				 sizeof(extent), NULL));
	}
}

static void use_one_of_crowd(uint64_t number)
{
	uint64_t address;

	TRY(vramp_acquire(stage.cache, &(struct vramp_key){ 2, number }, 1,
			  OPTIONS(acquire, .stream = stage.streams[0]), &stage.lease, &address));
	check_device(address, bytes_of('A') + number, 256);
	release();
}

static void open_crowded(void)
{
	open_small();
	define_crowd(0, CROWD);
	use_one_of_crowd(1);
}

static void play_a_crowd(void)
{
	struct vramp_hint hint = { sizeof(hint), .parent = &(struct vramp_key){ 2, 1 } };

	define_crowd(CROWD, LARGER_CROWD);
	TRY(vramp_hint(stage.cache, &(struct vramp_key){ 2, CROWD }, 1, &hint));
	sweep_heal();
	use_one_of_crowd(1);
	CHECK(stats().hits == 1 && stats().pages == LARGER_CROWD);
	for (uint64_t i = CROWD; i < LARGER_CROWD; i += 100)
		use_one_of_crowd(i);
}

static const struct scenario opening = { NULL, play_opening, stage_close };
static const struct scenario acquiring = { open_small, play_acquiring, stage_close };
static const struct scenario reading_cold = { open_small, play_reading_cold, stage_close };
static const struct scenario joining_holes = { open_full_of_holes, play_joining_holes,
					       stage_close };
static const struct scenario a_large_page = { open_large, play_a_large_page, stage_close };
static const struct scenario a_backlog = { open_with_a_slow_stream, play_a_backlog,
					   close_with_a_slow_stream };
static const struct scenario pinning = { open_small, play_pinning, stage_close };
static const struct scenario an_order = { open_small, play_an_order, stage_close };
static const struct scenario resizing = { open_unlimited, play_resizing, stage_close };
static const struct scenario growing = { open_with_no_vmm, play_growing, stage_close };
static const struct scenario groups = { open_for_groups, play_groups, stage_close };
static const struct scenario pools = { open_small, play_pools, stage_close };
static const struct scenario learning = { open_small, play_learning, stage_close };
static const struct scenario sharing = { open_small, play_sharing, stage_close };
static const struct scenario a_crowd = { open_crowded, play_a_crowd, stage_close };

int main(void)
{
	const struct CMUnitTest sweeps[] = {
		SWEEP_MEMORY(opening),
		SWEEP_HANDLES(opening),
		SWEEP_DRIVER(opening),
		SWEEP_PLAIN_IO(opening),
		SWEEP_MEMORY_ON_FAKE(opening),
		SWEEP_MEMORY_ON_FAKE(resizing),
		SWEEP_MEMORY_ON_FAKE(growing),
		SWEEP_MEMORY(acquiring),
		SWEEP_NO_MEMORY(acquiring),
		SWEEP_DRIVER(acquiring),
		SWEEP_DEAD_GPU(acquiring),
		SWEEP_IO(acquiring),
		SWEEP(acquiring, "no thread to read", FAULT_HANDLE, .lasting = true),
		SWEEP_IO(reading_cold),
		SWEEP_MEMORY(joining_holes),
		SWEEP_DRIVER(joining_holes),
		SWEEP_MEMORY(pinning),
		SWEEP_DRIVER(pinning),
		SWEEP_MEMORY(an_order),
		SWEEP_NO_MEMORY(an_order),
		SWEEP_DRIVER(an_order),
		SWEEP_IO(an_order),
		SWEEP_MEMORY(resizing),
		SWEEP_NO_MEMORY(resizing),
		SWEEP_DRIVER(resizing),
		SWEEP_MEMORY(growing),
		SWEEP_DRIVER(growing),
		SWEEP_MEMORY(groups),
		SWEEP_DRIVER(groups),
		SWEEP_MEMORY(pools),
		SWEEP_DRIVER(pools),
		SWEEP_MEMORY(learning),
		SWEEP_NO_MEMORY(learning),
		SWEEP_MEMORY(sharing),
		SWEEP_NO_MEMORY(sharing),
		SWEEP_DRIVER(sharing),
		SWEEP_MEMORY(a_large_page),
		SWEEP_DRIVER(a_large_page),
		SWEEP_DEAD_GPU(a_large_page),
		SWEEP_IO_ON(a_large_page, "io_uring", true),
		SWEEP_MEMORY(a_backlog),
		SWEEP_MAPPINGS(a_crowd),
	};

	return sweep_main(sweeps, ARRAY_SIZE(sweeps), stage_setup);
}
