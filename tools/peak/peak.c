// SPDX-License-Identifier: MIT
/* vramp peak: what made the peak of a trace, a plan or another program's dump. */
#include "tools/json.h"
#include "tools/peak/analysis.h"

#define DEFAULT_ROWS 10

static const char help[] =
	"Usage: vramp peak FILE [OPTION...]\n"
	"Find the peak in exact bytes, what is live at it, and what packing would win "
	"back.\n" DUMP_HELP "  --top N            rows in each table; the default is 10\n"
	"  --json             print the report as JSON, with every buffer at the peak\n";

static int run(int argc, char **argv)
{
	static const struct option known[] = {
		DUMP_OPTIONS,
		{ "top", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct dump_options options = { 0 };
	struct analysis analysis;
	uint64_t rows = DEFAULT_ROWS;
	int option, status = 0;
	bool json = false;

	while (!status && (option = getopt_long(argc, argv, ":", known, NULL)) != -1) {
		if (option == 'j')
			json = true;
		else if (option == 't')
			status = parse_count("--top", optarg, 1, UINT32_MAX, &rows);
		else
			status = dump_option(&options, option, argv);
	}
	status = status ?: one_operand(argc, argv, "FILE", &options.path);
	if (status)
		return status;
	status = analyse(&analysis, &options, false);
	if (!status && json)
		status = json_report(summary_json(&analysis, SIZE_MAX));
	else if (!status)
		print_summary(&analysis, rows);
	analysis_close(&analysis);
	return status;
}

const struct command peak_command = {
	.name = "peak",
	.summary = "explain the peak of a trace, a plan, a PyTorch snapshot or an XLA dump",
	.help = help,
	.run = run,
};
