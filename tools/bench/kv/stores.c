// SPDX-License-Identifier: MIT
/* The stores beside fio and redis-benchmark, and how soon a large folder is open again. */
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/bench/disk.h"
#include "tools/bench/kv/blocks.h"
#include "tools/bench/kv/kv.h"
#include "tools/bench/kv/places.h"
#include "tools/bench/workload.h"
#include "tools/command.h"
#include "tools/units.h"

#define STORE_ROUNDS 3
#define FOLDER_PAGE (2 * MIB)
#define SERVER_PAGE MIB
#define SERVER_KEYS 64
/* So many sets of random keys leave none of them out, and a get of a missing key would be fast. */
#define SETS_PER_KEY 16
/* A page takes a block of 4 KiB and a record, whatever its size. */
#define SMALL_PAGE_COST 4200
#define FILL_BATCH 4000

static int open_store(const struct bench *bench, struct vramp_cache_options options,
		      struct vramp_cache **cache)
{
	options.size = sizeof(options);
	options.device_budget = VRAMP_NO_BUDGET;
	options.store_namespace = KV_NAMESPACE;
	return vramp_cache_open(bench->device, &options, cache);
}

static struct vramp_stats stats_of(struct vramp_cache *cache)
{
	struct vramp_stats stats = { .size = sizeof(stats) };

	check(vramp_stats(cache, &stats));
	return stats;
}

/* Puts new blocks and gets them back from the store: the rates, in that order. */
static void there_and_back(struct blocks *blocks, double rates[2])
{
	uint64_t before = stats_of(blocks->cache).bytes_fetched;

	blocks_fill(blocks);
	check(vramp_flush(blocks->cache, 0)); /* so that the last round's removals are over */
	rates[0] = blocks_put(blocks);
	check(vramp_clear(blocks->cache));
	rates[1] = blocks_get(blocks);
	if (stats_of(blocks->cache).bytes_fetched - before != blocks->bytes)
		exit(failure("blocks that should have come from the store did not"));
	blocks_verify(blocks);
	blocks_forget(blocks);
}

void kv_folder(struct bench *bench, struct link *link, const char *folder)
{
	struct result *writes = kv_rate(bench, "folder store, writes", "fio", 0.85);
	struct result *reads = kv_rate(bench, "folder store, reads", "fio", 0.85);
	struct temporary_folder store;
	struct vramp_cache *cache;
	struct scratch scratch;
	struct blocks blocks;

	temporary_folder_make(&store, folder);
	scratch_create(&scratch, folder, link->bytes);
	check(open_store(bench,
			 (struct vramp_cache_options){ .store = store.path,
						       .store_budget = 2 * link->bytes },
			 &cache));
	blocks_init(&blocks, bench, cache, link->destination, link->bytes, FOLDER_PAGE,
		    FOLDER_PAGE);
	for (int round = bench->quick ? 1 : STORE_ROUNDS; round; round--) {
		double rates[2];

		there_and_back(&blocks, rates);
		kv_note_round(writes, rates[0], fio_write_rate(&scratch, writes));
		kv_note_round(reads, rates[1], fio_rate(&scratch, reads));
	}
	if (!scratch_chill(&scratch) || stats_of(cache).fallbacks & VRAMP_FALLBACK_NO_DIRECT) {
		writes->reference = reads->reference = NAN;
		result_note(writes, "files pass through memory in %s, so this is no disk's",
			    folder);
		result_note(reads, "%s", writes->note);
	}
	blocks_destroy(&blocks);
	check(vramp_cache_close(cache));
	scratch_close(&scratch);
	temporary_folder_remove(&store);
}

/*
 * redis-benchmark knows one scheme, and takes an empty user for a name. It is given no URL with
 * TLS, whose password it would send in the clear.
 */
static void export_url(const char *url)
{
	const char *rest = strstr(url, "://") + strlen("://");
	char *theirs;

	unsetenv("VRAMP_BENCH_URL");
	if (!strncasecmp(url, "rediss:", strlen("rediss:")) ||
	    !strncasecmp(url, "valkeys:", strlen("valkeys:")))
		return;
	theirs = must_format("redis://%s%s", *rest == ':' ? "default" : "", rest);
	setenv("VRAMP_BENCH_URL", theirs, 1);
	free(theirs);
}

