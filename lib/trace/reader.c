// SPDX-License-Identifier: MIT
/*
 * Records to events. Opening makes a survey, which learns the pages and what was resident before a
 * wrapped ring begins; reading then takes the same steps and only numbers them again.
 */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/error.h"
#include "base/keys.h"
#include "base/numbers.h"
#include "trace/blocks.h"

#define TIER_COUNT 2
#define MOST_PAGE_IDS (UINT32_C(1) << 30)
#define END (-ENODATA)

enum presence {
	UNSEEN,
	PRESENT,
	ABSENT,
};

struct known_page {
	struct trace_page facts;
	const char *label;
	uint8_t presence[TIER_COUNT]; /* the survey's */
};

/* A page that had its place before the first event. */
struct earlier {
	uint64_t address;
	uint32_t page;
	uint8_t tier;
	uint8_t flags;
};

struct cursor {
	size_t earlier;
	uint64_t next_block;
	const struct trace_record *records;
	size_t left;
	uint32_t pages;
	uint64_t events;
	uint64_t time;
	uint64_t resident[TIER_COUNT];
	const char *owners[TRACE_OWNER_SLOTS];
};

struct vramp_trace {
	struct blocks blocks;
	struct vramp_trace_info info;
	bool surveyed;
	void *strings; /* a tree, for tsearch() */
	struct known_page *pages;
	size_t page_capacity;
	struct earlier *earlier;
	size_t earlier_count, earlier_capacity;
	/* The writer's ids may be far higher than the file is long, so they index nothing. */
	struct key_table ids;
	uint32_t *numbers; /* for each of those: its page's number, or VRAMP_TRACE_NO_PAGE */
	size_t number_capacity;
	struct cursor at;
};

static int compare_strings(const void *left, const void *right)
{
	return strcmp(left, right);
}

static int intern(struct vramp_trace *trace, const char *text, size_t length, const char **result)
{
	char *copy, **found;

	*result = "";
	if (!length || !*text)
		return 0;
	copy = strndup(text, length);
	found = copy ? (char **)tsearch(copy, &trace->strings, compare_strings) : NULL;
	if (!found || *found != copy)
		free(copy);
	if (!found)
		return fail_no_memory();
	*result = *found;
	return 0;
}

static int learn_page(struct vramp_trace *trace, const struct trace_record *note)
{
	struct known_page *page;

	if (array_reserve(trace->pages, trace->page_capacity, (size_t)trace->at.pages + 1))
		return -ENOMEM;
	page = memset(&trace->pages[trace->at.pages], 0, sizeof(*page));
	memcpy(&page->facts, note + 1, sizeof(page->facts));
	if (page->facts.kind > VRAMP_TRACE_ARENA ||
	    (page->facts.bytes | page->facts.tier_bytes[0] | page->facts.tier_bytes[1]) >> 41)
		return -EBADMSG;
	return intern(trace, (const char *)(note + 1) + sizeof(page->facts),
		      note->a - sizeof(page->facts), &page->label);
}

static uint32_t number_of(const struct vramp_trace *trace, uint32_t id)
{
	uint32_t slot = keys_find(&trace->ids, (struct vramp_key){ .low = id });

	return slot == NO_ID ? VRAMP_TRACE_NO_PAGE : trace->numbers[slot];
}

static int number_next(struct vramp_trace *trace, uint32_t id)
{
	struct vramp_key key = { .low = id };
	uint32_t slot = keys_find(&trace->ids, key);

	if (slot == NO_ID) {
		int ret = array_reserve(trace->numbers, trace->number_capacity,
					(size_t)trace->ids.id_count + 1)
				  ?: keys_new_id(&trace->ids, &slot);

		if (ret)
			return ret;
		keys_link(&trace->ids, slot, key);
	}
	trace->numbers[slot] = trace->at.pages++;
	return 0;
}

