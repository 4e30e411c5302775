// SPDX-License-Identifier: MIT
/* vramp report: an analysis as one web page, which holds its own style, data and script. */
#include <stdio.h>

#include "tools/output.h"
#include "tools/report/report.h"

static const char help[] =
	"Usage: vramp report FILE -o OUT.html [OPTION...]\n"
	"Draw memory over time, the map of addresses and the peak, in one offline page.\n" DUMP_HELP
	"  -o, --output FILE  the page; - is standard output\n";

/* Inside a script, "</script" or "<!--" in a name would end the data. JSON has '<' only in strings.
 */
static int write_json(const char *text, size_t bytes, void *stream)
{
	for (size_t i = 0; i < bytes; i++) {
		if (text[i] == '<')
			fputs_unlocked("\\u003c", stream);
		else
			putc_unlocked(text[i], stream);
	}
	return 0;
}

static int write_page(const struct analysis *analysis, const char *path)
{
	struct output output;
	json_t *data;

	if (output_open(&output, path))
		return EXIT_FAILURE;
	data = page_data(analysis);
	fprintf(output.file,
		"%s<style>\n%s</style>\n<script type=\"application/json\" id=\"data\">", page_html,
		page_css);
	json_dump_callback(data, write_json, output.file, JSON_COMPACT);
	fprintf(output.file, "</script>\n<script>\n%s%s</script>\n", plots_js, page_js);
	json_decref(data);
	return output_close(&output, 0);
}

static int run(int argc, char **argv)
{
	static const struct option known[] = {
		DUMP_OPTIONS,
		{ "output", required_argument, NULL, 'o' },
		{ 0 },
	};
	struct dump_options options = { .with_activity = true };
	struct analysis analysis;
	const char *output = NULL;
	int option, status = 0;

	while (!status && (option = getopt_long(argc, argv, ":o:", known, NULL)) != -1) {
		if (option == 'o')
			output = optarg;
		else
			status = dump_option(&options, option, argv);
	}
	status = status ?: one_operand(argc, argv, "FILE", &options.path);
	if (status)
		return status;
	if (!output)
		return usage_error("name the page to write: -o OUT.html");
	status = output_check_differs(output, options.path);
	if (status)
		return status;
	status = analyse(&analysis, &options, true) ?: write_page(&analysis, output);
	analysis_close(&analysis);
	return status;
}

const struct command report_command = {
	.name = "report",
	.summary = "draw what `peak` reads as one self-contained web page",
	.help = help,
	.run = run,
};
