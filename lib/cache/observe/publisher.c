// SPDX-License-Identifier: MIT
/* Keeps the status file of a named cache up to date. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/status_file.h"
#include "base/thread.h"
#include "cache/observe/observe.h"
#include "cache/state/workspace.h"

#define RECENT_SAMPLES 8
#define set_text(field, text) snprintf(field, sizeof(field), "%s", text)

/* One lease, owner of pins, arena or pool, copied under the lock to be summed without it. */
struct holding {
	struct vramp_status_owner owner;
	size_t first_page, page_count; /* of a lease, in `leased` */
};

struct leased_page {
	uint32_t page;
	uint32_t size;
};

struct publisher {
	struct status_file file;
	struct status_record record;
	struct sample {
		uint64_t time;
		struct vramp_stats stats;
	} recent[RECENT_SAMPLES];
	uint64_t samples;

	struct holding *holdings;
	size_t holding_count, holding_capacity;
	struct leased_page *leased;
	size_t leased_count, leased_capacity;
	uint32_t page_ids;

	pthread_t thread;
	pthread_cond_t stopped;
	bool stopping; /* under the cache's lock */
};

/* Memory that runs out costs one sample some owners. */
static void add_holding(struct publisher *publisher, const char *name, struct holding holding)
{
	holding.owner.owners = 1;
	memcpy(holding.owner.name, name, strnlen(name, VRAMP_OWNER_MAX));
	(void)array_append(publisher->holdings, publisher->holding_count,
			   publisher->holding_capacity, holding);
}

static void add_lease(struct vramp_cache *cache, const struct lease *lease)
{
	struct publisher *publisher = cache->publisher;
	size_t first = publisher->leased_count;

	if (lease->tier != VRAMP_TIER_DEVICE ||
	    array_reserve(publisher->leased, publisher->leased_capacity, first + lease->count))
		return;
	for (size_t i = 0; i < lease->count; i++)
		publisher->leased[publisher->leased_count++] =
			(struct leased_page){ lease->pages[i],
					      device_tier(cache)->slots[lease->pages[i]].size };
	add_holding(publisher, lease->owner,
		    (struct holding){ .first_page = first, .page_count = lease->count });
}

static void add_reservation(struct vramp_cache *cache, const char *name, uint32_t page)
{
	struct holding holding = { 0 };

	if (page == NO_PAGE)
		return;
	holding.owner.reserved_bytes = device_tier(cache)->slots[page].size * UNIT;
	add_holding(cache->publisher, name, holding);
}

static void copy_holdings(struct vramp_cache *cache)
{
	struct publisher *publisher = cache->publisher;
	const struct workspace *workspace;
	const struct pin_owner *pins;
	const struct lease *lease;

	publisher->holding_count = publisher->leased_count = 0;
	publisher->page_ids = cache->keys.id_count;
	TAILQ_FOREACH(lease, &cache->leases.live, link)
		add_lease(cache, lease);
	LIST_FOREACH(pins, &cache->pins.owners, link) {
		struct holding holding = { 0 };

		holding.owner.pinned_bytes[pins->tier] = pins->size * UNIT;
		add_holding(publisher, pins->name, holding);
	}
	LIST_FOREACH(workspace, &cache->workspaces, link)
		add_reservation(cache, workspace->owner, workspace->reservation);
	for (size_t zone = 1; zone < device_tier(cache)->zone_count; zone++) {
		if (device_tier(cache)->zones[zone])
			add_reservation(cache, cache->pools.by_zone[zone]->label,
					cache->pools.by_zone[zone]->reservation);
	}
}

static uint64_t total_of(const struct vramp_status_owner *owner)
{
	return owner->leased_bytes + owner->pinned_bytes[0] + owner->pinned_bytes[1] +
	       owner->reserved_bytes;
}

static int compare_names(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	return strcmp(a->owner.name, b->owner.name);
}

static int compare_totals(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	return compare_u64(total_of(&b->owner), total_of(&a->owner)) ?: compare_names(a, b);
}

static void add_bytes(struct vramp_status_owner *sum, const struct vramp_status_owner *owner)
{
	sum->leased_bytes += owner->leased_bytes;
	sum->reserved_bytes += owner->reserved_bytes;
	for (int tier = 0; tier < TIER_COUNT; tier++)
		sum->pinned_bytes[tier] += owner->pinned_bytes[tier];
}

/* Leaves one holding for each name, and returns how many. `counted` is by page, and zero. */
static uint32_t merge_holdings(struct publisher *publisher, uint32_t *counted)
{
	struct holding *holdings = publisher->holdings;
	uint32_t count = 0;

	qsort(holdings, publisher->holding_count, sizeof(*holdings), compare_names);
	for (size_t i = 0; i < publisher->holding_count; i++) {
		if (count && !compare_names(&holdings[count - 1], &holdings[i]))
			add_bytes(&holdings[count - 1].owner, &holdings[i].owner);
		else
			holdings[count++] = holdings[i];
		for (size_t j = 0; j < holdings[i].page_count; j++) {
			const struct leased_page *leased =
				&publisher->leased[holdings[i].first_page + j];

			if (counted[leased->page] != count)
				holdings[count - 1].owner.leased_bytes += leased->size * UNIT;
			counted[leased->page] = count;
		}
	}
	qsort(holdings, count, sizeof(*holdings), compare_totals);
	return count;
}

