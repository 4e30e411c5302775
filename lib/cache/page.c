// SPDX-License-Identifier: MIT
/* Defining and forgetting pages. */
#include "cache/page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/clock.h"
#include "base/column.h"
#include "base/numbers.h"
#include "cache/group.h"
#include "cache/lease.h"
#include "cache/order.h"
#include "cache/pool.h"
#include "cache/recorder.h"
#include "cache/written/courier.h"

#define MAX_ALIGNMENT (2 * MIB)
#define MAX_KEYS_PER_CALL (1 << 26)

int check_alignment(uint64_t *alignment)
{
	if (*alignment && (!is_power_of_two(*alignment) || *alignment > MAX_ALIGNMENT))
		return fail(EINVAL, "an alignment of %" PRIu64 " is not a power of two up to 2 MiB",
			    *alignment);
	*alignment = max_u64(*alignment, UNIT);
	return 0;
}

int check_keys(const struct vramp_key *keys, size_t count)
{
	if (count && !keys)
		return fail(EINVAL, "the keys are NULL");
	if (count > MAX_KEYS_PER_CALL)
		return fail(E2BIG, "a call takes at most %d keys, not %zu", MAX_KEYS_PER_CALL,
			    count);
	return 0;
}

int pages_find(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t *pages)
{
	if (keys_find_all(&cache->keys, keys, count, pages) == count)
		return 0;
	for (size_t i = 0; i < count; i++) {
		int ret = written_find(cache, keys[i], &pages[i]);

		if (ret)
			return ret == -ENOENT || ret == -EAGAIN ? explain_unknown(keys[i]) : ret;
	}
	return 0;
}

static int new_list(const struct vramp_key *keys, size_t count, uint32_t **pages)
{
	int ret = check_keys(keys, count);

	*pages = ret ? NULL : malloc((count + 1) * sizeof(**pages));
	return ret || *pages ? ret : fail_no_memory();
}

int pages_list(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t **pages)
{
	int ret = new_list(keys, count, pages);

	return ret ? ret : pages_find(cache, keys, count, *pages);
}

struct page_extra *page_extra(struct vramp_cache *cache, uint32_t page)
{
	if (!cache->pages[page].extra)
		cache->pages[page].extra = calloc(1, sizeof(struct page_extra));
	return cache->pages[page].extra;
}

void page_trim_extra(struct vramp_cache *cache, uint32_t page)
{
	struct page_extra *extra = cache->pages[page].extra;

	if (!extra || extra->label || extra->pin_owners[VRAMP_TIER_DEVICE] ||
	    extra->pin_owners[VRAMP_TIER_HOST] || !LIST_EMPTY(&extra->memberships) ||
	    extra->written || extra->transfers)
		return;
	free(extra);
	cache->pages[page].extra = NULL;
}

static void empty_record(struct page *record)
{
	source_destroy(&record->source);
	if (record->extra) {
		free(record->extra->label);
		written_free(record->extra->written);
	}
	free(record->extra);
	record->extra = NULL;
}

/* A page's size and alignment in one tier, in units. */
struct footprint {
	uint32_t size;
	uint32_t alignment;
};

static void measure(struct vramp_cache *cache, const struct page_shape *shape,
		    const struct source *source, struct footprint footprints[TIER_COUNT])
{
	uint64_t host_unit = shape->whole_blocks || source_reads_in_place(source, shape->bytes)
				     ? PIPELINE_BLOCK
				     : UNIT;
	uint64_t host_bytes = source_skew(source, shape->bytes) + max_u64(shape->bytes, 1);
	uint64_t device_bytes = align_up(max_u64(shape->bytes, 1), UNIT);

	footprints[VRAMP_TIER_HOST] =
		(struct footprint){ align_up(host_bytes, host_unit) / UNIT, host_unit / UNIT };
	footprints[VRAMP_TIER_DEVICE] =
		shape->zone ? (struct footprint){ cache->pools[shape->zone]->stride / UNIT, 1 }
			    : (struct footprint){ device_bytes / UNIT, shape->alignment / UNIT };
}

/* What a page adds to a tier that has to hold all of them. Its pool has counted for a pool's. */
static uint64_t share_of_tier(uint64_t size, uint64_t alignment, uint16_t zone)
{
	return zone ? 0 : size + alignment - 1;
}

static int define_slots(struct vramp_cache *cache, uint32_t page, uint16_t zone,
			const struct footprint footprints[TIER_COUNT])
{
	const struct footprint *device = &footprints[VRAMP_TIER_DEVICE];
	const struct footprint *host = &footprints[VRAMP_TIER_HOST];
	int ret = tier_define(device_tier(cache), page, device->size, device->alignment, zone);

	if (ret)
		return ret;
	ret = tier_define(host_tier(cache), page, host->size, host->alignment, 0);
	if (ret)
		tier_undefine(device_tier(cache), page);
	return ret;
}

static int set_label(struct vramp_cache *cache, uint32_t page, const char *label)
{
	struct page_extra *extra = page_extra(cache, page);

	if (extra)
		extra->label = strdup(label);
	return extra && extra->label ? 0 : fail_no_memory();
}

