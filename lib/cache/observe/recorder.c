// SPDX-License-Identifier: MIT
/*
 * A page or an owner is described just before the first event that names it. A ring does so again
 * in each block, so that any run of its blocks can be read alone.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/decimal.h"
#include "base/trace.h"
#include "cache/observe/observe.h"
#include "cache/transfer/transfer.h"

/* An event, with the longest notes on its page and its owner. */
#define MOST_RECORDS_PER_EVENT 15
/* Reminders of resident pages take up to this share of a ring's block. */
#define REMINDER_DIVISOR 4

struct traced_page {
	uint32_t epoch : 30; /* of its last description; 0 before the first */
	uint32_t kind : 2;
};

struct traced_owner {
	char name[VRAMP_OWNER_MAX + 1];
	uint32_t epoch;
};

struct recorder {
	struct trace_writer writer;
	uint64_t opened;
	uint64_t now;
	uint32_t epoch;
	uint8_t last_owner;
	const char *owner;
	enum vramp_trace_reason reason;
	uint32_t fallbacks;
	uint64_t resident[TIER_COUNT]; /* as last recorded */
	struct traced_page *pages;
	size_t page_capacity;
	uint32_t next_reminder;
	struct traced_owner owners[TRACE_OWNER_SLOTS]; /* by hash */
};

/* Pages defined after the recording stopped have no entry. */
static bool is_left_out(const struct recorder *recorder, uint32_t page)
{
	return !recorder->writer.header.error && recorder->pages[page].kind == TRACE_PLACEHOLDER;
}

static void describe_page(struct vramp_cache *cache, uint32_t page)
{
	struct traced_page *traced = &cache->recorder->pages[page];
	const struct page_extra *extra = cache->pages[page].extra;
	size_t length = extra && extra->label ? strnlen(extra->label, TRACE_LABEL_MAX) : 0;
	struct {
		struct trace_page page;
		char label[TRACE_LABEL_MAX];
	} note = { .page = { .bytes = page_bytes(cache, page), .kind = traced->kind } };

	if (traced->kind == VRAMP_TRACE_PAGE)
		note.page.key = cache->keys.keys[page];
	for (int tier = 0; tier < TIER_COUNT; tier++)
		note.page.tier_bytes[tier] = tier_of(cache, tier)->slots[page].size * UNIT;
	if (length)
		memcpy(note.label, extra->label, length);
	trace_put_note(&cache->recorder->writer,
		       (struct trace_record){ .kind = TRACE_NOTE_PAGE,
					      .page = page,
					      .a = sizeof(note.page) + length,
					      .b = !traced->epoch },
		       &note);
	traced->epoch = cache->recorder->epoch;
}

static uint8_t describe_owner(struct recorder *recorder, const char *name)
{
	struct traced_owner *owner = &recorder->owners[recorder->last_owner];

	if (strcmp(owner->name, name) != 0) {
		uint64_t hash = vramp_key_from(name, strlen(name)).low;

		recorder->last_owner = 1 + hash % (TRACE_OWNER_SLOTS - 1);
		owner = &recorder->owners[recorder->last_owner];
		if (strcmp(owner->name, name) != 0) {
			snprintf(owner->name, sizeof(owner->name), "%s", name);
			owner->epoch = 0;
		}
	}
	if (owner->epoch != recorder->epoch)
		trace_put_note(&recorder->writer,
			       (struct trace_record){ .kind = TRACE_NOTE_OWNER,
						      .owner = recorder->last_owner,
						      .a = strlen(owner->name) },
			       owner->name);
	owner->epoch = recorder->epoch;
	return recorder->last_owner;
}

/* The block has room. */
static IN_REGISTERS void put(struct vramp_cache *cache, struct trace_record record)
{
	struct recorder *recorder = cache->recorder;

	if (record.page != NO_PAGE && recorder->pages[record.page].epoch != recorder->epoch)
		describe_page(cache, record.page);
	record.time = recorder->now - recorder->opened;
	trace_put(&recorder->writer, record);
}

