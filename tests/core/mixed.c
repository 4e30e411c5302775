// SPDX-License-Identifier: MIT
/* Pages of mixed sizes, beside an ideal cache that only counts bytes and has the same policy. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <vramp/page.h>
#include <vramp/replay.h>

#include "base/numbers.h"
#include "core/placement.h"
#include "tests/replay/requests.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

#define BUDGET (4 * GIB)
#define WORKING_SET (6 * GIB)
#define SMALLEST (64 * KIB)
#define LARGEST (32 * MIB)
#define REQUESTS 24000
#define LONG_RUN 150000
#define MOST_MOVED 3 /* times the bytes loaded */
/* Which pages of a loop "adaptive" keeps is chance, and moves its hit rate by a point either way.
 */
#define LOOP_SEEDS 4

static const char *const policies[] = { "fifo", "lru", "pinned-recent-fifo", "s3fifo", "adaptive" };

static struct policy *open_policy(const char *name, size_t pages, uint64_t capacity, uint64_t seed)
{
	const struct policy_ops *ops;
	struct policy *policy;

	assert_ok(policy_find(name, &ops));
	policy = policy_create(ops, &(struct policy_options){ .seed = seed });
	assert_non_null(policy);
	policy->nodes = calloc(pages, sizeof(*policy->nodes));
	policy->capacity = capacity;
	assert_true(policy->nodes && (!ops->reserve || !ops->reserve(policy, pages)));
	return policy;
}

static uint64_t ideal_hits(const struct requests *trace, const struct vramp_replay_options *options)
{
	struct policy *policy = open_policy(options->policy, trace->pages,
					    options->budget / VRAMP_PAGE_ALIGNMENT, options->seed);
	uint32_t *resident = calloc(trace->pages, sizeof(*resident));
	uint64_t hits = 0, used = 0;

	for (size_t i = 0; i < trace->count; i++) {
		const struct vramp_request *request = &trace->items[i];
		struct slot slot = { .size = request->bytes / VRAMP_PAGE_ALIGNMENT };
		struct policy_use use = describe_use(&(struct tier){ .slots = &slot }, 0, 0);

		use.page = request->page;
		if (resident[use.page]) {
			hits++;
			if (policy->ops->touch)
				policy->ops->touch(policy, &use);
			continue;
		}
		for (used += use.size; used > policy->capacity;) {
			uint32_t victim = policy->ops->victim(policy);

			policy->ops->remove(policy, victim, resident[victim]);
			used -= resident[victim];
			resident[victim] = 0;
		}
		policy->ops->admit(policy, &use);
		resident[use.page] = use.size;
	}
	free(resident);
	free(policy->nodes);
	policy_destroy(policy);
	return hits;
}

static double points_lost(const struct requests *trace, const struct vramp_replay_options *options,
			  uint64_t hits)
{
	return 100 * ((double)ideal_hits(trace, options) - (double)hits) / (double)trace->count;
}

static void check_goals(const struct requests *trace, const char *name, uint64_t budget, int seeds)
{
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		struct vramp_replay_options options = { .budget = budget, .policy = policies[i] };
		struct vramp_replay_stats stats = requests_replay(trace, options);
		int runs = strcmp(policies[i], "adaptive") ? 1 : seeds;
		double lost = points_lost(trace, &options, stats.hits) / runs;
		double full = 100.0 * stats.least_resident / budget;
		double moved = (double)stats.bytes_moved_on_device / stats.bytes_uploaded;

		while (++options.seed < (uint64_t)runs)
			lost += points_lost(trace, &options, requests_replay(trace, options).hits) /
				runs;
		print_message("%s in %" PRIu64
			      " MiB, %s: %.2f points lost, %.1f%% full, %.2f moved\n",
			      name, budget / MIB, policies[i], lost, full, moved);
		assert_true(lost <= 1 && full >= 95 && moved <= MOST_MOVED);
	}
}

static double random_share(uint64_t *random)
{
	return (double)(random_next(random) >> 11) / (UINT64_C(1) << 53);
}

enum spread {
	EVEN,
	LOGARITHMIC,
	EXTREMES,
	SPREADS
};
enum popularity {
	ZIPF,
	UNIFORM,
	LOOP,
	POPULARITIES
};

static uint64_t random_size(enum spread spread, uint64_t *random)
{
	double share = random_share(random);

	if (spread == EXTREMES)
		return share < 0.95 ? SMALLEST : LARGEST;
	return align_up(spread == EVEN ? SMALLEST + share * (LARGEST - SMALLEST)
				       : SMALLEST * pow((double)LARGEST / SMALLEST, share),
			VRAMP_PAGE_ALIGNMENT);
}

