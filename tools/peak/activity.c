// SPDX-License-Identifier: MIT
#include "tools/peak/activity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <vramp/page.h>
#include <vramp/replay.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/peak/dump.h"
#include "tools/units.h"

#define SLICES 400
#define LONGEST 8
#define MOST_REASONS 32
#define MOST_RELOADED 50
#define BUDGETS 16
#define MOST_REPLAYED 1000000

static const char *const policies[] = { "lru", "adaptive" };

struct page_loads {
	uint32_t page, loads;
	uint64_t bytes;
};

struct activity {
	const struct vramp_trace *trace;
	struct vramp_trace_info info;
	uint64_t hits, misses, replayed;
	struct page_loads *pages;

	uint64_t slice_ns, stalled_by_slice[SLICES];
	struct {
		uint64_t count, ns;
	} reasons[MOST_REASONS];
	struct vramp_trace_event longest[LONGEST]; /* longest first */

	uint64_t budgets[BUDGETS];
	/* Replayed at the end, one budget at a time, since each replay has a record of every page.
	 */
	LIST(struct vramp_request) requests;
};

char *page_name(const struct vramp_trace *trace, uint32_t page)
{
	struct vramp_trace_page about = { .size = sizeof(about), .label = "" };

	vramp_trace_page(trace, page, &about);
	if (*about.label)
		return must(strdup(about.label));
	if (about.kind != VRAMP_TRACE_PAGE)
		return must(strdup(about.kind == VRAMP_TRACE_POOL ? "(pool)" : "(arena)"));
	return must(strdup(format_key(about.key).text));
}

struct activity *activity_open(const struct vramp_trace *trace, const struct vramp_trace_info *info,
			       uint64_t working_set)
{
	struct activity *activity = must(calloc(1, sizeof(*activity)));

	activity->trace = trace;
	activity->info = *info;
	activity->slice_ns = (info->last_ns - info->first_ns) / SLICES + 1;
	activity->pages = must(calloc((size_t)info->pages + 1, sizeof(*activity->pages)));
	for (uint32_t i = 0; i < info->pages; i++) {
		struct vramp_trace_page page = { .size = sizeof(page) };

		vramp_trace_page(trace, i, &page);
		activity->pages[i] = (struct page_loads){ .page = i, .bytes = page.bytes };
	}
	for (size_t i = 0; i < BUDGETS; i++)
		activity->budgets[i] = (working_set / BUDGETS + 1) * (i + 1);
	return activity;
}

static void add_request(struct activity *activity, const struct vramp_trace_event *event)
{
	bool forgets = event->kind == VRAMP_TRACE_FORGET;
	struct vramp_request request = { .page = event->page,
					 .flags = forgets ? VRAMP_REQUEST_FORGET : 0,
					 .bytes = activity->pages[event->page].bytes };

	/* Only a damaged trace has a page of no bytes, or of more than a replay takes. */
	if (activity->replayed == MOST_REPLAYED || !request.bytes ||
	    request.bytes > VRAMP_PAGE_MAX_BYTES)
		return;
	activity->replayed += !forgets;
	*list_add(activity->requests) = request;
}

static void add_stall(struct activity *activity, const struct vramp_trace_event *stall)
{
	uint64_t end = stall->time_ns - activity->info.first_ns, width = activity->slice_ns;
	uint64_t start = end - min_u64(end, stall->duration_ns);
	size_t rank = LONGEST;

	for (uint64_t i = start / width; i <= end / width && i < SLICES; i++)
		activity->stalled_by_slice[i] +=
			min_u64(end, (i + 1) * width) - max_u64(start, i * width);
	activity->reasons[stall->reason < MOST_REASONS ? stall->reason : 0].count++;
	activity->reasons[stall->reason < MOST_REASONS ? stall->reason : 0].ns +=
		stall->duration_ns;
	for (; rank && stall->duration_ns > activity->longest[rank - 1].duration_ns; rank--) {
		if (rank < LONGEST)
			activity->longest[rank] = activity->longest[rank - 1];
	}
	if (rank < LONGEST)
		activity->longest[rank] = *stall;
}

void activity_add(struct activity *activity, const struct vramp_trace_event *event)
{
	if (event->kind == VRAMP_TRACE_STALL)
		add_stall(activity, event);
	if (event->tier != VRAMP_TIER_DEVICE || event->page >= activity->info.pages)
		return;
	activity->pages[event->page].loads += event->kind == VRAMP_TRACE_PLACE;
	activity->hits += event->kind == VRAMP_TRACE_HIT;
	activity->misses += event->kind == VRAMP_TRACE_MISS;
	if (event->kind == VRAMP_TRACE_HIT || event->kind == VRAMP_TRACE_MISS ||
	    event->kind == VRAMP_TRACE_FORGET)
		add_request(activity, event);
}