static struct trace_record budget_record(struct vramp_cache *cache, enum vramp_tier tier,
					 uint8_t flags)
{
	return (struct trace_record){ .kind = VRAMP_TRACE_BUDGET,
				      .tier = tier,
				      .flags = flags,
				      .page = NO_PAGE,
				      .a = cache->levels[tier].budget,
				      .b = cache->recorder->resident[tier] };
}

static struct trace_record fallback_record(uint32_t bits, uint8_t flags)
{
	return (struct trace_record){
		.kind = VRAMP_TRACE_FALLBACK, .flags = flags, .page = NO_PAGE, .a = bits & -bits
	};
}

static IN_REGISTERS struct trace_record slot_record(struct vramp_cache *cache, uint8_t kind,
						    enum vramp_tier tier, uint32_t page)
{
	const struct slot *slot = &tier_of(cache, tier)->slots[page];

	return (struct trace_record){ .kind = kind,
				      .tier = tier,
				      .flags = slot->zone ? VRAMP_TRACE_IN_POOL : 0,
				      .page = page,
				      .a = slot->start * UNIT };
}

/*
 * Opens a ring's block with what its reader cannot learn from events. Pages take turns, so the
 * cost follows the block and not the cache. `changing` is ahead of its event, and is left out.
 */
static void restate(struct vramp_cache *cache, uint32_t changing)
{
	struct recorder *recorder = cache->recorder;
	size_t room = trace_room(&recorder->writer), floor = room - room / REMINDER_DIVISOR;

	for (int tier = 0; tier < TIER_COUNT; tier++)
		put(cache, budget_record(cache, tier, VRAMP_TRACE_EARLIER));
	for (uint32_t bits = recorder->fallbacks; bits; bits &= bits - 1)
		put(cache, fallback_record(bits, VRAMP_TRACE_EARLIER));
	for (size_t left = min_u64(cache->keys.id_count, room);
	     left && trace_room(&recorder->writer) > floor; left--) {
		uint32_t page = recorder->next_reminder++ % cache->keys.id_count;

		for (int tier = 0; page != changing && tier < TIER_COUNT; tier++) {
			if (page < recorder->writer.header.page_ids &&
			    !is_left_out(recorder, page) &&
			    tier_of(cache, tier)->slots[page].state != SLOT_ABSENT)
				put(cache, slot_record(cache, TRACE_NOTE_RESIDENT, tier, page));
		}
	}
}

static bool turn_block(struct vramp_cache *cache, uint8_t kind, uint32_t page)
{
	struct recorder *recorder = cache->recorder;
	struct trace_header *header = &recorder->writer.header;
	bool changes = kind >= VRAMP_TRACE_PLACE && kind <= VRAMP_TRACE_MOVE;
	int ret = trace_turn(&recorder->writer);

	if (ret == -ESTALE && !header->lost)
		log_message(
			&cache->logger, VRAMP_LOG_WARNING,
			"the trace's file was truncated or rewritten, so the recording has ended");
	else if (ret && !header->lost)
		log_message(&cache->logger, VRAMP_LOG_WARNING,
			    "the trace cannot grow (%s), so further events are only counted; "
			    "give it more room or make it a ring",
			    strerror(-ret));
	header->lost += ret != 0;
	if (!ret && header->ring_blocks && header->blocks > 1) {
		recorder->epoch = header->blocks % (1U << 29) + 1;
		restate(cache, changes ? page : NO_PAGE);
	}
	return !ret;
}

static IN_REGISTERS void emit(struct vramp_cache *cache, struct trace_record event,
			      const char *owner)
{
	struct recorder *recorder = cache->recorder;

	if (trace_room(&recorder->writer) < MOST_RECORDS_PER_EVENT &&
	    !turn_block(cache, event.kind, event.page))
		return;
	if (owner && *owner)
		event.owner = describe_owner(recorder, owner);
	put(cache, event);
	recorder->writer.events++;
}

