// SPDX-License-Identifier: MIT
/* vramp metrics: what top shows, in Prometheus's text format. */
#include <getopt.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/fallbacks.h"
#include "tools/json.h"
#include "tools/live/caches.h"
#include "tools/output.h"
#include "tools/text.h"
#include "tools/units.h"

static const char help[] =
	"Usage: vramp metrics [OPTIONS]\n"
	"\n"
	"Prints the state of each named cache that your user or group runs, for Prometheus.\n"
	"\n"
	"Options:\n"
	"  -o, --output FILE  replace this file in one step, for node_exporter's text-file\n"
	"                     collector; its name must end in .prom\n"
	"  --dir DIR          of the status files (default: VRAMP_STATUS_DIR, or /dev/shm)\n"
	"  --json             print one JSON object, as 'vramp top --json' does\n";

static const struct option options[] = {
	{ "dir", required_argument, NULL, 'f' },
	{ "json", no_argument, NULL, 'J' },
	{ "output", required_argument, NULL, 'o' },
	{ 0 },
};

/* Its name gives its type and unit: _total is a counter, and _seconds is kept in nanoseconds. */
struct metric {
	const char *name;
	const char *help;
	/* Prints one cache's samples. `offset` is for it to use. */
	void (*print)(FILE *file, const struct metric *metric, const struct live_cache *cache);
	size_t offset;
};