static int take_note(struct vramp_trace *trace, const struct trace_record *note)
{
	struct cursor *at = &trace->at;
	int ret = 0;

	if (note->a > at->left * sizeof(*note))
		return -EBADMSG;
	at->records += align_up(note->a, sizeof(*note)) / sizeof(*note);
	at->left -= align_up(note->a, sizeof(*note)) / sizeof(*note);
	if (note->kind == TRACE_NOTE_OWNER)
		return intern(trace, (const char *)(note + 1), note->a, &at->owners[note->owner]);

	if (note->a < sizeof(struct trace_page) || note->page >= trace->blocks.header.page_ids)
		return -EBADMSG;
	if (number_of(trace, note->page) != VRAMP_TRACE_NO_PAGE && !note->b)
		return 0;
	if (!trace->surveyed)
		ret = learn_page(trace, note);
	else if (at->pages == trace->info.pages)
		ret = -EBADMSG;
	return ret ?: number_next(trace, note->page);
}

static int next_record(struct vramp_trace *trace, const struct trace_record **record)
{
	struct cursor *at = &trace->at;

	while (!at->left) {
		int ret = END;

		if (at->next_block < trace->blocks.count)
			ret = blocks_get(&trace->blocks, at->next_block++, &at->records, &at->left);
		if (ret)
			return ret;
	}
	at->left--;
	*record = at->records++;
	return 0;
}

static bool has_address(uint32_t kind)
{
	return kind <= VRAMP_TRACE_MOVE || kind == VRAMP_TRACE_PIN || kind == VRAMP_TRACE_UNPIN ||
	       kind == TRACE_NOTE_RESIDENT;
}

static bool needs_page(uint32_t kind)
{
	return has_address(kind) || kind == VRAMP_TRACE_FORGET ||
	       (kind <= VRAMP_TRACE_GET && kind != VRAMP_TRACE_STORE);
}

static void spread_operands(struct vramp_trace *trace, const struct trace_record *record,
			    struct vramp_trace_event *event)
{
	uint64_t *resident = &trace->at.resident[event->tier];

	if (has_address(record->kind)) {
		const struct trace_page *page = &trace->pages[event->page].facts;
		bool padded = record->kind >= VRAMP_TRACE_PLACE && record->kind <= VRAMP_TRACE_MOVE;

		event->address = record->a;
		event->bytes = padded ? page->tier_bytes[event->tier] : page->bytes;
	}
	switch (record->kind) {
	case VRAMP_TRACE_BUDGET:
		event->bytes = record->a;
		/* fall through */
	case VRAMP_TRACE_PLACE:
	case VRAMP_TRACE_EVICT:
		event->resident_bytes = *resident = record->b;
		break;
	case VRAMP_TRACE_MOVE:
		event->previous_address = record->b;
		event->resident_bytes = *resident;
		break;
	case VRAMP_TRACE_READ ... VRAMP_TRACE_GET:
		event->bytes = record->a;
		event->duration_ns = record->b;
		break;
	case VRAMP_TRACE_LEASE:
		event->value = record->a;
		event->bytes = record->b;
		break;
	case VRAMP_TRACE_RELEASE:
	case VRAMP_TRACE_STALL ... VRAMP_TRACE_FAILURE:
	case VRAMP_TRACE_FALLBACK:
		event->value = record->a;
		event->duration_ns = record->b;
		break;
	default:
		break;
	}
	event->duration_ns = min_u64(event->duration_ns, event->time_ns);
}

static int decode(struct vramp_trace *trace, const struct trace_record *record,
		  struct vramp_trace_event *event)
{
	struct cursor *at = &trace->at;
	uint32_t page = VRAMP_TRACE_NO_PAGE;

	if (record->page < trace->blocks.header.page_ids)
		page = number_of(trace, record->page);
	if ((!vramp_trace_kind_name(record->kind) && record->kind != TRACE_NOTE_RESIDENT) ||
	    (record->reason && !vramp_trace_reason_name(record->reason)) ||
	    record->time > INT64_MAX || !at->owners[record->owner] ||
	    (page == VRAMP_TRACE_NO_PAGE && (record->page != page || needs_page(record->kind))))
		return -EBADMSG;
	at->time = max_u64(at->time, record->time);
	*event = (struct vramp_trace_event){ .kind = record->kind,
					     .tier = record->tier,
					     .reason = record->reason,
					     .flags = record->flags,
					     .page = page,
					     .owner = at->owners[record->owner],
					     .time_ns = at->time };
	spread_operands(trace, record, event);
	return 0;
}

