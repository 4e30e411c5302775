// SPDX-License-Identifier: MIT
/* vramp top: who holds GPU memory now. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/live/caches.h"
#include "tools/table.h"
#include "tools/text.h"
#include "tools/units.h"

#define SHORTEST_INTERVAL (SECOND / 10)
#define HOME_AND_CLEAR "\033[H\033[J"

static const char help[] =
	"Usage: vramp top [OPTIONS]\n"
	"\n"
	"Shows each named cache on this machine that your user or group runs: its tiers, its\n"
	"traffic, and who holds its memory. On a terminal it goes on until Ctrl-C; otherwise it\n"
	"prints once. Hits, rates and stalls are those of the last two seconds; puts, gets and\n"
	"the store's counters are totals.\n"
	"\n"
	"Options:\n"
	"  --once           print once, on a terminal too\n"
	"  --interval TIME  between screens (default: 1s)\n"
	"  --dir DIR        of the status files (default: VRAMP_STATUS_DIR, or /dev/shm)\n"
	"  --clean          first remove the files of dead caches\n"
	"  --json           print one JSON object\n";

static const struct option options[] = {
	{ "clean", no_argument, NULL, 'c' },	      { "dir", required_argument, NULL, 'f' },
	{ "interval", required_argument, NULL, 'i' }, { "json", no_argument, NULL, 'J' },
	{ "once", no_argument, NULL, '1' },	      { 0 },
};

struct view {
	const char *folder;
	uint64_t interval_ns;
	bool clean, json, once;
};

static struct figure format_ns(uint64_t nanoseconds)
{
	return format_seconds((double)nanoseconds / SECOND);
}

static void add_identity(struct libscols_table *table, const struct live_cache *cache)
{
	bool foreign = !cache->about.pid && cache->about.state != VRAMP_STATUS_DEAD;

	table_cell(table, foreign ? "(%" PRIu32 ")" : "%" PRIu32, pid_of(cache));
	table_cell(table, "%s", cache->about.name);
}

static void add_use(struct libscols_table *table, uint64_t used, uint64_t budget)
{
	table_cell(table, "%s / %s", format_size(used).text,
		   budget == VRAMP_NO_LIMIT ? "no limit" : format_size(budget).text);
}

static void print_tiers(const struct live_caches *live)
{
	struct libscols_table *table = table_new(">PID", "CACHE", "PROGRAM", "STATE", "GPU",
						 ">DEVICE", ">HOST", ">STORE", NULL);

	for (const struct live_cache *cache = live->caches; cache < live->caches + live->count;
	     cache++) {
		add_identity(table, cache);
		table_cell(table, "%s", cache->about.program);
		table_cell(table, "%s", state_name(cache));
		table_cell(table, "%s", cache->about.device);
		for (uint32_t tier = 0; tier <= VRAMP_TIER_HOST; tier++)
			add_use(table, tier_use(cache, tier).used, tier_use(cache, tier).budget);
		if (cache->stats.store_budget_bytes)
			add_use(table, cache->stats.store_bytes, cache->stats.store_budget_bytes);
		else
			table_cell(table, "-");
	}
	table_print(table);
}

static void add_traffic(struct libscols_table *table, const struct live_cache *cache)
{
	const struct vramp_status_cache *about = &cache->about;
	const struct vramp_status_recent *recent = &about->recent;
	double seconds = (double)max_u64(recent->duration_ns, 1) / SECOND;
	double uses = (double)recent->hits + (double)recent->misses;

	add_identity(table, cache);
	if (uses > 0)
		table_cell(table, "%.1f%%", 100 * (double)recent->hits / uses);
	else
		table_cell(table, "-");
	table_cell(table, "%s", format_rate((double)recent->bytes_read / seconds).text);
	table_cell(table, "%s", format_rate((double)recent->bytes_uploaded / seconds).text);
	table_cell(table, "%s", format_rate((double)recent->bytes_downloaded / seconds).text);
	table_cell(table, "%.0f%%", 100 * (double)recent->stall_ns / SECOND / seconds);
	table_cell(table, "%s",
		   about->longest_wait_ns ? format_ns(about->longest_wait_ns).text : "-");
	if (about->oldest_lease_ns)
		table_cell(table, "%s %s", format_ns(about->oldest_lease_ns).text,
			   about->oldest_lease_owner);
	else
		table_cell(table, "-");
}

static void add_owner(struct libscols_table *table, const struct vramp_status_owner *owner)
{
	uint64_t figures[] = { owner->leased_bytes, owner->pinned_bytes[VRAMP_TIER_DEVICE],
			       owner->reserved_bytes, owner->pinned_bytes[VRAMP_TIER_HOST] };

	if (owner->owners > 1)
		table_cell(table, "(%" PRIu32 " others)", owner->owners);
	else
		table_cell(table, "%s", *owner->name ? owner->name : "(unnamed)");
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		table_cell(table, "%s", figures[i] ? format_size(figures[i]).text : "-");
}

static void print_traffic(const struct live_caches *live)
{
	struct libscols_table *table = NULL;

	for (size_t i = 0; i < live->count; i++) {
		if (live->caches[i].about.state != VRAMP_STATUS_RUNNING)
			continue;
		table = table
				?: table_new(">PID", "CACHE", ">HITS", ">READ", ">UPLOAD",
					     ">DOWNLOAD", ">STALLED", ">WAITING", "OLDEST LEASE",
					     NULL);
		add_traffic(table, &live->caches[i]);
	}
	if (table) {
		putchar('\n');
		table_print(table);
	}
}

static void print_transfers(const struct live_caches *live)
{
	struct libscols_table *table = NULL;

	for (const struct live_cache *cache = live->caches; cache < live->caches + live->count;
	     cache++) {
		const struct vramp_stats *stats = &cache->stats;
		uint64_t bytes[] = { stats->bytes_put, stats->bytes_got, stats->bytes_stored,
				     stats->bytes_fetched };
		uint64_t counts[] = { stats->store_hits, stats->store_misses, stats->store_errors,
				      stats->discards, stats->holds };

		if (!(bytes[0] | bytes[1] | bytes[2] | bytes[3] | stats->store_misses |
		      stats->store_errors | stats->holds))
			continue;
		table = table
				?: table_new(">PID", "CACHE", ">PUT", ">GOT", ">STORED", ">FETCHED",
					     ">STORE HITS", ">MISSES", ">ERRORS", ">DISCARDS",
					     ">HOLDS", NULL);
		add_identity(table, cache);
		for (size_t i = 0; i < ARRAY_SIZE(bytes); i++)
			table_cell(table, "%s", format_size(bytes[i]).text);
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
			table_cell(table, "%" PRIu64, counts[i]);
	}
	if (table) {
		putchar('\n');
		table_print(table);
	}
}

static void print_owners(const struct live_caches *live)
{
	struct libscols_table *table = NULL;

	for (const struct live_cache *cache = live->caches; cache < live->caches + live->count;
	     cache++) {
		for (size_t i = 0; i < cache->about.owners; i++) {
			table = table
					?: table_new(">PID", "CACHE", "OWNER", ">LEASED", ">PINNED",
						     ">RESERVED", ">PINNED ON HOST", NULL);
			add_identity(table, cache);
			add_owner(table, &cache->owners[i]);
		}
	}
	if (table) {
		putchar('\n');
		table_print(table);
	}
}

static void print_caches(const struct live_caches *live)
{
	if (live->count)
		print_tiers(live);
	else
		print_line("No named cache is open. A cache shows here once its options name it.");
	print_traffic(live);
	print_transfers(live);
	print_owners(live);
	if (live->unreadable)
		putchar('\n');
	for (size_t i = live->count; i < live->count + live->unreadable; i++)
		print_line("Cannot read %s: %s", live->caches[i].about.path,
			   live->caches[i].about.problem);
}

static int show(const struct view *view)
{
	struct live_caches live;
	int status = caches_read(&live, view->folder);

	if (status)
		return status;
	if (!view->once)
		fputs(HOME_AND_CLEAR, stdout);
	if (view->json)
		status = json_report(caches_json(&live));
	else
		print_caches(&live);
	caches_free(&live);
	return status ?: fflush(stdout) ? EXIT_FAILURE : 0;
}

static int remove_dead(const char *folder)
{
	struct live_caches live;
	int status = caches_read(&live, folder);

	if (status)
		return status;
	for (size_t i = 0; i < live.count; i++) {
		const struct vramp_status_cache *about = &live.caches[i].about;

		if (about->state == VRAMP_STATUS_DEAD && unlink(about->path) && errno != ENOENT)
			notice("cannot remove %s: %m", about->path);
	}
	caches_free(&live);
	return 0;
}

static int take_option(struct view *view, int option, char **argv)
{
	switch (option) {
	case 'c':
		view->clean = true;
		return 0;
	case 'f':
		view->folder = optarg;
		return 0;
	case 'i':
		return parse_duration("--interval", optarg, &view->interval_ns);
	case 'J':
		view->json = view->once = true;
		return 0;
	case '1':
		view->once = true;
		return 0;
	default:
		return bad_option(option, argv);
	}
}

static int run(int argc, char **argv)
{
	struct view view = { .interval_ns = SECOND, .once = !isatty(STDOUT_FILENO) };
	int option, status = 0;

	while (!status && (option = getopt_long(argc, argv, ":", options, NULL)) != -1)
		status = take_option(&view, option, argv);
	if (!status && optind < argc)
		status = usage_error("'%s' is not an option", argv[optind]);
	if (!status && view.interval_ns < SHORTEST_INTERVAL)
		status = usage_error("--interval: give 100ms or more");
	if (!status && view.clean)
		status = remove_dead(view.folder);
	while (!status && !(status = show(&view)) && !view.once)
		nanosleep(&(struct timespec){ (time_t)(view.interval_ns / SECOND),
					      (long)(view.interval_ns % SECOND) },
			  NULL);
	return status;
}

const struct command top_command = {
	.name = "top",
	.summary = "show who holds GPU memory now",
	.help = help,
	.run = run,
};