int page_create(struct vramp_cache *cache, const struct page_shape *shape,
		const struct source *source, uint32_t *page)
{
	struct footprint footprints[TIER_COUNT];
	int ret = column_reserve(cache->pages, cache->page_capacity, cache->keys.id_count + 1);

	if (!ret)
		ret = keys_new_id(&cache->keys, page);
	if (ret)
		return ret;
	measure(cache, shape, source, footprints);
	cache->pages[*page] =
		(struct page){ .position = NO_POSITION, .off_device = shape->off_device };
	ret = shape->label ? set_label(cache, *page, shape->label) : 0;
	if (!ret)
		ret = define_slots(cache, *page, shape->zone, footprints);
	if (ret) {
		empty_record(&cache->pages[*page]);
		keys_free_id(&cache->keys, *page);
		return ret;
	}
	cache->pages[*page].source = *source;
	cache->pages[*page].padding = footprints[VRAMP_TIER_HOST].size * UNIT - shape->bytes;
	TRACE(cache, new_page, *page, shape->kind);
	return 0;
}

static bool is_held(struct vramp_cache *cache, uint32_t page)
{
	return device_tier(cache)->slots[page].holds || host_tier(cache)->slots[page].holds;
}

static void free_page(struct vramp_cache *cache, uint32_t page)
{
	tier_undefine(host_tier(cache), page);
	tier_undefine(device_tier(cache), page);
	keys_free_id(&cache->keys, page);
}

void page_remove(struct vramp_cache *cache, uint32_t page)
{
	empty_record(&cache->pages[page]);
	if (is_held(cache, page)) {
		cache->pages[page].position = cache->forgotten;
		cache->forgotten = page;
	} else {
		free_page(cache, page);
	}
}

void pages_sweep(struct vramp_cache *cache)
{
	for (uint32_t *link = &cache->forgotten; *link != NO_PAGE;) {
		uint32_t page = *link;

		if (is_held(cache, page)) {
			link = &cache->pages[page].position;
		} else {
			*link = cache->pages[page].position;
			free_page(cache, page);
		}
	}
}

void pages_destroy(struct vramp_cache *cache)
{
	for (uint32_t page = 0; page < cache->keys.id_count; page++)
		empty_record(&cache->pages[page]);
	column_free(cache->pages, cache->page_capacity);
	keys_destroy(&cache->keys);
}

static uint64_t share_of_page(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	const struct slot *slot = &cache->levels[tier].tier.slots[page];

	if (tier == VRAMP_TIER_DEVICE && cache->pages[page].off_device)
		return 0;
	return share_of_tier(slot->size, slot_alignment(slot), slot->zone);
}

void page_link(struct vramp_cache *cache, uint32_t page, struct vramp_key key)
{
	keys_link(&cache->keys, page, key);
	cache->pages[page].keyed = true;
	for (int tier = 0; tier < TIER_COUNT; tier++)
		cache->levels[tier].defined += share_of_page(cache, tier, page);
}

void page_count_on_device(struct vramp_cache *cache, uint32_t page)
{
	if (!cache->pages[page].off_device)
		return;
	cache->pages[page].off_device = false;
	cache->levels[VRAMP_TIER_DEVICE].defined += share_of_page(cache, VRAMP_TIER_DEVICE, page);
	budget_lag(cache, VRAMP_TIER_DEVICE, page);
}

void page_unlink(struct vramp_cache *cache, uint32_t page)
{
	if (cache->pages[page].keyed)
		keys_unlink(&cache->keys, page);
	cache->pages[page].keyed = false;
}

void page_forget(struct vramp_cache *cache, uint32_t page)
{
	if (cache->pages[page].position != NO_POSITION)
		order_end(cache);
	for (int tier = 0; tier < TIER_COUNT; tier++)
		cache->levels[tier].defined -= share_of_page(cache, tier, page);
	groups_end(cache, page);
	if (written_of(cache, page))
		written_end(cache, written_of(cache, page));
	page_unlink(cache, page);
	cache->forgets++;
	page_remove(cache, page);
}

static int check_undefined(struct vramp_cache *cache, struct vramp_key key)
{
	char name[PAGE_NAME_MAX];
	uint32_t page;
	int ret = written_find(cache, key, &page);

	if (ret)
		return ret == -ENOENT || ret == -EAGAIN ? 0 : ret;
	return fail(EEXIST, "%s is already defined: forget it first",
		    explain_page(cache, page, name));
}

/* Growing a tier drops the lock, so the pool is checked before and after. */
int page_prepare(struct vramp_cache *cache, struct vramp_key key, uint32_t pool,
		 struct page_shape *shape, const struct source *source)
{
	struct footprint footprints[TIER_COUNT];
	uint64_t shares[TIER_COUNT];
	int ret = pool_accepts(cache, pool, shape);