static struct requests synthesize(enum spread spread, enum popularity popularity, size_t count,
				  uint64_t seed)
{
	uint64_t *sizes = calloc(WORKING_SET / SMALLEST, sizeof(*sizes));
	uint64_t random = seed;
	struct requests trace = { 0 };
	uint32_t pages = 0;

	for (uint64_t sum = 0; sum < WORKING_SET; sum += sizes[pages++])
		sizes[pages] = random_size(spread, &random);
	for (size_t i = 0; i < count; i++) {
		double share = random_share(&random);
		uint32_t page = i % pages;

		if (popularity != LOOP)
			page = popularity == ZIPF ? pow(pages + 1, share) - 1 : share * pages;
		requests_add(&trace, page, sizes[page]);
	}
	free(sizes);
	return trace;
}

static void test_sizes_from_64_kib_to_32_mib(void **state)
{
	static const char *const spreads[] = { "even", "logarithmic", "extreme" };
	static const char *const popularities[] = { "Zipf", "uniform", "looping" };

	(void)state;
	for (enum spread spread = 0; spread < SPREADS; spread++) {
		for (enum popularity popularity = 0; popularity < POPULARITIES; popularity++) {
			struct requests trace = synthesize(spread, popularity, REQUESTS,
							   spread * POPULARITIES + popularity);
			char name[64];

			snprintf(name, sizeof(name), "%s sizes, %s use", spreads[spread],
				 popularities[popularity]);
			check_goals(&trace, name, BUDGET, popularity == LOOP ? LOOP_SEEDS : 1);
			free(trace.items);
		}
	}
}

/* One large miss costs as much as hundreds of small hits save, which must not sway the guard. */
static void test_adaptive_keeps_the_small_pages_for_good(void **state)
{
	struct vramp_replay_options options = { .budget = BUDGET, .policy = "adaptive" };

	(void)state;
	for (uint64_t seed = 1; seed <= 3; seed++) {
		struct requests trace = synthesize(EXTREMES, UNIFORM, LONG_RUN, seed);
		uint64_t hits = requests_replay(&trace, options).hits;

		assert_true(hits >= trace.count * 95 / 100);
		assert_true(fabs(points_lost(&trace, &options, hits)) <= 1);
		free(trace.items);
	}
}

static void test_small_pages_in_a_large_tier_seldom_move(void **state)
{
	const uint32_t pages = 30000;
	struct vramp_replay_options options = { .budget = 2 * GIB, .policy = "lru" };
	struct vramp_replay_stats stats;
	struct requests trace = { 0 };
	uint64_t random = 1;

	(void)state;
	for (size_t i = 0; i < LONG_RUN; i++) {
		uint64_t page = random_below(&random, pages), seed = page;

		requests_add(&trace, page, align_up(4 * KIB * pow(128, random_share(&seed)), 512));
	}
	stats = requests_replay(&trace, options);
	print_message("%.3f moved\n", (double)stats.bytes_moved_on_device / stats.bytes_uploaded);
	assert_true(stats.bytes_moved_on_device < stats.bytes_uploaded / 5);
	assert_true(points_lost(&trace, &options, stats.hits) <= 1);
	free(trace.items);
}

/* The decode rows of the route file. */
static struct requests read_route(FILE *file)
{
	struct requests trace = { 0 };
	unsigned long sizes[48] = { 0 }, layer, expert, bytes;
	char line[512];

	while (fgets(line, sizeof(line), file)) {
		// NOLINTBEGIN(cert-err34-c): a known file
		if (sscanf(line, "# layer=%lu expert_bytes=%lu", &layer, &bytes) == 2)
			sizes[layer % 48] = bytes;
		else if (sscanf(line, "%*u,1,%*u,%lu,%*u,%lu", &layer, &expert) == 2)
			requests_add(&trace, layer * 128 + expert, sizes[layer % 48]);
		// NOLINTEND(cert-err34-c)
	}
	return trace;
}

static void test_expert_sizes(void **state)
{
	FILE *file = fopen(SOURCE_ROOT "/../shared/data/traces/moe_qwen.route.csv", "re");
	struct requests trace;

	(void)state;
	if (!file) {
		print_message("../shared/data/traces/moe_qwen.route.csv is not here\n");
		skip();
	}
	trace = read_route(file);
	fclose(file);
	assert_int_equal(trace.count, 36864);
	for (uint64_t budget = GIB; budget <= BUDGET; budget *= 4)
		check_goals(&trace, "Qwen's experts", budget, 1);
	free(trace.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_sizes_from_64_kib_to_32_mib),
		cmocka_unit_test(test_adaptive_keeps_the_small_pages_for_good),
		cmocka_unit_test(test_small_pages_in_a_large_tier_seldom_move),
		cmocka_unit_test(test_expert_sizes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
