// SPDX-License-Identifier: MIT
/* Graphs and tables, through to a plan. */
#include <errno.h>
#include <stdlib.h>

#include "tests/fuzz/command.h"
#include "tools/plan/buffer_file.h"

#define PLAN "plan.csv"
#define PLAN_INPUT "plan " INPUT " --work-limit 20000 %s"

static struct buffer_list read_table(const char *path)
{
	struct buffer_list list = { 0 };
	struct input input;

	require(!input_open(&input, path) && !input_expect_text(&input));
	require(!buffer_file_read(&input, &list));
	input_close(&input);
	return list;
}

/* The table that is written must read back, as a plan that passes the checker. */
static bool check_plan(const char *options)
{
	struct buffer_list list;
	uint64_t *offsets, arena;
	int ret;

	if (!vramp(PLAN_INPUT " --json -o " PLAN, options))
		return false;
	list = read_table(PLAN);
	require(list.count == number_at(vramp_report(), "buffers"));
	offsets = calloc(list.count + 1, sizeof(*offsets));
	for (size_t i = 0; i < list.count; i++) {
		require(list.buffers[i].flags & VRAMP_BUFFER_FIXED);
		offsets[i] = list.buffers[i].offset;
	}
	arena = number_at(vramp_report(), "arena_bytes");
	require(number_at(vramp_report(), "lower_bound_bytes") <= arena);
	ret = vramp_pack_check(list.buffers, list.count, sizeof(*list.buffers), offsets, arena);
	/* Once offsets are fixed, the highest counts towards the limit on the sum of sizes. */
	require(!ret || ret == -EOVERFLOW);
	free(offsets);
	buffer_list_free(&list);
	require(vramp(PLAN_INPUT, options));
	return true;
}

bool fuzz_graph(struct bytes input)
{
	static const char *const options[] = {
		"--budget 80%",	  "--budget 90% --prefetch 0", "--budget 1M --prefetch 1G",
		"--capacity 8K",  "--keep-shape-only",	       "--algorithm groups",
		"--alignment 4K",
	};

	write_file(INPUT, input);
	if (!check_plan(""))
		return false;
	check_plan(pick(input, options));
	check_peak("--no-pack");
	return true;
}

/* The table of buffers, and the text formats of replay. */
bool fuzz_csv(struct bytes input)
{
	static const char *const options[] = { "--algorithm bump", "--algorithm greedy",
					       "--algorithm groups", "--capacity 12" };

	write_file(INPUT, input);
	if (!check_plan(""))
		return check_replay(input);
	check_plan(pick(input, options));
	check_peak("--no-pack");
	return true;
}
