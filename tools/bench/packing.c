// SPDX-License-Identifier: MIT
/* How low and how fast the portfolio packs: published problems, and generated ones. */
#include "tools/bench/packing.h"

#include <math.h>
#include <stdio.h>
#include <sys/resource.h>

#include "tools/bench/developer.h"

struct attempt timed_pack(struct buffer_list *list, uint64_t capacity)
{
	struct vramp_pack_options options = { .size = sizeof(options), .capacity = capacity };
	struct attempt attempt = { .info.size = sizeof(attempt.info) };
	double start = processor_seconds();
	struct vramp_packing *packing;
	int status =
		vramp_pack(list->buffers, list->count, sizeof(*list->buffers), &options, &packing);

	attempt.seconds = processor_seconds() - start;
	attempt.fits = !status;
	check(packing ? vramp_packing_info(packing, VRAMP_ALL_COLOURS, &attempt.info) : status);
	vramp_packing_close(packing);
	buffer_list_free(list);
	*list = (struct buffer_list){ 0 };
	return attempt;
}

/* `share` is of the bound. With `seconds` of 0, the time has no goal. */
static void minimise(struct bench *bench, const char *name, struct buffer_list *list, double share,
		     double seconds)
{
	size_t count = list->count;
	struct attempt attempt = timed_pack(list, 0);
	struct result *result = bench_result(bench, "%s, above the bound", name);
	double bound = (double)attempt.info.lower_bound_bytes;

	result->unit = UNIT_BYTES;
	result->value = (double)(attempt.info.arena_bytes - attempt.info.lower_bound_bytes);
	result_goal(result, AT_MOST, share * bound);
	result_note(result, "%.3f%%, with %zu buffers", 100 * result->value / bound, count);
	result = bench_result(bench, "%s, time", name);
	result->unit = UNIT_SECONDS;
	result->value = attempt.seconds;
	result_goal(result, seconds ? AT_MOST : NO_GOAL, seconds);
}

static struct buffer_list *read_published(const struct bench *bench, const char *name,
					  struct buffer_list *list)
{
	struct input input;
	char *path;

	path = must_format("%s/packing/%s.csv", bench->data, name);
	if (input_open(&input, path) || input_expect_text(&input) || buffer_file_read(&input, list))
		exit(EXIT_FAILURE);
	input_close(&input);
	free(path);
	return list;
}

static void published(struct bench *bench)
{
	struct result *result = bench_result(bench, "MiniMalloc's A, C, D, F, G, I and K");
	struct buffer_list list = { 0 };

	result->unit = UNIT_SECONDS;
	result_goal(result, AT_MOST, 3.8);
	if (!bench->data) {
		result->value = NAN;
		result_note(result, "the published problems need --data");
		return;
	}
	for (const char *letter = "ACDFGIK"; *letter; letter++) {
		struct attempt attempt;
		char name[16];

		snprintf(name, sizeof(name), "%c.1048576", *letter);
		attempt = timed_pack(read_published(bench, name, &list), HARD_CAPACITY);
		result->value += attempt.fits ? attempt.seconds : NAN;
		if (!attempt.fits)
			result_note(result, "%s was not fitted", name);
	}
	minimise(bench, "iopddl_G_1", read_published(bench, "iopddl_G_1", &list), 0, 0);
	minimise(bench, "somas_resnet50", read_published(bench, "somas_resnet50", &list), 0, 0);
	minimise(bench, "iopddl_S_1", read_published(bench, "iopddl_S_1", &list), 0.0018, 2);
}

static int64_t log_uniform(unsigned short random[3], int64_t least, int64_t most)
{
	return (int64_t)((double)least * pow((double)most / (double)least, erand48(random)));
}

/* Each layer keeps an activation for the backward pass, and has temporaries both ways. */
static void training(struct buffer_list *list, int64_t count, unsigned short random[3])
{
	for (int64_t step = 0; step < count / 2; step += 2) {
		int64_t kept = log_uniform(random, KIB, 4 * MIB);
		int64_t scratch = log_uniform(random, KIB, 8 * MIB);
		int64_t gradient = log_uniform(random, 64, MIB);

		add(list, step, count - 2 * step + uniform(random, 1, 5), kept);
		add(list, step, uniform(random, 2, 6), scratch);
		add(list, count - step, uniform(random, 2, 6), kept);
		add(list, count - step, uniform(random, 2, 50), gradient);
	}
}

/* One buffer starts at each step, and lives for at least two, so that all are joined. */
static const struct scatter {
	const char *name;
	int64_t (*length)(unsigned short random[3], int64_t least, int64_t most);
	int64_t longest;
	int64_t (*bytes)(unsigned short random[3], int64_t least, int64_t most);
} scatters[] = {
	{ "random, 15 live", uniform, 30, log_uniform },
	{ "random, 100 live", uniform, 200, uniform },
	{ "random, 1,000 live", uniform, 2000, uniform },
	{ "random, heavy tails", log_uniform, 20000, log_uniform },
};

void bench_packing(struct bench *bench)
{
	int64_t count = bench->quick ? 40 : 100000;
	struct buffer_list list = { 0 };
	unsigned short random[3] = { 43726, 31554, 44833 }; /* the figures are of these problems */
	struct rusage before, after;
	struct result *result;

	getrusage(RUSAGE_SELF, &before);
	published(bench);
	if (bench_tilings)
		bench_tilings(bench, (unsigned short[3]){ 0 });
	training(&list, count, random);
	minimise(bench, "training", &list, 0.01, 10);
	for (const struct scatter *kind = scatters; kind < scatters + ARRAY_SIZE(scatters);
	     kind++) {
		for (int64_t step = 0; step < count; step++) {
			int64_t length = kind->length(random, 2, kind->longest);

			add(&list, step, length, kind->bytes(random, 64, 16 * MIB));
		}
		minimise(bench, kind->name, &list, 0.01, 10);
	}
	getrusage(RUSAGE_SELF, &after);
	result = bench_result(bench, "growth of the process's peak");
	result->unit = UNIT_BYTES;
	result->value = (double)(after.ru_maxrss - before.ru_maxrss) * KIB;
	result_goal(result, AT_MOST, 256 * MIB);
}