static void sum_owners(struct publisher *publisher)
{
	struct status_record *record = &publisher->record;
	struct vramp_status_owner *rest = &record->owners[VRAMP_STATUS_MAX_OWNERS - 1];
	uint32_t *counted =
		calloc(publisher->leased_count ? publisher->page_ids : 1, sizeof(*counted));
	uint32_t count =
		counted && publisher->holding_count ? merge_holdings(publisher, counted) : 0;

	free(counted);
	record->owner_count = min_u64(count, VRAMP_STATUS_MAX_OWNERS);
	for (uint32_t i = 0; i < record->owner_count; i++)
		record->owners[i] = publisher->holdings[i].owner;
	for (uint32_t i = record->owner_count; i < count; i++) {
		add_bytes(rest, &publisher->holdings[i].owner);
		rest->name[0] = '\0';
		rest->owners++;
	}
}

static void note_recent(struct publisher *publisher)
{
	struct sample now = { clock_now(), publisher->record.stats };
	struct sample *oldest = &publisher->recent[publisher->samples % RECENT_SAMPLES];

	for (size_t i = 0; !publisher->samples && i < RECENT_SAMPLES; i++)
		publisher->recent[i] = now;
#define growth(field) (now.stats.field - oldest->stats.field)
	publisher->record.recent = (struct vramp_status_recent){
		.duration_ns = now.time - oldest->time,
		.hits = growth(hits),
		.misses = growth(misses),
		.bytes_read = growth(bytes_read) + growth(bytes_fetched),
		.bytes_uploaded = growth(bytes_uploaded),
		.bytes_downloaded = growth(bytes_downloaded),
		.stall_ns = growth(stall_ns),
	};
	*oldest = now;
	publisher->samples++;
}

static int publish(struct vramp_cache *cache)
{
	struct publisher *publisher = cache->publisher;
	struct status_record *record = &publisher->record;
	const struct lease *oldest;
	const struct wait *longest;

	cache_lock(cache);
	cache_read_stats(cache, &record->stats);
	copy_holdings(cache);
	oldest = TAILQ_FIRST(&cache->leases.live);
	longest = TAILQ_FIRST(&cache->stalls);
	record->longest_wait_ns = longest ? clock_now() - longest->stalled_since : 0;
	record->oldest_lease_ns = oldest ? max_u64(clock_now() - oldest->since, 1) : 0;
	set_text(record->oldest_lease_owner, oldest ? oldest->owner : "");
	cache_unlock(cache);
	sum_owners(publisher);
	note_recent(publisher);
	return status_file_write(&publisher->file, record);
}

/* A write that fails shows as silence. */
static void *run(void *context)
{
	struct vramp_cache *cache = context;

	for (;;) {
		uint64_t deadline = clock_now() + STATUS_INTERVAL;

		cache_lock(cache);
		while (!cache->publisher->stopping && clock_now() < deadline)
			cache_sleep(cache, &cache->publisher->stopped, deadline);
		if (cache_leave(cache, cache->publisher->stopping))
			return NULL;
		publish(cache);
	}
}

static int start(struct vramp_cache *cache)
{
	struct vramp_device_info device = { .size = sizeof(device) };
	struct publisher *publisher = cache->publisher;
	struct status_record *record = &publisher->record;
	int ret = vramp_device_info(cache->device, &device) ?: status_file_create(&publisher->file);

	if (ret)
		return ret;
	set_text(record->name, cache->name);
	set_text(record->program, program_invocation_short_name);
	set_text(record->device, device.name);
	set_text(record->device_description, device.description);
	set_text(record->device_uuid, device.uuid);
	record->pid = getpid();
	record->opened_unix_ns = clock_unix();
	ret = publish(cache) ?: thread_start(&publisher->thread, "vramp-status", run, cache);
	if (ret)
		status_file_remove(&publisher->file);
	return ret;
}

static void destroy(struct vramp_cache *cache)
{
	struct publisher *publisher = cache->publisher;

	pthread_cond_destroy(&publisher->stopped);
	free(publisher->holdings);
	free(publisher->leased);
	free(publisher);
	cache->publisher = NULL;
}

void publisher_start(struct vramp_cache *cache)
{
	if (!*cache->name || !*status_folder())
		return;
	cache->publisher = calloc(1, sizeof(*cache->publisher));
	if (!cache->publisher)
		return;
	pthread_cond_init(&cache->publisher->stopped, NULL);
	if (!start(cache))
		return;
	log_message(&cache->logger, VRAMP_LOG_INFO,
		    "vramp top will not see this cache: %s; set VRAMP_STATUS_DIR to another folder",
		    vramp_error_message());
	destroy(cache);
}

void publisher_stop(struct vramp_cache *cache)
{
	struct publisher *publisher = cache->publisher;

	if (!publisher)
		return;
	cache_lock(cache);
	publisher->stopping = true;
	pthread_cond_signal(&publisher->stopped);
	cache_unlock(cache);
	pthread_join(publisher->thread, NULL);
	status_file_remove(&publisher->file);
	destroy(cache);
}