/* What redis-benchmark is to do, and to how many keys. */
struct load {
	const char *command;
	int keys, requests;
};

/* Bytes a second, or NAN. Its messages might quote the URL, so they are dropped. */
static double redis_benchmark(struct load load, int clients, int depth)
{
	char command[400], *line = NULL;
	size_t capacity = 0;
	double rate = NAN;
	FILE *output;

	if (!getenv("VRAMP_BENCH_URL"))
		return NAN;
	snprintf(command, sizeof(command),
		 "exec 2>/dev/null; head -c %" PRIu64 " /dev/zero | tr '\\0' x | timeout 120 "
		 "redis-benchmark -u \"$VRAMP_BENCH_URL\" --csv -r %d -n %d -c %d -P %d %s",
		 SERVER_PAGE, load.keys, load.requests, clients, depth, load.command);
	output = popen(command, "re"); /* NOLINT(cert-env33-c): the URL is a variable, never code */
	if (!output)
		exit(failure("cannot start a shell: %m"));
	/* A heading, and then "COMMAND","REQUESTS A SECOND",... */
	while (getline(&line, &capacity, output) > 0) {
		const char *field = strstr(line, "\",\"");

		rate = field ? strtod(field + strlen("\",\""), NULL) * SERVER_PAGE : NAN;
	}
	free(line);
	return pclose(output) || !isnormal(rate) ? NAN : rate;
}

/* Servers differ in the shape of load that they like. */
static double server_ceiling(struct load load, struct result *result)
{
	double rate = fmax(redis_benchmark(load, 4, 1), redis_benchmark(load, 1, 4));

	if (isnan(rate))
		result_note(result, "redis-benchmark gave no figure: it must be installed (apt-get "
				    "install redis-tools), and the server no cluster, with no TLS");
	return rate;
}

static void race_server(struct bench *bench, struct link *link, struct vramp_cache *cache,
			struct result *writes, struct result *reads)
{
	int pages = (int)(link->bytes / 2 / SERVER_PAGE), keys = bench->quick ? 1 : SERVER_KEYS;
	/* New keys, as a put's are: the server spends much of its time on getting memory. */
	struct load sets = { "-x SETEX vramp-bench:new:__rand_int__ 2", INT_MAX, pages };
	struct load fill = { "-x SETEX vramp-bench:__rand_int__ 300", keys, keys * SETS_PER_KEY };
	struct load gets = { "GET vramp-bench:__rand_int__", keys, pages };
	bool filled = !isnan(redis_benchmark(fill, 4, 1));
	struct blocks blocks;

	blocks_init(&blocks, bench, cache, link->destination, pages * SERVER_PAGE, SERVER_PAGE,
		    SERVER_PAGE);
	for (int round = bench->quick ? 1 : STORE_ROUNDS; round; round--) {
		double rates[2], ceiling;

		there_and_back(&blocks, rates);
		ceiling = server_ceiling(gets, reads);
		kv_note_round(reads, rates[1], filled ? ceiling : NAN);
		kv_note_round(writes, rates[0], server_ceiling(sets, writes));
	}
	blocks_destroy(&blocks);
	check(vramp_cache_close(cache));
}

void kv_server(struct bench *bench, struct link *link, const char *url)
{
	struct result *writes = kv_rate(bench, "shared store, writes", "redis-benchmark", 0.80);
	struct result *reads = kv_rate(bench, "shared store, reads", "redis-benchmark", 0.80);
	/* Puts do not wait for a server, so the host tier must hold them all. */
	struct vramp_cache_options options = { .host_budget = host_budget_for(link->bytes / 2),
					       .store_timeout_ms = 60000 };
	struct temporary_server server = { 0 };
	struct vramp_cache *cache;

	options.store = url ?: temporary_server_start(&server) ? server.url : NULL;
	if (!options.store) {
		result_note(writes,
			    "redis-server did not start; install it, or name a URL with --store");
		result_note(reads, "%s", writes->note);
	} else if (open_store(bench, options, &cache)) {
		result_note(writes, "%s", vramp_error_message());
		result_note(reads, "%s", writes->note);
	} else {
		export_url(options.store);
		race_server(bench, link, cache, writes, reads);
	}
	temporary_server_stop(&server);
}

