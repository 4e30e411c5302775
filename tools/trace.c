// SPDX-License-Identifier: MIT
/* vramp trace: the options. The work is in trace/. */
#include "tools/trace/trace.h"

#include <getopt.h>
#include <string.h>
#include <strings.h>

#include "tools/command.h"
#include "tools/units.h"

static const char help[] =
	"Usage: vramp trace info FILE [--json]\n"
	"       vramp trace dump FILE [FILTERS] [--json]\n"
	"       vramp trace export FILE -o OUT [FILTERS]\n"
	"\n"
	"Reads what a cache recorded, while it runs, after it closed or after it was killed.\n"
	"VRAMP_TRACE=FILE in a program's environment makes its caches record.\n"
	"\n"
	"  info    says whose trace it is, counts its events and says what is missing\n"
	"  dump    prints an event a line; with --json, as JSON Lines\n"
	"  export  writes a timeline for Perfetto: reads, uploads, stalls and resident bytes\n"
	"\n"
	"Filters:\n"
	"  --since TIME     after the cache opened: 2.5, 2.5s, 300ms, 40us\n"
	"  --until TIME\n"
	"  --kind KIND,...  hit, miss, place, evict, move, read, upload, write-back, fetch, "
	"store,\n"
	"                   put, get, lease, release, pin, unpin, wait, stall, failure, budget,\n"
	"                   fallback, forget\n"
	"  --page PATTERN   a label, in which * and ? are wildcards, or a key's 32 hex digits\n"
	"  --owner PATTERN\n";

static const struct option options[] = {
	{ "json", no_argument, NULL, 'J' },	    { "kind", required_argument, NULL, 'k' },
	{ "output", required_argument, NULL, 'o' }, { "owner", required_argument, NULL, 'w' },
	{ "page", required_argument, NULL, 'p' },   { "since", required_argument, NULL, 's' },
	{ "until", required_argument, NULL, 'u' },  { 0 },
};

struct order {
	const char *action, *path, *output;
	struct filter filter;
	bool filtered, json;
};

static int parse_kinds(char *list, uint64_t *kinds)
{
	for (const char *name; (name = strsep(&list, ","));) {
		uint32_t kind = 1;

		while (vramp_trace_kind_name(kind) &&
		       strcasecmp(vramp_trace_kind_name(kind), name) != 0)
			kind++;
		if (!vramp_trace_kind_name(kind))
			return usage_error("--kind: no event is named '%s'", name);
		*kinds |= UINT64_C(1) << kind;
	}
	return 0;
}

static int take_option(struct order *order, int option, char **argv)
{
	order->filtered |= option != 'J' && option != 'o';
	switch (option) {
	case 'J':
		order->json = true;
		return 0;
	case 'k':
		return parse_kinds(optarg, &order->filter.kinds);
	case 'o':
		order->output = optarg;
		return 0;
	case 'p':
		order->filter.page = optarg;
		return 0;
	case 's':
		return parse_duration("--since", optarg, &order->filter.since_ns);
	case 'u':
		return parse_duration("--until", optarg, &order->filter.until_ns);
	case 'w':
		order->filter.owner = optarg;
		return 0;
	default:
		return bad_option(option, argv);
	}
}

static bool is(const struct order *order, const char *action)
{
	return !strcmp(order->action, action);
}

static int parse_order(struct order *order, int argc, char **argv)
{
	int option, status = 0;

	while (!status && (option = getopt_long(argc, argv, ":o:", options, NULL)) != -1)
		status = take_option(order, option, argv);
	if (status)
		return status;
	order->action = optind < argc ? argv[optind++] : "";
	if (!is(order, "info") && !is(order, "dump") && !is(order, "export"))
		return usage_error("say info, dump or export, and then the trace's file");
	if (is(order, "export") != !!order->output)
		return usage_error(order->output ? "only export takes -o" : "-o OUT is missing");
	if (is(order, "info") && order->filtered)
		return usage_error("info takes no filters");
	if (order->filter.since_ns > order->filter.until_ns)
		return usage_error("--since is later than --until");
	return one_operand(argc, argv, "FILE", &order->path);
}

static int act(const struct order *order, const struct trace_source *source)
{
	if (order->output)
		return trace_export(source, &order->filter, order->output);
	if (is(order, "dump"))
		return trace_dump(source, &order->filter, order->json);
	return trace_describe(source, order->json);
}

static int run(int argc, char **argv)
{
	struct order order = { .filter.until_ns = UINT64_MAX };
	struct trace_source source;
	int status = parse_order(&order, argc, argv);

	if (status)
		return status;
	status = source_open(&source, order.path) ?: act(&order, &source);
	vramp_trace_close(source.trace);
	return status;
}

const struct command trace_command = {
	.name = "trace",
	.summary = "print a cache's recorded events, or export them for Perfetto",
	.help = help,
	.run = run,
};