/* Also gives reminders of resident pages. A later block's restatements say nothing new. */
static int next_event(struct vramp_trace *trace, struct vramp_trace_event *event)
{
	for (;;) {
		const struct trace_record *record;
		int ret = next_record(trace, &record);

		if (ret)
			return ret;
		if (record->kind == TRACE_NOTE_PAGE || record->kind == TRACE_NOTE_OWNER)
			ret = take_note(trace, record);
		else if (!(record->flags & VRAMP_TRACE_EARLIER) || trace->at.next_block == 1)
			return decode(trace, record, event);
		if (ret)
			return ret;
	}
}

static int follow_page(struct vramp_trace *trace, const struct vramp_trace_event *event)
{
	uint8_t *presence = &trace->pages[event->page].presence[event->tier];
	bool places = event->kind == VRAMP_TRACE_PLACE;

	if (*presence == UNSEEN && !places && trace->blocks.wrapped) {
		if (array_reserve(trace->earlier, trace->earlier_capacity,
				  trace->earlier_count + 1))
			return -ENOMEM;
		trace->earlier[trace->earlier_count++] = (struct earlier){
			event->kind == VRAMP_TRACE_MOVE ? event->previous_address : event->address,
			event->page, event->tier, event->flags & VRAMP_TRACE_IN_POOL
		};
	} else if (places == (*presence == PRESENT)) {
		return -EBADMSG;
	}
	*presence = event->kind == VRAMP_TRACE_EVICT ? ABSENT : PRESENT;
	return 0;
}

static uint64_t earlier_bytes(const struct vramp_trace *trace, const struct earlier *earlier)
{
	return trace->pages[earlier->page].facts.tier_bytes[earlier->tier];
}

static int survey(struct vramp_trace *trace)
{
	struct vramp_trace_info *info = &trace->info;
	struct vramp_trace_event event;
	int ret;

	while (!(ret = next_event(trace, &event))) {
		ret = has_address(event.kind) ? follow_page(trace, &event) : 0;
		if (ret)
			break;
		if (event.kind == TRACE_NOTE_RESIDENT)
			continue;
		if (!info->events++)
			info->first_ns = event.time_ns;
		info->last_ns = event.time_ns;
		if (event.kind == VRAMP_TRACE_BUDGET && event.flags & VRAMP_TRACE_EARLIER)
			info->unnamed_bytes[event.tier] = event.resident_bytes;
	}
	for (size_t i = 0; i < trace->earlier_count; i++) {
		uint64_t *unnamed = &info->unnamed_bytes[trace->earlier[i].tier];

		if (!trace->earlier[i].flags)
			*unnamed -= min_u64(*unnamed, earlier_bytes(trace, &trace->earlier[i]));
	}
	info->events += trace->earlier_count;
	info->pages = trace->at.pages;
	trace->blocks.cut |= ret == -EBADMSG;
	trace->surveyed = true;
	return ret == END || ret == -EBADMSG ? 0 : ret;
}

static void describe(const struct blocks *blocks, struct vramp_trace_info *info)
{
	const struct trace_header *header = &blocks->header;

	info->flags = (header->ring_blocks ? VRAMP_TRACE_RING : 0) |
		      (blocks->wrapped ? VRAMP_TRACE_WRAPPED : 0) |
		      (header->closed ? 0 : VRAMP_TRACE_UNFINISHED) |
		      (blocks->cut ? VRAMP_TRACE_CUT : 0) |
		      (header->error ? VRAMP_TRACE_STOPPED : 0);
	info->version = header->version;
	info->pid = header->pid;
	info->error = -(int32_t)header->error;
	info->name = header->name;
	info->device = header->device;
	info->policy = header->policy;
	info->seed = header->seed;
	info->spared_pages = header->spared_pages;
	info->opened_unix_ns = header->opened_unix_ns;
	info->events_lost = blocks->events_before + header->lost;
}

int vramp_trace_rewind(struct vramp_trace *trace)
{
	if (!trace)
		return fail(EINVAL, "the trace is NULL");
	for (uint32_t slot = 0; slot < trace->ids.id_count; slot++)
		trace->numbers[slot] = VRAMP_TRACE_NO_PAGE;
	trace->at = (struct cursor){ .owners = { "" } };
	memcpy(trace->at.resident, trace->info.unnamed_bytes, sizeof(trace->at.resident));
	return 0;
}