static IN_REGISTERS void emit_now(struct vramp_cache *cache, struct trace_record event,
				  const char *owner)
{
	cache->recorder->now = clock_now();
	emit(cache, event, owner);
}

static enum vramp_trace_reason reason_for(struct vramp_cache *cache, const struct slot *slot,
					  enum tier_change change, uint32_t page)
{
	if (change == TIER_DROPPED && !cache->pages[page].keyed)
		return VRAMP_TRACE_FOR_FORGET;
	if (slot->state != SLOT_READY)
		return VRAMP_TRACE_FOR_UNFILLED;
	if (change == TIER_DROPPED)
		return VRAMP_TRACE_FOR_CLEAR;
	if (cache->recorder->reason)
		return cache->recorder->reason;
	return slot->role == ROLE_STREAMED ? VRAMP_TRACE_FOR_STREAMING : VRAMP_TRACE_FOR_ROOM;
}

static void record_use(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	const struct slot *slot = &tier_of(cache, tier)->slots[page];
	struct trace_record event = slot_record(cache, VRAMP_TRACE_HIT, tier, page);

	if (slot->state == SLOT_EMPTY) {
		event.kind = VRAMP_TRACE_MISS;
	} else if (slot->flags & SLOT_PREFETCHED) {
		event.kind = VRAMP_TRACE_MISS;
		event.flags |= VRAMP_TRACE_PREFETCHED;
	}
	emit(cache, event, cache->recorder->owner);
}

/* Not inlined, or every hit would pay for its registers. */
static __attribute__((noinline)) void record_place(struct vramp_cache *cache, enum vramp_tier tier,
						   enum tier_change change, uint32_t page,
						   uint64_t start)
{
	const struct slot *slot = &tier_of(cache, tier)->slots[page];
	struct trace_record event = slot_record(cache, VRAMP_TRACE_PLACE, tier, page);
	uint64_t resident = cache->recorder->resident[tier],
		 bytes = slot->zone ? 0 : slot->size * UNIT;

	if (is_left_out(cache->recorder, page))
		return;
	if (change == TIER_PLACED) {
		event.b = resident += bytes;
	} else if (change == TIER_MOVING) {
		event.kind = VRAMP_TRACE_MOVE;
		event.b = event.a;
		event.a = start * UNIT;
	} else {
		event.b = resident -= bytes;
		event.kind = VRAMP_TRACE_EVICT;
		event.reason = reason_for(cache, slot, change, page);
	}
	emit_now(cache, event, cache->recorder->owner);
	cache->recorder->resident[tier] = resident;
}

static void observe(void *context, const struct tier *which, enum tier_change change, uint32_t page,
		    uint64_t start)
{
	struct vramp_cache *cache = context;
	enum vramp_tier tier = which == device_tier(cache) ? VRAMP_TIER_DEVICE : VRAMP_TIER_HOST;

	if (change == TIER_USING)
		record_use(cache, tier, page);
	else
		record_place(cache, tier, change, page, start);
}

void recorder_new_page(struct vramp_cache *cache, uint32_t page, uint8_t kind)
{
	struct recorder *recorder = cache->recorder;
	struct trace_header *header = &recorder->writer.header;

	if (header->error)
		return;
	if (array_reserve(recorder->pages, recorder->page_capacity, page + 1)) {
		header->error = ENOMEM;
		recorder->writer.end = recorder->writer.next;
		return;
	}
	recorder->pages[page] = (struct traced_page){ .kind = kind };
	if (page >= header->page_ids)
		header->page_ids = page + 1;
}

void recorder_forget(struct vramp_cache *cache, uint32_t page)
{
	emit_now(cache, (struct trace_record){ .kind = VRAMP_TRACE_FORGET, .page = page }, NULL);
}

void recorder_time(struct vramp_cache *cache, uint64_t now)
{
	cache->recorder->now = now;
}

void recorder_owner(struct vramp_cache *cache, const char *owner)
{
	cache->recorder->owner = owner;
}

