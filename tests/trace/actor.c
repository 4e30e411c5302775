// SPDX-License-Identifier: MIT
/*
 * A program for the command tests to watch: actor NAME POLICY ROUNDS [hold|fork|hang].
 * It uses pages one at a time, forgets some, and prints its counters. With a last argument it then
 * keeps a pin and a lease under NAME, and waits for its standard input to end. To hang, it
 * leases more than fits.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vramp/vramp.h>

#include "base/numbers.h"
#include "tests/support/random.h"

#define PAGES 120

static const char memory[64 * KIB];

static void check(int ret)
{
	if (!ret)
		return;
	fprintf(stderr, "%s\n", vramp_error_message());
	exit(EXIT_FAILURE);
}

static void print_log(void *context, enum vramp_log_level level, const char *message)
{
	(void)context, (void)level;
	fprintf(stderr, "%s\n", message);
}

static void define(struct vramp_cache *cache, const char *name, uint64_t page)
{
	struct vramp_extent extent = { .memory = memory, .bytes = (1 + page % 4) * 16 * KIB };
	char label[80];
	struct vramp_page_options options = { .size = sizeof(options), .label = label };

	snprintf(label, sizeof(label), "%s[%" PRIu64 "]", name, page);
	check(vramp_define(cache, (struct vramp_key){ 1, page }, &extent, 1, sizeof(extent),
			   &options));
}

static uint64_t acquire(struct vramp_cache *cache, uint64_t page, const char *owner)
{
	struct vramp_acquire_options options = { .size = sizeof(options),
						 .stream = VRAMP_NO_STREAM,
						 .owner = owner };
	uint64_t lease;

	check(vramp_acquire(cache, &(struct vramp_key){ 1, page }, 1, &options, &lease, NULL));
	return lease;
}

static void work(struct vramp_cache *cache, const char *name, uint64_t rounds)
{
	uint64_t random = 3;

	for (uint64_t page = 0; page < PAGES; page++)
		define(cache, name, page);
	for (uint64_t round = 1; round <= rounds; round++) {
		uint64_t page = random_below(&random, 1 + random_below(&random, PAGES));

		check(vramp_release(cache, acquire(cache, page, round % 2 ? "odd" : "even")));
		if (round % 50)
			continue;
		check(vramp_forget(cache, &(struct vramp_key){ 1, page }, 1));
		define(cache, name, page);
	}
}

static void report(struct vramp_cache *cache)
{
	struct vramp_stats stats = { .size = sizeof(stats) };

	check(vramp_stats(cache, &stats));
	printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", stats.hits, stats.misses, stats.evictions);
	fflush(stdout);
}

static void wait_for_the_end(void)
{
	while (getchar() != EOF)
		;
}

static void hold(struct vramp_cache *cache, const char *name, bool with_child)
{
	struct vramp_pin_options options = { .size = sizeof(options), .owner = "weights" };
	uint64_t lease = acquire(cache, 3, name);

	check(vramp_pin(cache, &(struct vramp_key){ 1, 1 }, 1, &options, NULL));
	if (with_child && !fork()) {
		wait_for_the_end();
		_exit(0);
	}
	report(cache);
	wait_for_the_end();
	check(vramp_release(cache, lease));
}

int main(int argc, char **argv)
{
	struct vramp_cache_options options = { .size = sizeof(options),
					       .device_budget = 2 * MIB,
					       .host_budget = VRAMP_NO_BUDGET,
					       .log = print_log };
	struct vramp_device *device;
	struct vramp_cache *cache;

	if (argc < 4)
		return EXIT_FAILURE;
	options.name = argv[1];
	options.policy = argv[2];
	check(vramp_device_open("host", NULL, &device));
	check(vramp_cache_open(device, &options, &cache));
	work(cache, argv[1], strtoull(argv[3], NULL, 10));
	for (uint64_t page = 0; argc > 4 && !strcmp(argv[4], "hang"); page++)
		acquire(cache, page, "greedy");
	if (argc > 4)
		hold(cache, argv[1], !strcmp(argv[4], "fork"));
	else
		report(cache);
	check(vramp_cache_close(cache));
	vramp_device_close(device);
	return 0;
}