/* Different names stay different, since a backslash of the name's own is doubled first. */
static void print_value(FILE *file, const char *value)
{
	char *doubled = must(calloc(strlen(value) + 1, 2)), *end = doubled, *escaped;

	for (; *value; value++) {
		if (*value == '\\')
			*end++ = '\\';
		*end++ = *value;
	}
	escaped = text_escape(doubled);
	fputc('"', file);
	for (const char *at = escaped; *at; at++)
		fprintf(file, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
	fputc('"', file);
	free(escaped);
	free(doubled);
}

static void print_label(FILE *file, const char *label, const char *value)
{
	fprintf(file, ",%s=", label);
	print_value(file, value);
}

/* Caches of one name on one device differ in their ids. */
static void begin_sample(FILE *file, const struct metric *metric, const struct live_cache *cache)
{
	fprintf(file, "vramp_%s{cache=", metric->name);
	print_value(file, cache->about.name);
	print_label(file, "device", cache->about.device);
	print_label(file, "id", cache->about.id);
}

static void end_sample(FILE *file, const struct metric *metric, uint64_t value)
{
	fputs("} ", file);
	if (strstr(metric->name, "_seconds"))
		fprintf(file, "%" PRIu64 ".%09" PRIu64 "\n", value / SECOND, value % SECOND);
	else
		fprintf(file, "%" PRIu64 "\n", value);
}

static uint64_t field_at(const void *from, size_t offset)
{
	uint64_t value;

	memcpy(&value, (const char *)from + offset, sizeof(value));
	return value;
}

static void print_up(FILE *file, const struct metric *metric, const struct live_cache *cache)
{
	begin_sample(file, metric, cache);
	end_sample(file, metric, cache->about.state == VRAMP_STATUS_RUNNING);
}

static void print_info(FILE *file, const struct metric *metric, const struct live_cache *cache)
{
	begin_sample(file, metric, cache);
	fprintf(file, ",pid=\"%" PRIu32 "\"", pid_of(cache));
	print_label(file, "program", cache->about.program);
	print_label(file, "gpu", cache->about.device_description);
	print_label(file, "uuid", cache->about.device_uuid);
	end_sample(file, metric, 1);
}

static void print_field(FILE *file, const struct metric *metric, const struct live_cache *cache)
{
	begin_sample(file, metric, cache);
	end_sample(file, metric, field_at(cache, metric->offset));
}

static void print_tier(FILE *file, const struct metric *metric, const struct live_cache *cache,
		       const char *tier, uint64_t value)
{
	if (value == VRAMP_NO_LIMIT)
		return;
	begin_sample(file, metric, cache);
	print_label(file, "tier", tier);
	end_sample(file, metric, value);
}

static void print_tiers(FILE *file, const struct metric *metric, const struct live_cache *cache)
{
	struct tier_use use;

	for (uint32_t tier = 0; tier <= VRAMP_TIER_HOST; tier++) {
		use = tier_use(cache, tier);
		print_tier(file, metric, cache, tier_name(tier), field_at(&use, metric->offset));
	}
	if (cache->stats.store_budget_bytes && metric->offset == offsetof(struct tier_use, budget))
		print_tier(file, metric, cache, "store", cache->stats.store_budget_bytes);
	if (cache->stats.store_budget_bytes && metric->offset == offsetof(struct tier_use, used))
		print_tier(file, metric, cache, "store", cache->stats.store_bytes);
}

static void print_owners(FILE *file, const struct metric *metric, const struct live_cache *cache)
{
	static const char *const holds[] = { "leased", "pinned", "pinned_on_host", "reserved" };

	for (size_t i = 0; i < cache->about.owners; i++) {
		const struct vramp_status_owner *owner = &cache->owners[i];
		uint64_t bytes[] = { owner->leased_bytes, owner->pinned_bytes[VRAMP_TIER_DEVICE],
				     owner->pinned_bytes[VRAMP_TIER_HOST], owner->reserved_bytes };

		for (size_t hold = 0; hold < ARRAY_SIZE(holds); hold++) {
			if (!bytes[hold])
				continue;
			begin_sample(file, metric, cache);
			print_label(file, owner->owners > 1 ? "others" : "owner",
				    owner->owners > 1 ? "true" : owner->name);
			print_label(file, "hold", holds[hold]);
			end_sample(file, metric, bytes[hold]);
		}
	}
}

static void print_fallbacks(FILE *file, const struct metric *metric, const struct live_cache *cache)
{
	for (uint32_t bits = cache->stats.fallbacks; bits; bits &= bits - 1) {
		if (!strcmp(fallback_name(bits & -bits), "unknown"))
			continue;
		begin_sample(file, metric, cache);
		print_label(file, "fallback", fallback_name(bits & -bits));
		end_sample(file, metric, 1);
	}
}

#define FIELD(field) print_field, offsetof(struct live_cache, field)
#define TIERS(field) print_tiers, offsetof(struct tier_use, field)

static const struct metric metrics[] = {
	{ "up", "1 if the cache is running, 0 if it is silent or its process died.", print_up, 0 },
	{ "cache_info", "The cache's process and GPU.", print_info, 0 },
	{ "budget_bytes", "A tier's budget, unless it has no limit.", TIERS(budget) },
	{ "arena_bytes", "Memory taken from the driver.", TIERS(arena) },
	{ "used_bytes", "Memory in pages, pools, arenas and staging.", TIERS(used) },
	{ "peak_bytes", "The most memory that was ever in use.", TIERS(peak) },
	{ "pinned_bytes", "Memory in pinned pages.", TIERS(pinned) },
	{ "dirty_bytes", "Memory in written pages with no copy further down.", TIERS(dirty) },
	{ "evictions_total", "Pages evicted.", TIERS(evictions) },
	{ "owner_bytes", "Memory that an owner holds.", print_owners, 0 },
	{ "pages", "Pages defined.", FIELD(stats.pages) },
	{ "hits_total", "Uses that found their page on the device.", FIELD(stats.hits) },
	{ "misses_total", "Uses that had their page loaded.", FIELD(stats.misses) },
	{ "host_hits_total", "Loads that the host tier served.", FIELD(stats.host_hits) },
	{ "failed_loads_total", "Loads that failed.", FIELD(stats.failed_loads) },
	{ "discards_total", "Written pages whose last copy was dropped.", FIELD(stats.discards) },
	{ "read_bytes_total", "Bytes read from files.", FIELD(stats.bytes_read) },
	{ "uploaded_bytes_total", "Bytes loaded to the device.", FIELD(stats.bytes_uploaded) },
	{ "downloaded_bytes_total", "Bytes written back.", FIELD(stats.bytes_downloaded) },
	{ "put_bytes_total", "Bytes copied in by puts.", FIELD(stats.bytes_put) },
	{ "got_bytes_total", "Bytes copied out by gets.", FIELD(stats.bytes_got) },
	{ "stored_bytes_total", "Bytes written to the store.", FIELD(stats.bytes_stored) },
	{ "fetched_bytes_total", "Bytes read from the store.", FIELD(stats.bytes_fetched) },
	{ "store_hits_total", "Pages that the store had.", FIELD(stats.store_hits) },
	{ "store_misses_total", "Pages that the store lacked.", FIELD(stats.store_misses) },
	{ "store_errors_total", "Operations that the store failed.", FIELD(stats.store_errors) },
	{ "stall_seconds_total", "Time that calls and streams spent waiting.",
	  FIELD(stats.stall_ns) },
	{ "stream_stall_seconds_total", "Of that, time that streams waited for uploads.",
	  FIELD(stats.stream_stall_ns) },
	{ "waiters", "Calls that wait for room.", FIELD(stats.waiters) },
	{ "longest_wait_seconds", "The age of the oldest wait.", FIELD(about.longest_wait_ns) },
	{ "holds", "Holds on pages that were found.", FIELD(stats.holds) },
	{ "leases", "Leases held.", FIELD(stats.leases) },
	{ "oldest_lease_seconds", "The age of the oldest lease.", FIELD(about.oldest_lease_ns) },
	{ "fallback", "A slower path that has run.", print_fallbacks, 0 },
};

static void print_metrics(FILE *file, const struct live_caches *live)
{
	for (const struct metric *metric = metrics; metric < metrics + ARRAY_SIZE(metrics);
	     metric++) {
		bool of_the_dead = metric->print == print_up || metric->print == print_info;

		fprintf(file, "# HELP vramp_%s %s\n# TYPE vramp_%s %s\n", metric->name,
			metric->help, metric->name,
			strstr(metric->name, "_total") ? "counter" : "gauge");
		for (size_t i = 0; i < live->count; i++) {
			if (of_the_dead || live->caches[i].about.state != VRAMP_STATUS_DEAD)
				metric->print(file, metric, &live->caches[i]);
		}
	}
	fprintf(file,
		"# HELP vramp_unreadable_caches Status files that could not be read.\n"
		"# TYPE vramp_unreadable_caches gauge\n"
		"vramp_unreadable_caches %zu\n",
		live->unreadable);
}

static int write_metrics(const struct live_caches *live, const char *path)
{
	struct output output;
	int status = output_open(&output, path);

	if (status)
		return status;
	print_metrics(output.file, live);
	return output_close(&output, 0);
}

static int run(int argc, char **argv)
{
	const char *folder = NULL, *path = NULL;
	struct live_caches live;
	bool json = false;
	int option, status;

	while ((option = getopt_long(argc, argv, ":o:", options, NULL)) != -1) {
		if (option == 'f')
			folder = optarg;
		else if (option == 'o')
			path = optarg;
		else if (option == 'J')
			json = true;
		else
			return bad_option(option, argv);
	}
	if (optind < argc)
		return usage_error("'%s' is not an option", argv[optind]);
	if (json && path)
		return usage_error("--json prints on standard output, so it takes no -o");
	status = caches_read(&live, folder);
	if (status)
		return status;
	status = json ? json_report(caches_json(&live)) : write_metrics(&live, path ?: "-");
	caches_free(&live);
	return status;
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "print the same for Prometheus",
	.help = help,
	.run = run,
};
