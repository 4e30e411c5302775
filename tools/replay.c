// SPDX-License-Identifier: MIT
/* vramp replay: the options. The work is in replay/. */
#include <getopt.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <vramp/page.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/replay/study.h"

#define DEFAULT_LINK_SPEED UINT64_C(25000000000)
#define DEFAULT_MOST_JOBS 8 /* each holds a cache's records of every page */
#define PERCENT (AMOUNT_WHOLE / 100)

static const char help[] =
	"Usage: vramp replay TRACE (--budget SIZE,... | --budget-pages N,...) [OPTIONS]\n"
	"       vramp replay TRACE (--curve | --target-hit-rate RATE) [OPTIONS]\n"
	"\n"
	"Runs a trace through the cache's own decisions, with no device, for each budget and\n"
	"policy. Two or more budgets draw a miss curve.\n"
	"\n"
	"TRACE is a file, or - for standard input, in a format that is known by its content:\n"
	"  vramp          what a cache recorded: see 'vramp trace --help'\n"
	"  ids, names     one number, or one word, a line\n"
	"  csv            a table with a column 'key', and perhaps 'size'\n"
	"  mooncake       JSON Lines with 'hash_ids'\n"
	"  route          a table of expert routing with 'layer' and 'expert'\n"
	"  oracleGeneral  libCacheSim's 24-byte records\n"
	"\n"
	"Options:\n"
	"  --budget SIZE,...       budgets in bytes, or as N% of all the pages\n"
	"  --budget-pages N,...    budgets in pages, whatever their sizes, or as N%\n"
	"  --curve                 budgets from 1% to 100%\n"
	"  --target-hit-rate RATE  find the smallest budget that reaches it: 90% or 0.9\n"
	"  --policy P,...          fifo, lru, pinned-recent-fifo, s3fifo, adaptive, optimal\n"
	"                          (default: all but pinned-recent-fifo)\n"
	"  --link-speed SIZE[/s]   for the transfer times (default: 25GB/s)\n"
	"  --page-size SIZE        the size of every page, whatever the trace says\n"
	"  --format NAME           in place of going by the content\n"
	"  --key-column COLUMN     csv: the column of keys, by its name or its number from 1\n"
	"  --size-column COLUMN    csv: the column of sizes, in bytes\n"
	"  --header, --no-header   csv: whether there is a header, where numbers leave a doubt\n"
	"  --phase PHASE           route: prefill, decode or all (default)\n"
	"  --no-hints              mooncake: keep the prefix chains from the policies\n"
	"  --spared-pages N        the newest pages that pinned-recent-fifo spares (default: 1)\n"
	"  --seed N                for the policies' random choices\n"
	"  --jobs N                threads (default: one a processor, up to 8)\n"
	"  --json                  print one JSON object\n";

static const struct option options[] = {
	{ "budget", required_argument, NULL, 'b' },
	{ "budget-pages", required_argument, NULL, 'B' },
	{ "curve", no_argument, NULL, 'c' },
	{ "format", required_argument, NULL, 'f' },
	{ "header", no_argument, NULL, 'H' },
	{ "jobs", required_argument, NULL, 'j' },
	{ "json", no_argument, NULL, 'J' },
	{ "key-column", required_argument, NULL, 'k' },
	{ "link-speed", required_argument, NULL, 'l' },
	{ "no-header", no_argument, NULL, 'N' },
	{ "no-hints", no_argument, NULL, 'n' },
	{ "page-size", required_argument, NULL, 'z' },
	{ "phase", required_argument, NULL, 'P' },
	{ "policy", required_argument, NULL, 'p' },
	{ "seed", required_argument, NULL, 'r' },
	{ "size-column", required_argument, NULL, 's' },
	{ "spared-pages", required_argument, NULL, 'S' },
	{ "target-hit-rate", required_argument, NULL, 't' },
	{ 0 },
};