void recorder_reason(struct vramp_cache *cache, enum vramp_trace_reason reason)
{
	cache->recorder->reason = reason;
}

void recorder_lease(struct vramp_cache *cache, const struct lease *lease)
{
	struct trace_record event = { .kind = VRAMP_TRACE_LEASE,
				      .tier = lease->tier,
				      .flags = lease->writes ? VRAMP_TRACE_WRITES : 0,
				      .page = NO_PAGE,
				      .a = lease->index + 1 };

	for (size_t i = 0; i < lease->count; i++)
		event.b += tier_of(cache, lease->tier)->slots[lease->pages[i]].size * UNIT;
	emit(cache, event, lease->owner);
}

void recorder_release(struct vramp_cache *cache, const struct lease *lease)
{
	cache->recorder->now = clock_now();
	emit(cache,
	     (struct trace_record){ .kind = VRAMP_TRACE_RELEASE,
				    .tier = lease->tier,
				    .page = NO_PAGE,
				    .a = lease->index + 1,
				    .b = cache->recorder->now - lease->since },
	     lease->owner);
}

void recorder_pin(struct vramp_cache *cache, enum vramp_trace_kind kind, enum vramp_tier tier,
		  uint32_t page, const char *owner)
{
	emit_now(cache, slot_record(cache, kind, tier, page), owner);
}

static void record_fallbacks(struct vramp_cache *cache)
{
	struct recorder *recorder = cache->recorder;

	for (uint32_t bits = cache_fallbacks(cache) & ~recorder->fallbacks; bits;
	     bits &= bits - 1) {
		emit(cache, fallback_record(bits, 0), NULL);
		recorder->fallbacks |= bits & -bits;
	}
}

static void record_bytes(struct vramp_cache *cache, const struct transfer *transfer,
			 enum vramp_trace_kind kind, enum vramp_tier tier, uint64_t bytes)
{
	bool is_load = transfer->from != IN_CALLER && transfer->to <= IN_HOST;
	bool is_disowned = transfer->to == IN_STORE && !transfer->call.written;

	emit(cache,
	     (struct trace_record){ .kind = kind,
				    .tier = tier,
				    .page = is_disowned ? NO_PAGE : transfer->page,
				    .a = bytes,
				    .b = is_load ? cache->recorder->now - transfer->since : 0 },
	     NULL);
}

void recorder_transfer(struct vramp_cache *cache, const struct transfer *transfer)
{
	static const uint8_t kinds[IN_NOTHING + 1][IN_NOTHING] = {
		[IN_SOURCE][IN_DEVICE] = VRAMP_TRACE_UPLOAD,
		[IN_HOST][IN_DEVICE] = VRAMP_TRACE_UPLOAD,
		[IN_DEVICE][IN_HOST] = VRAMP_TRACE_WRITE_BACK,
		[IN_STORE][IN_HOST] = VRAMP_TRACE_FETCH,
		[IN_HOST][IN_STORE] = VRAMP_TRACE_STORE,
		[IN_CALLER][IN_HOST] = VRAMP_TRACE_PUT,
		[IN_HOST][IN_CALLER] = VRAMP_TRACE_GET,
	};
	uint8_t kind = kinds[transfer->from][transfer->to];
	uint64_t from_files = 0;

	cache->recorder->now = clock_now();
	record_fallbacks(cache);
	for (size_t i = 0; transfer->from == IN_SOURCE && i < transfer->read.extent_count; i++) {
		const struct vramp_extent *extent = &transfer->read.extents[i];

		from_files += extent->file ? extent->bytes * extent->rows : 0;
	}
	if (from_files)
		record_bytes(cache, transfer, VRAMP_TRACE_READ,
			     transfer->host ? VRAMP_TIER_HOST : VRAMP_TIER_DEVICE, from_files);
	if (kind)
		record_bytes(cache, transfer, kind,
			     transfer->to == IN_DEVICE ? VRAMP_TIER_DEVICE : VRAMP_TIER_HOST,
			     transfer->bytes);
}