static json_t *name_json(const struct activity *activity, uint32_t page)
{
	char *name = page < activity->info.pages ? page_name(activity->trace, page) : NULL;
	json_t *text = json_text(name ?: "");

	free(name);
	return text;
}

static const char *reason_name(uint32_t reason)
{
	return vramp_trace_reason_name(reason) ?: "other";
}

static void put_stalls(json_t *report, const struct activity *activity)
{
	json_t *slices = json_array(), *reasons = json_array(), *longest = json_array();
	uint64_t count = 0, ns = 0;

	for (size_t i = 0; i < SLICES; i++)
		json_array_append_new(slices, json_u64(activity->stalled_by_slice[i]));
	for (uint32_t i = 0; i < MOST_REASONS; i++) {
		count += activity->reasons[i].count;
		ns += activity->reasons[i].ns;
		if (activity->reasons[i].count)
			json_array_append_new(
				reasons, json_pack("{ss so so}", "reason", reason_name(i), "count",
						   json_u64(activity->reasons[i].count), "ns",
						   json_u64(activity->reasons[i].ns)));
	}
	for (size_t i = 0; i < LONGEST && activity->longest[i].duration_ns; i++) {
		const struct vramp_trace_event *stall = &activity->longest[i];

		json_array_append_new(longest, json_pack("{ss so so so so}", "reason",
							 reason_name(stall->reason), "owner",
							 json_text(stall->owner), "page",
							 name_json(activity, stall->page), "at_ns",
							 json_u64(stall->time_ns), "ns",
							 json_u64(stall->duration_ns)));
	}
	json_put(report, "stall_count", json_u64(count));
	json_put(report, "stalled_ns", json_u64(ns));
	json_put(report, "first_ns", json_u64(activity->info.first_ns));
	json_put(report, "slice_ns", json_u64(activity->slice_ns));
	json_put(report, "stalled_by_slice", slices);
	json_put(report, "stalls_by_reason", reasons);
	json_put(report, "longest_stalls", longest);
}

static int compare_loads(const void *a, const void *b)
{
	const struct page_loads *x = a, *y = b;

	return compare_u64(y->loads, x->loads)	 ?:
	       compare_u64(y->bytes, x->bytes) ?:
						 compare_u64(x->page, y->page);
}

static json_t *reloaded_json(struct activity *activity)
{
	json_t *list = json_array();

	qsort(activity->pages, activity->info.pages, sizeof(*activity->pages), compare_loads);
	for (const struct page_loads *page = activity->pages;
	     page < activity->pages + min_u64(activity->info.pages, MOST_RELOADED) &&
	     page->loads > 1;
	     page++)
		json_array_append_new(list, json_pack("{so so so}", "name",
						      name_json(activity, page->page), "bytes",
						      json_u64(page->bytes), "reloads",
						      json_u64(page->loads - 1)));
	return list;
}

static uint64_t misses_with(const struct activity *activity, const char *policy, uint64_t budget)
{
	struct vramp_replay_options options = {
		.size = sizeof(options),
		.budget = budget,
		.policy = policy,
		.seed = activity->info.seed,
	};
	struct vramp_replay_stats stats = { .size = sizeof(stats) };
	struct vramp_replay *replay;

	if (vramp_replay_open(&options, &replay) ||
	    vramp_replay_feed(replay, activity->requests.at, activity->requests.count,
			      sizeof(*activity->requests.at)))
		exit(library_failure());
	vramp_replay_stats(replay, &stats);
	vramp_replay_close(replay);
	return stats.misses;
}

static json_t *finish_curve(struct activity *activity)
{
	json_t *budgets = json_array(), *curves = json_object();

	for (size_t i = 0; i < BUDGETS && activity->replayed; i++)
		json_array_append_new(budgets, json_u64(activity->budgets[i]));
	for (size_t policy = 0; policy < ARRAY_SIZE(policies); policy++) {
		json_t *misses = json_array();

		for (size_t i = 0; i < BUDGETS && activity->replayed; i++)
			json_array_append_new(misses,
					      json_u64(misses_with(activity, policies[policy],
								   activity->budgets[i])));
		json_put(curves, policies[policy], misses);
	}
	return json_pack("{so so so}", "requests", json_u64(activity->replayed), "budgets", budgets,
			 "misses", curves);
}

json_t *activity_finish(struct activity *activity)
{
	json_t *report = json_object();

	json_put(report, "hits", json_u64(activity->hits));
	json_put(report, "misses", json_u64(activity->misses));
	put_stalls(report, activity);
	json_put(report, "reloaded", reloaded_json(activity));
	json_put(report, "curve", finish_curve(activity));
	free(activity->requests.at);
	free(activity->pages);
	free(activity);
	return report;
}