/* Cuts the next item from a list with commas. */
static char *next_item(char **list)
{
	char *item = strsep(list, ",");

	return item + strspn(item, " ");
}

static int add_budgets(struct study *study, enum budget_unit unit, char *list)
{
	const char *option = unit == UNIT_PAGES ? "--budget-pages" : "--budget";

	if (study->unit != UNIT_UNCHOSEN && study->unit != unit)
		return usage_error("give --budget or --budget-pages, not both");
	study->unit = unit;
	study->reader.needs_sizes = unit == UNIT_BYTES;
	while (list) {
		const char *item = next_item(&list);
		struct amount budget = { 0 };

		if (study->budget_count == MOST_BUDGETS)
			return usage_error("%s: the limit is %d budgets", option, MOST_BUDGETS);
		if (item[0] == '0' && item[1] >= '0' && item[1] <= '9')
			return usage_error("%s: '%s' looks like part of a number, but commas "
					   "separate budgets",
					   option, item);
		if (unit == UNIT_PAGES && !strchr(item, '%')
			    ? parse_count(option, item, 0, UINT64_MAX, &budget.value)
			    : parse_amount(option, item, &budget))
			return EXIT_USAGE;
		study->budgets[study->budget_count++] = budget;
	}
	return 0;
}

/* The library knows the names, so it is asked before the trace is read. */
static int add_policies(struct study *study, char *list)
{
	while (list) {
		struct vramp_replay_options trial = { .size = sizeof(trial),
						      .policy = next_item(&list) };
		struct vramp_replay *replay;

		if (vramp_replay_open(&trial, &replay))
			return usage_error("--policy: %s", vramp_error_message());
		vramp_replay_close(replay);
		if (has_policy(study, trial.policy))
			continue;
		if (study->policy_count == MOST_POLICIES)
			return usage_error("--policy: the limit is %d policies", MOST_POLICIES);
		study->policies[study->policy_count++] = trial.policy;
	}
	return 0;
}

static int set_target(struct study *study, const char *text)
{
	char *end;
	double rate = strtod(text, &end);

	if (end == text || (*end && strcmp(end, "%") != 0) || !(rate >= 0 && rate <= 100))
		return usage_error("--target-hit-rate: '%s' is not a rate such as 90%% or 0.9",
				   text);
	study->has_target = true;
	study->target = llround(rate * (*end || rate > 1 ? PERCENT : AMOUNT_WHOLE));
	return 0;
}

static int set_link_speed(struct study *study, char *text)
{
	char *per_second = strcasestr(text, "/s");

	if (per_second && !per_second[2])
		*per_second = '\0';
	/* Sizes are read in any letter case, but a network's 100Gb/s means bits. */
	if (strstr(text, "Gb") || strstr(text, "Mb") || strstr(text, "Tb"))
		return usage_error("--link-speed: '%s' reads as bits: give bytes, as in 25GB/s",
				   text);
	if (parse_size("--link-speed", text, &study->link_speed))
		return EXIT_USAGE;
	if (study->link_speed < 1000)
		return usage_error("--link-speed: '%s' needs a unit, as in 25GB/s", text);
	return 0;
}

static int set_page_size(struct reader_options *reader, const char *text)
{
	if (parse_size("--page-size", text, &reader->page_bytes))
		return EXIT_USAGE;
	if (!reader->page_bytes || reader->page_bytes > VRAMP_PAGE_MAX_BYTES)
		return usage_error("--page-size: '%s' is not from 1 B to %s", text,
				   format_size(VRAMP_PAGE_MAX_BYTES).text);
	return 0;
}

static int set_phase(struct reader_options *reader, const char *text)
{
	static const char *const names[] = {
		[PHASE_PREFILL] = "prefill", [PHASE_DECODE] = "decode", [PHASE_ALL] = "all"
	};

	for (reader->phase = 0; reader->phase < ARRAY_SIZE(names); reader->phase++) {
		if (!strcasecmp(text, names[reader->phase]))
			return 0;
	}
	return usage_error("--phase: '%s' is not prefill, decode or all", text);
}