void recorder_stall(struct vramp_cache *cache, struct stall *stall, enum vramp_trace_reason reason,
		    enum vramp_tier tier, uint32_t page, const char *owner)
{
	struct trace_record event = { .kind = VRAMP_TRACE_STALL, .tier = tier };
	uint64_t now;

	if (reason == stall->reason)
		return;
	cache->recorder->now = now = clock_now();
	if (stall->reason) {
		event.reason = stall->reason;
		/* Only a page that the call holds is sure to be the same one still. */
		event.page = stall->reason == VRAMP_TRACE_FOR_LOAD ? stall->page : NO_PAGE;
		event.b = now - stall->since;
		emit(cache, event, owner);
	}
	*stall = (struct stall){ reason, page, now };
	if (reason)
		emit(cache,
		     (struct trace_record){ .kind = VRAMP_TRACE_WAIT,
					    .tier = tier,
					    .reason = reason,
					    .page = page },
		     owner);
}

void recorder_failure(struct vramp_cache *cache, enum vramp_tier tier, int code, const char *owner)
{
	emit_now(cache,
		 (struct trace_record){
			 .kind = VRAMP_TRACE_FAILURE, .tier = tier, .page = NO_PAGE, .a = -code },
		 owner);
}

void recorder_budget(struct vramp_cache *cache, enum vramp_tier tier)
{
	emit_now(cache, budget_record(cache, tier, 0), NULL);
	record_fallbacks(cache);
}

static int start(struct vramp_cache *cache, const struct vramp_cache_options *options,
		 const char *path)
{
	struct trace_header header = { .seed = options->seed,
				       .spared_pages = options->spared_pages };
	struct vramp_device_info device = { .size = sizeof(device) };
	uint64_t ring_bytes = options->trace_ring_bytes;
	struct recorder *recorder;
	const char *ring = options->trace || ring_bytes ? NULL : secure_getenv("VRAMP_TRACE_RING");
	int fd, ret;

	if (ring && *ring && decimal_size(ring, &ring_bytes))
		return fail(EINVAL, "VRAMP_TRACE_RING is no size such as 512K, 64MB or 1.5GiB");
	ret = trace_check_ring(ring_bytes) ?: vramp_device_info(cache->device, &device);
	if (ret)
		return ret;
	snprintf(header.name, sizeof(header.name), "%s", cache->name);
	snprintf(header.device, sizeof(header.device), "%s", device.name);
	snprintf(header.policy, sizeof(header.policy), "%s", options->policy ?: "schedule");
	recorder = calloc(1, sizeof(*recorder));
	if (!recorder)
		return fail_no_memory();
	fd = options->trace ? trace_file_replace(path) : trace_file_add(path, cache->name);
	ret = fd < 0 ? fd : trace_open(&recorder->writer, fd, ring_bytes, &header);
	if (ret) {
		free(recorder);
		return ret;
	}
	recorder->opened = recorder->now = clock_now();
	recorder->epoch = 1;
	cache->recorder = recorder;
	device_tier(cache)->options.observe = host_tier(cache)->options.observe = observe;
	return 0;
}

int recorder_open(struct vramp_cache *cache, const struct vramp_cache_options *options)
{
	const char *path = options->trace ?: secure_getenv("VRAMP_TRACE");
	int ret = path && *path ? start(cache, options, path) : 0;

	if (!ret || options->trace)
		return ret;
	/* The program did not ask for it, and runs as well without. */
	log_message(&cache->logger, VRAMP_LOG_WARNING, "VRAMP_TRACE is ignored: %s",
		    vramp_error_message());
	return 0;
}

void recorder_close(struct vramp_cache *cache)
{
	struct recorder *recorder = cache->recorder;

	if (!recorder)
		return;
	device_tier(cache)->options.observe = host_tier(cache)->options.observe = NULL;
	cache->recorder = NULL;
	trace_close(&recorder->writer);
	free(recorder->pages);
	free(recorder);
}
