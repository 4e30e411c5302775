// SPDX-License-Identifier: MIT
#include "tools/json.h"

#include "tools/fallbacks.h"
#include "tools/live/caches.h"

/* Under the field's own name. */
#define put_field(object, from, field) json_put(object, #field, json_u64((from)->field))

static json_t *tier_json(struct tier_use use)
{
	json_t *object = json_object();

	json_put(object, "budget_bytes", json_u64(use.budget));
	json_put(object, "arena_bytes", json_u64(use.arena));
	json_put(object, "used_bytes", json_u64(use.used));
	json_put(object, "peak_bytes", json_u64(use.peak));
	json_put(object, "pinned_bytes", json_u64(use.pinned));
	json_put(object, "dirty_bytes", json_u64(use.dirty));
	json_put(object, "evictions", json_u64(use.evictions));
	return object;
}

static json_t *tiers_json(const struct live_cache *cache)
{
	json_t *tiers = json_object();

	for (uint32_t tier = 0; tier <= VRAMP_TIER_HOST; tier++)
		json_put(tiers, tier_name(tier), tier_json(tier_use(cache, tier)));
	if (cache->stats.store_budget_bytes)
		json_put(tiers, "store",
			 json_pack("{soso}", "budget_bytes",
				   json_u64(cache->stats.store_budget_bytes), "used_bytes",
				   json_u64(cache->stats.store_bytes)));
	return tiers;
}

static json_t *recent_json(const struct vramp_status_recent *recent)
{
	json_t *object = json_object();

	put_field(object, recent, duration_ns);
	put_field(object, recent, hits);
	put_field(object, recent, misses);
	put_field(object, recent, bytes_read);
	put_field(object, recent, bytes_uploaded);
	put_field(object, recent, bytes_downloaded);
	put_field(object, recent, stall_ns);
	return object;
}

static json_t *owners_json(const struct live_cache *cache)
{
	json_t *owners = json_array();

	for (size_t i = 0; i < cache->about.owners; i++) {
		const struct vramp_status_owner *owner = &cache->owners[i];
		json_t *object = json_object();

		json_put(object, "name", owner->owners > 1 ? json_null() : json_text(owner->name));
		put_field(object, owner, leased_bytes);
		json_put(object, "pinned_bytes", json_u64(owner->pinned_bytes[VRAMP_TIER_DEVICE]));
		json_put(object, "host_pinned_bytes",
			 json_u64(owner->pinned_bytes[VRAMP_TIER_HOST]));
		put_field(object, owner, reserved_bytes);
		json_array_append_new(owners, object);
	}
	return owners;
}

static json_t *cache_json(const struct live_cache *cache)
{
	const struct vramp_status_cache *about = &cache->about;
	const struct vramp_stats *stats = &cache->stats;
	json_t *object = json_object();

	json_put(object, "name", json_text(about->name));
	json_put(object, "id", json_text(about->id));
	json_put(object, "state", json_string(state_name(cache)));
	json_put(object, "pid", json_u64(pid_of(cache)));
	put_field(object, about, own_pid);
	put_field(object, about, uid);
	json_put(object, "program", json_text(about->program));
	json_put(object, "device", json_text(about->device));
	json_put(object, "device_description", json_text(about->device_description));
	json_put(object, "device_uuid", json_text(about->device_uuid));
	put_field(object, about, opened_unix_ns);
	put_field(object, about, updated_unix_ns);
	json_put(object, "tiers", tiers_json(cache));
	put_field(object, stats, pages);
	put_field(object, stats, hits);
	put_field(object, stats, misses);
	put_field(object, stats, bytes_read);
	put_field(object, stats, bytes_uploaded);
	put_field(object, stats, bytes_downloaded);
	put_field(object, stats, bytes_put);
	put_field(object, stats, bytes_got);
	put_field(object, stats, bytes_stored);
	put_field(object, stats, bytes_fetched);
	put_field(object, stats, store_hits);
	put_field(object, stats, store_misses);
	put_field(object, stats, store_errors);
	put_field(object, stats, discards);
	put_field(object, stats, holds);
	put_field(object, stats, stall_ns);
	put_field(object, stats, stream_stall_ns);
	json_put(object, "recent", recent_json(&about->recent));
	put_field(object, stats, waiters);
	put_field(object, about, longest_wait_ns);
	put_field(object, stats, leases);
	json_put(object, "oldest_lease",
		 about->oldest_lease_ns
			 ? json_pack("{soso}", "owner", json_text(about->oldest_lease_owner),
				     "age_ns", json_u64(about->oldest_lease_ns))
			 : json_null());
	json_put(object, "owners", owners_json(cache));
	json_put(object, "fallbacks", fallbacks_json(stats->fallbacks));
	return object;
}

json_t *caches_json(const struct live_caches *live)
{
	json_t *caches = json_array(), *unreadable = json_array();

	for (size_t i = 0; i < live->count; i++)
		json_array_append_new(caches, cache_json(&live->caches[i]));
	for (size_t i = live->count; i < live->count + live->unreadable; i++)
		json_array_append_new(unreadable,
				      json_pack("{soso}", "path",
						json_text(live->caches[i].about.path), "problem",
						json_text(live->caches[i].about.problem)));
	return json_pack("{soso}", "caches", caches, "unreadable", unreadable);
}