static int take_option(struct study *study, int option, char **argv)
{
	struct reader_options *reader = &study->reader;

	switch (option) {
	case 'b':
		return add_budgets(study, UNIT_BYTES, optarg);
	case 'B':
		return add_budgets(study, UNIT_PAGES, optarg);
	case 'f':
		reader->format = format_named(optarg);
		return reader->format ? 0 : usage_error("--format: none is named '%s'", optarg);
	case 'H':
	case 'N':
		reader->header = option == 'H' ? HEADER_PRESENT : HEADER_ABSENT;
		return 0;
	case 'j':
		return parse_count("--jobs", optarg, 1, MOST_JOBS, &study->jobs);
	case 'k':
		reader->key_column = optarg;
		return 0;
	case 'l':
		return set_link_speed(study, optarg);
	case 'n':
		reader->no_hints = true;
		return 0;
	case 'p':
		return add_policies(study, optarg);
	case 'P':
		return set_phase(reader, optarg);
	case 'r':
		return parse_count("--seed", optarg, 0, UINT64_MAX, &study->seed);
	case 's':
		reader->size_column = optarg;
		return 0;
	case 'S':
		return parse_count("--spared-pages", optarg, 1, UINT32_MAX, &study->spared_pages);
	case 't':
		return set_target(study, optarg);
	case 'z':
		return set_page_size(reader, optarg);
	default:
		return bad_option(option, argv);
	}
}

static int fill_in_defaults(struct study *study, bool curve)
{
	static const char *const policies[] = { "fifo", "lru", "s3fifo", "adaptive", "optimal" };
	static const unsigned int percents[] = { 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100 };

	if (!study->policy_count) {
		memcpy(study->policies, policies, sizeof(policies));
		study->policy_count = ARRAY_SIZE(policies);
	}
	if (curve && !study->budget_count) {
		for (size_t i = 0; i < ARRAY_SIZE(percents); i++)
			study->budgets[i] = (struct amount){ true, percents[i] * PERCENT };
		study->budget_count = ARRAY_SIZE(percents);
	}
	if (!study->budget_count && !study->has_target)
		return usage_error("give --budget, --budget-pages, --curve or --target-hit-rate");
	return 0;
}

static int check_target(const struct study *study)
{
	for (size_t i = 0; study->has_target && i < study->policy_count; i++) {
		const struct trial *answer = &study->answers[i];

		if (!reaches_target(study, answer))
			return failure("no budget reaches the target: with room for every page, %s "
				       "hits %.4f%%, since each page's first request misses",
				       answer->policy, 100 * hit_rate(answer));
	}
	return 0;
}

static int run(int argc, char **argv)
{
	struct study study = {
		.reader.phase = PHASE_ALL,
		.link_speed = DEFAULT_LINK_SPEED,
		.jobs = min_u64(sysconf(_SC_NPROCESSORS_ONLN), DEFAULT_MOST_JOBS),
	};
	bool json = false, curve = false;
	int option, status = 0;

	while (!status && (option = getopt_long(argc, argv, ":", options, NULL)) != -1) {
		if (option == 'J')
			json = true;
		else if (option == 'c')
			curve = true;
		else
			status = take_option(&study, option, argv);
	}
	if (!status)
		status = one_operand(argc, argv, "TRACE", &study.reader.path);
	if (!status)
		status = fill_in_defaults(&study, curve);
	if (!status)
		status = study_run(&study);
	if (!status && json)
		status = print_study_json(&study);
	else if (!status)
		print_study(&study);
	free(study.trials);
	return status ? status : check_target(&study);
}

const struct command replay_command = {
	.name = "replay",
	.summary = "compare budgets and eviction policies on a trace",
	.help = help,
	.run = run,
};
