// SPDX-License-Identifier: MIT
/* Which events are wanted, and what each has to say. */
#include <fnmatch.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/fallbacks.h"
#include "tools/json.h"
#include "tools/trace/trace.h"
#include "tools/units.h"

/* A name such as experts[3] matches itself, though it is a pattern too. */
static bool matches(const char *pattern, const char *name)
{
	return !strcmp(pattern, name) || !fnmatch(pattern, name, 0);
}

static bool page_matches(const char *pattern, const struct trace_source *source, uint32_t number)
{
	struct vramp_trace_page page;

	if (number == VRAMP_TRACE_NO_PAGE)
		return false;
	page = source_page(source, number);
	return matches(pattern, page.label) ||
	       (page.kind == VRAMP_TRACE_PAGE && !strcasecmp(pattern, format_key(page.key).text));
}

bool filter_passes(const struct filter *filter, const struct trace_source *source,
		   const struct vramp_trace_event *event)
{
	return event->time_ns >= filter->since_ns && event->time_ns <= filter->until_ns &&
	       (!filter->kinds || filter->kinds >> event->kind & 1) &&
	       (!filter->owner || matches(filter->owner, event->owner)) &&
	       (!filter->page || page_matches(filter->page, source, event->page));
}

static void put_page(json_t *fields, struct vramp_trace_page page)
{
	if (*page.label)
		json_put(fields, "label", json_text(page.label));
	if (page.kind == VRAMP_TRACE_PAGE)
		json_put(fields, "key", json_string(format_key(page.key).text));
}

static void put_figures(json_t *fields, const struct vramp_trace_event *event)
{
	uint32_t kind = event->kind;

	if (kind <= VRAMP_TRACE_UNPIN && kind != VRAMP_TRACE_RELEASE)
		json_put(fields, "bytes", json_u64(event->bytes));
	if (event->address)
		json_put(fields, "address", json_u64(event->address));
	if (kind == VRAMP_TRACE_MOVE)
		json_put(fields, "previous_address", json_u64(event->previous_address));
	if (kind == VRAMP_TRACE_BUDGET)
		json_put(fields, "budget_bytes", json_u64(event->bytes));
	if (kind == VRAMP_TRACE_PLACE || kind == VRAMP_TRACE_EVICT || kind == VRAMP_TRACE_BUDGET)
		json_put(fields, "resident_bytes", json_u64(event->resident_bytes));
	if ((kind >= VRAMP_TRACE_READ && kind <= VRAMP_TRACE_FETCH) ||
	    kind == VRAMP_TRACE_RELEASE || kind == VRAMP_TRACE_STALL)
		json_put(fields, "duration_ns", json_u64(event->duration_ns));
	if (kind == VRAMP_TRACE_LEASE || kind == VRAMP_TRACE_RELEASE)
		json_put(fields, "lease", json_u64(event->value));
	if (kind == VRAMP_TRACE_FAILURE)
		json_put(fields, "error",
			 json_string(strerrorname_np((int)event->value) ?: "unknown"));
	if (kind == VRAMP_TRACE_FALLBACK)
		json_put(fields, "fallback", json_string(fallback_name(event->value)));
}

json_t *event_fields(const struct trace_source *source, const struct vramp_trace_event *event)
{
	static const char *const flags[] = { "in_pool", "earlier", "prefetched", "writes" };
	json_t *fields = json_object();

	if (event->kind != VRAMP_TRACE_FALLBACK)
		json_put(fields, "tier", json_string(tier_name(event->tier)));
	if (event->page != VRAMP_TRACE_NO_PAGE)
		put_page(fields, source_page(source, event->page));
	if (event->reason)
		json_put(fields, "reason", json_string(vramp_trace_reason_name(event->reason)));
	if (*event->owner)
		json_put(fields, "owner", json_text(event->owner));
	put_figures(fields, event);
	for (size_t bit = 0; bit < ARRAY_SIZE(flags); bit++) {
		if (event->flags >> bit & 1)
			json_put(fields, flags[bit], json_true());
	}
	return fields;
}