/* Each holds its own number. */
static uint64_t submit_small(struct vramp_cache *cache, __typeof__(vramp_put) *submit,
			     uint64_t first, uint64_t step, uint64_t numbers[FILL_BATCH])
{
	struct vramp_transfer_options options = {
		.size = sizeof(options),
		.flags = submit == vramp_put ? VRAMP_PAGE_DISCARDABLE : 0,
		.stream = VRAMP_NO_STREAM,
	};
	struct vramp_span *spans = must(calloc(FILL_BATCH, sizeof(*spans)));
	struct vramp_item *items = must(calloc(FILL_BATCH, sizeof(*items)));
	uint64_t ticket;

	for (uint64_t i = 0, number = first; i < FILL_BATCH; i++, number += step) {
		numbers[i] = submit == vramp_put ? number : UINT64_MAX;
		spans[i] = (struct vramp_span){ (uintptr_t)&numbers[i], 0, sizeof(*numbers),
						VRAMP_TIER_HOST, 0 };
		items[i] = (struct vramp_item){ vramp_key_from(&number, sizeof(number)),
						&spans[i],
						1,
						sizeof(*spans),
						0,
						NULL };
	}
	check(submit(cache, items, FILL_BATCH, sizeof(*items), &options, &ticket));
	free(spans);
	free(items);
	return ticket;
}

static int chill(const char *path, const struct stat *status, int type, struct FTW *place)
{
	int fd = type == FTW_F ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	(void)status;
	(void)place;
	if (fd >= 0) {
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
		close(fd);
	}
	return 0;
}

static double time_reopening(const struct bench *bench, const char *path, uint64_t pages)
{
	struct vramp_cache_options options = { .host_budget = 64 * MIB,
					       .store = path,
					       .store_budget = pages * SMALL_PAGE_COST + MIB };
	uint64_t numbers[FILL_BATCH], step = pages / FILL_BATCH;
	struct vramp_cache *cache;
	double seconds;

	check(open_store(bench, options, &cache));
	for (uint64_t first = 0; first < pages; first += FILL_BATCH)
		finish_ticket(cache, submit_small(cache, vramp_put, first, 1, numbers), NULL);
	check(vramp_cache_close(cache));

	nftw(path, chill, 4, FTW_PHYS);
	seconds = seconds_now();
	check(open_store(bench, options, &cache));
	seconds = seconds_now() - seconds;

	if (stats_of(cache).store_pages != pages)
		exit(failure("the store has %" PRIu64 " of its %" PRIu64 " pages after reopening",
			     stats_of(cache).store_pages, pages));
	finish_ticket(cache, submit_small(cache, vramp_get, 0, step, numbers), NULL);
	for (uint64_t i = 0; i < FILL_BATCH; i++) {
		if (numbers[i] != i * step)
			exit(failure("a page came back with wrong bytes after reopening"));
	}
	check(vramp_cache_close(cache));
	return seconds;
}

void kv_reopen(struct bench *bench, const char *folder)
{
	uint64_t pages = bench->quick ? FILL_BATCH : 1000000;
	struct result *result = bench_result(bench, "reopening %" PRIu64 " pages", pages);
	struct temporary_folder store;
	struct statvfs disk;

	result->unit = UNIT_SECONDS;
	result->value = NAN;
	result_goal(result, AT_MOST, 2);
	if (!statvfs(folder, &disk) && disk.f_bavail * disk.f_frsize < pages * SMALL_PAGE_COST) {
		result_note(result, "it needs %s free in %s",
			    format_size(pages * SMALL_PAGE_COST).text, folder);
		return;
	}
	if (!bench->quick && isatty(STDERR_FILENO))
		notice("writing %" PRIu64 " pages to reopen, which can take minutes", pages);
	temporary_folder_make(&store, folder);
	result->value = time_reopening(bench, store.path, pages);
	temporary_folder_remove(&store);
}
