// SPDX-License-Identifier: MIT
/*
 * seeded TARGET RUNS FILE...: feeds a target the files, and then random changes to them that are
 * the same on every machine. It needs no coverage, so any build can run it. If it dies, the file
 * last-input is the cause.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/driver.h"
#include "tests/fuzz/mutate.h"
#include "tests/support/random.h"

/* For some inputs to be accepted and some refused, even if few are of one kind. */
#define ENOUGH_RUNS 300

static bool feed(const struct sample *sample)
{
	struct bytes input = { sample->data, sample->size };

	write_file("last-input", input);
	return run_target(input);
}

static void read_seed(struct sample *seed, const char *path)
{
	FILE *file = fopen(path, "rbe");

	require(file);
	seed->size = fread(seed->data, 1, SAMPLE_MOST_BYTES, file);
	require(seed->size && feof(file));
	fclose(file);
}

int driver_main(int argc, char **argv)
{
	size_t count = argc - 3, runs, accepted = 0;
	struct sample *seeds;
	uint64_t random = 0;

	select_target(argv[1]);
	require(argc > 3);
	runs = strtoul(argv[2], NULL, 10);
	seeds = calloc(count, sizeof(*seeds));
	for (size_t i = 0; i < count; i++) {
		read_seed(&seeds[i], argv[3 + i]);
		require(feed(&seeds[i]));
	}
	for (size_t run = 0; run < runs; run++) {
		struct sample sample = seeds[run % count];

		for (size_t changes = 1 + random_below(&random, 3); changes; changes--)
			mutate(&sample, &seeds[random_below(&random, count)], &random);
		accepted += feed(&sample);
	}
	free(seeds);
	printf("%zu of %zu changed inputs were accepted\n", accepted, runs);
	/* Otherwise the changes do not reach both the reader's checks and what lies behind them. */
	require(runs < ENOUGH_RUNS || (accepted && accepted < runs));
	return 0;
}