int vramp_trace_open(const char *path, struct vramp_trace **result)
{
	struct vramp_trace *trace;
	int ret;

	if (!path || !result)
		return fail(EINVAL, "the path, or the place for the trace, is NULL");
	*result = NULL;
	trace = calloc(1, sizeof(*trace));
	if (!trace)
		return fail_no_memory();
	ret = blocks_open(&trace->blocks, path);
	if (!ret && trace->blocks.header.page_ids > MOST_PAGE_IDS)
		ret = fail(EBADMSG,
			   "%s is a vramp trace whose header is damaged: it has more than the "
			   "limit of %u pages",
			   path, MOST_PAGE_IDS);
	ret = ret ?: vramp_trace_rewind(trace) ?: survey(trace) ?: vramp_trace_rewind(trace);
	if (ret) {
		vramp_trace_close(trace);
		return ret;
	}
	describe(&trace->blocks, &trace->info);
	*result = trace;
	return 0;
}

void vramp_trace_close(struct vramp_trace *trace)
{
	if (!trace)
		return;
	blocks_close(&trace->blocks);
	tdestroy(trace->strings, free);
	free(trace->pages);
	free(trace->earlier);
	free(trace->numbers);
	keys_destroy(&trace->ids);
	free(trace);
}

int vramp_trace_info(const struct vramp_trace *trace, struct vramp_trace_info *info)
{
	if (!trace)
		return fail(EINVAL, "the trace is NULL");
	return abi_write(info, &trace->info, sizeof(trace->info));
}

int vramp_trace_page(const struct vramp_trace *trace, uint32_t page,
		     struct vramp_trace_page *result)
{
	struct vramp_trace_page ours = { 0 };
	const struct known_page *known;

	if (!trace || page >= trace->info.pages)
		return fail(EINVAL, "the trace is NULL, or has no page %u", page);
	known = &trace->pages[page];
	ours.kind = known->facts.kind;
	ours.key = known->facts.key;
	ours.label = known->label;
	ours.bytes = known->facts.bytes;
	memcpy(ours.tier_bytes, known->facts.tier_bytes, sizeof(ours.tier_bytes));
	return abi_write(result, &ours, sizeof(ours));
}

static void place_earlier(struct vramp_trace *trace, struct vramp_trace_event *event)
{
	const struct earlier *earlier = &trace->earlier[trace->at.earlier++];
	uint64_t bytes = earlier_bytes(trace, earlier);

	trace->at.resident[earlier->tier] += earlier->flags ? 0 : bytes;
	*event = (struct vramp_trace_event){ .kind = VRAMP_TRACE_PLACE,
					     .tier = earlier->tier,
					     .flags = earlier->flags | VRAMP_TRACE_EARLIER,
					     .page = earlier->page,
					     .owner = trace->at.owners[0],
					     .time_ns = trace->info.first_ns,
					     .bytes = bytes,
					     .address = earlier->address,
					     .resident_bytes = trace->at.resident[earlier->tier] };
}

static int read_event(struct vramp_trace *trace, struct vramp_trace_event *event)
{
	int ret;

	if (trace->at.earlier < trace->earlier_count) {
		place_earlier(trace, event);
		return 0;
	}
	do
		ret = next_event(trace, event);
	while (!ret && event->kind == TRACE_NOTE_RESIDENT);
	if (ret == END || ret == -EBADMSG)
		return fail(EIO, "the trace was changed while it was being read");
	return ret;
}

int vramp_trace_read(struct vramp_trace *trace, struct vramp_trace_event *events, size_t capacity,
		     size_t event_size, size_t *count)
{
	if (!trace || !count || (capacity && !events))
		return fail(EINVAL, "the trace, or the place for its events, is NULL");
	if (capacity && abi_check_size(event_size))
		return -EINVAL;
	for (*count = 0; *count < capacity && trace->at.events < trace->info.events; ++*count) {
		struct vramp_trace_event event;
		int ret = read_event(trace, &event);

		if (ret)
			return ret;
		abi_write_element(events, event_size, *count, &event, sizeof(event));
		trace->at.events++;
	}
	return 0;
}
