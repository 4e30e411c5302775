// SPDX-License-Identifier: MIT
/* Other programs' dumps, through to the analysis and its page. */
#include <string.h>

#include "tests/fuzz/command.h"

#define DATA_START "<script type=\"application/json\" id=\"data\">"

static uint64_t sum_of_bytes(const json_t *list)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < json_array_size(list); i++)
		require(!__builtin_add_overflow(sum, number_at(json_array_get(list, i), "bytes"),
						&sum));
	return sum;
}

static void check_summary(const json_t *summary)
{
	const json_t *sites = json_object_get(summary, "sites");
	uint64_t peak = number_at(summary, "peak_bytes");

	require(sum_of_bytes(json_object_get(summary, "buffers")) == peak);
	require(!json_array_size(sites) || sum_of_bytes(sites) == peak);
	require(number_at(summary, "live_at_start_bytes") <= peak);
	require(number_at(summary, "packed_bytes") >= peak);
	require(number_at(summary, "peak_event") <= number_at(summary, "events"));
}

/* No name may end the page's data early. */
static void check_page(const char *page)
{
	const char *start = strstr(page, DATA_START);
	json_t *data;

	require(start);
	start += strlen(DATA_START);
	data = json_loadb(start, strcspn(start, "<"), 0, NULL);
	require(json_is_object(data));
	json_decref(data);
}

bool check_peak(const char *options)
{
	if (!vramp("peak " INPUT " --json %s", options))
		return false;
	check_summary(vramp_report());
	require(vramp("peak " INPUT " --no-pack %s", options));
	require(vramp("report " INPUT " -o - --no-pack %s", options));
	check_page(vramp_output());
	return true;
}

bool fuzz_pickle(struct bytes input)
{
	static const char *const options[] = { "", "--own hub", "--device 1" };

	write_file(INPUT, input);
	return check_peak(pick(input, options));
}

bool fuzz_hlo(struct bytes input)
{
	write_file(INPUT, input);
	if (!check_peak(""))
		return false;
	check_peak("--colour 1");
	return true;
}
