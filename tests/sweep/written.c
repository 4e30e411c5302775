// SPDX-License-Identifier: MIT
/* Faults under written pages, puts and gets, with no store. */
#include "tests/sweep/stage.h"

static void open_small(void)
{
	stage_open(OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = HOST_BUDGET / 2));
}

static void play_writing(void)
{
	write_page('A');
	TRY(vramp_seal(stage.cache, *keys_of("A")));
	write_page('B');
	write_page('C');
	use("A");
	get('C');
	TRY(vramp_forget(stage.cache, keys_of("ABC"), 3));
	CHECK(!stats().discards);
}

static void open_written(void)
{
	open_small();
	write_page('A');
	write_page('B');
}

static void play_shrinking(void)
{
	TRY(vramp_set_budget(stage.cache, VRAMP_TIER_DEVICE, PAGE, NULL));
	use("A");
	use("B");
}

static void open_full_of_holes(void)
{
	open_small();
	define("AC", PAGE / 2, 0);
	define("D", PAGE, 0);
	use("A");
	write_page('B');
	use("C");
	TRY(vramp_forget(stage.cache, keys_of("AC"), 2));
}

/* A move that the driver fails may lose a page, but never in silence. */
static void play_moving(void)
{
	struct vramp_key lost;
	size_t count;

	use("D");
	TRY(vramp_discarded(stage.cache, &lost, 1, &count, NULL));
	CHECK(!count || (sweep->kind == FAULT_DRIVER && lost.low == 'B'));
	if (!count)
		use("B");
	CHECK(stats().bytes_moved_on_device || sweep_has_struck());
}

/* The places of two pinned pages stand for an engine's own memory. */
static uint64_t engine[2];

static void open_engine(void)
{
	open_small();
	define("YZ", PAGE, 0);
	TRY(vramp_pin(stage.cache, keys_of("YZ"), 2, NULL, engine));
}

static struct vramp_span device_span(uint64_t address, uint64_t offset, uint64_t bytes)
{
	return (struct vramp_span){ address + offset, offset, bytes, VRAMP_TIER_DEVICE, 0 };
}

/* A part that fails takes the others with it, and one that was not submitted does not. */
static int put_in_parts(char letter)
{
	return transfer(vramp_put, letter, device_span(engine[0], 0, PAGE / 2), 0)
		       ?: transfer(vramp_put, letter, device_span(engine[0], PAGE / 2, PAGE / 2),
				   0);
}

static void play_transfers(void)
{
	put('A', VRAMP_PAGE_DISCARDABLE);
	TRY(put_in_parts('B'));
	TRY(transfer(vramp_get, 'A', device_span(engine[1], 0, PAGE), 0));
	check_device(engine[1], bytes_of('A'), PAGE);
	TRY(transfer(vramp_get, 'B', device_span(engine[1], 0, PAGE), 0));
	check_device(engine[1], bytes_of('Y'), PAGE);
	define("C", PAGE, 0);
	get('C');
}

static int hold(char letter)
{
	struct vramp_item item = { .key = *keys_of((char[]){ letter, 0 }),
				   .parent = &(struct vramp_key){ 0 } };
	static struct vramp_ticket_info info = { .size = sizeof(info) };
	int32_t status;

	TRY(vramp_get(stage.cache, &item, 1, sizeof(item), OPTIONS(transfer, .hold_ms = 60000),
		      &stage.ticket));
	TRY(vramp_ticket_order(stage.cache, stage.ticket, 0, stage.streams[0], 0));
	TRY(vramp_ticket_poll(stage.cache, stage.ticket, &info, &status));
	TRY(vramp_ticket_close(stage.cache, stage.ticket));
	stage.ticket = 0;
	sweep_use_message(info.message);
	return status;
}

static void play_holding(void)
{
	put('A', VRAMP_PAGE_DISCARDABLE);
	TRY(hold('A'));
	CHECK(stats().holds == 1);
	TRY(vramp_reset(stage.cache, 0));
	CHECK(!stats().holds && hold('A') == -ENOENT);
}

static void open_unlimited(void)
{
	stage_open(OPTIONS(cache, .host_budget = VRAMP_NO_LIMIT));
}

static void play_growing(void)
{
	put('A', 0);
	write_page('B');
	use("AB");
	get('B');
}

static const struct scenario writing = { open_small, play_writing, stage_close };
static const struct scenario shrinking = { open_written, play_shrinking, stage_close };
static const struct scenario moving = { open_full_of_holes, play_moving, stage_close };
static const struct scenario transfers = { open_engine, play_transfers, stage_close };
static const struct scenario holding = { open_small, play_holding, stage_close };
static const struct scenario growing = { open_unlimited, play_growing, stage_close };

int main(void)
{
	const struct CMUnitTest sweeps[] = {
		SWEEP_MEMORY(writing),	 SWEEP_NO_MEMORY(writing),  SWEEP_DRIVER(writing),
		SWEEP_DEAD_GPU(writing), SWEEP_MEMORY(shrinking),   SWEEP_NO_MEMORY(shrinking),
		SWEEP_DRIVER(shrinking), SWEEP_MEMORY(transfers),   SWEEP_NO_MEMORY(transfers),
		SWEEP_DRIVER(transfers), SWEEP_DEAD_GPU(transfers), SWEEP_IO(transfers),
		SWEEP_MEMORY(growing),	 SWEEP_MEMORY(moving),	    SWEEP_DRIVER(moving),
		SWEEP_MEMORY(holding),
	};

	return sweep_main(sweeps, ARRAY_SIZE(sweeps), stage_setup);
}