	if (ret)
		return ret;
	written_sweep(cache);
	measure(cache, shape, source, footprints);
	for (int tier = 0; tier < TIER_COUNT; tier++)
		shares[tier] = share_of_tier(footprints[tier].size, footprints[tier].alignment,
					     tier == VRAMP_TIER_DEVICE ? shape->zone : 0);
	ret = budget_cover(cache, shares);
	if (!ret)
		ret = pool_accepts(cache, pool, shape);
	return ret ? ret : check_undefined(cache, key);
}

int page_read_options(struct vramp_page_options *ours, const struct vramp_page_options *theirs,
		      uint32_t known_flags, struct page_shape *shape)
{
	int ret = abi_read(ours, sizeof(*ours), theirs);

	if (!ret)
		ret = abi_check_flags(ours->flags, known_flags);
	if (!ret)
		ret = abi_check_flags(ours->reserved, 0);
	if (ret)
		return ret;
	shape->alignment = ours->alignment;
	shape->label = ours->label;
	return check_alignment(&shape->alignment);
}

static int define(struct vramp_cache *cache, struct vramp_key key, uint32_t pool,
		  struct page_shape *shape, const struct source *source)
{
	uint32_t page;
	int ret = page_prepare(cache, key, pool, shape, source);

	if (!ret)
		ret = page_create(cache, shape, source, &page);
	if (!ret)
		page_link(cache, page, key);
	return ret;
}

int vramp_define(struct vramp_cache *cache, struct vramp_key key,
		 const struct vramp_extent *extents, size_t count, size_t extent_size,
		 const struct vramp_page_options *user_options)
{
	struct vramp_page_options options;
	struct page_shape shape = { 0 };
	struct source source;
	int ret = page_read_options(&options, user_options, 0, &shape);

	if (!ret)
		ret = source_init(&source, extents, count, extent_size, &shape.bytes);
	if (ret)
		return ret;
	ret = cache_enter(cache);
	if (!ret)
		ret = cache_leave(cache, define(cache, key, options.pool, &shape, &source));
	if (ret)
		source_destroy(&source);
	return ret;
}

static int check_unused(struct vramp_cache *cache, const uint32_t *pages, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct page_extra *extra = cache->pages[pages[i]].extra;
		char name[PAGE_NAME_MAX];

		if (extra && extra->transfers)
			return fail(EBUSY, "a put or get has yet to copy %s",
				    explain_page(cache, pages[i], name));
		for (int tier = 0; tier < TIER_COUNT; tier++) {
			const struct slot *slot = &cache->levels[tier].tier.slots[pages[i]];

			if (!(slot->flags & SLOT_PINNED) &&
			    !(slot->holds && leases_hold(cache, tier, pages[i])))
				continue;
			error_set("%s is in use", explain_page(cache, pages[i], name));
			explain_holders(cache, tier, pages[i]);
			return -EBUSY;
		}
	}
	return 0;
}

/* A server may have keys that the cache does not know, so with one those are no error. */
static int find_to_forget(struct vramp_cache *cache, const struct vramp_key *keys, size_t key_count,
			  uint32_t *pages, size_t *count)
{
	*count = storage_is_shared(cache) ? 0 : key_count;
	if (*count)
		return pages_find(cache, keys, key_count, pages);
	for (size_t i = 0; i < key_count; i++) {
		pages[*count] = keys_find(&cache->keys, keys[i]);
		*count += pages[*count] != NO_ID;
	}
	return 0;
}

/* -EINPROGRESS, with no message, while a load may read one of the sources. */
static int try_to_forget(struct vramp_cache *cache, const struct vramp_key *keys, size_t key_count,
			 uint32_t *pages)
{
	size_t count;
	int ret = find_to_forget(cache, keys, key_count, pages, &count);
	bool loading = false;

	if (!ret)
		ret = check_unused(cache, pages, count);
	if (ret)
		return ret;
	for (size_t i = 0; i < count; i++) {
		if (cache->pages[pages[i]].position != NO_POSITION)
			order_end(cache);
		loading |= cache->pages[pages[i]].loads > 0;
	}
	if (loading)
		return -EINPROGRESS;
	ret = removals_begin_blind(cache, keys, key_count);
	if (ret)
		return ret;
	for (size_t i = 0; i < count; i++) {
		if (!cache->pages[pages[i]].keyed)
			continue;
		TRACE(cache, forget, pages[i]);
		page_forget(cache, pages[i]);
	}
	pthread_cond_broadcast(&cache->changed);
	return 0;
}

int vramp_forget(struct vramp_cache *cache, const struct vramp_key *keys, size_t count)
{
	unsigned int round = 0;
	uint64_t deadline;
	uint32_t *pages;
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	deadline = cache_deadline(cache, 0);
	cache_settle(cache);
	ret = new_list(keys, count, &pages);
	while (!ret && (ret = try_to_forget(cache, keys, count, pages)) == -EINPROGRESS) {
		pipeline_drop_queued(cache->pipeline);
		cache_wait(cache, deadline, &round);
		ret = clock_now() < deadline
			      ? 0
			      : fail(ETIMEDOUT, "a page to forget is still being read");
	}
	free(pages);
	return cache_leave(cache, ret ? ret : removals_await_folder(cache, deadline));
}
