// SPDX-License-Identifier: MIT
#include "tools/trace/waits.h"

#include <string.h>

#include "tools/command.h"
#include "tools/list.h"
#include "tools/text.h"
#include "tools/units.h"

/* A thread has one at a time, so only a damaged trace has more. Each stall searches them all. */
#define MOST_WAITS 1024

static bool ends(const struct vramp_trace_event *stall, const struct vramp_trace_event *wait)
{
	return wait->time_ns == stall->time_ns - stall->duration_ns &&
	       wait->reason == stall->reason && wait->owner == stall->owner;
}

void waits_follow(struct waits *waits, const struct vramp_trace_event *event)
{
	if (event->kind == VRAMP_TRACE_WAIT && waits->count == MOST_WAITS) {
		waits->overflowed = true;
	} else if (event->kind == VRAMP_TRACE_WAIT) {
		*list_add(*waits) = *event;
	}
	for (size_t i = 0; event->kind == VRAMP_TRACE_STALL && i < waits->count; i++) {
		if (ends(event, &waits->at[i])) {
			waits->count--;
			memmove(&waits->at[i], &waits->at[i + 1],
				(waits->count - i) * sizeof(*event));
			return;
		}
	}
}

void waits_note(const struct waits *waits, json_t *notes)
{
	const struct vramp_trace_event *oldest = waits->at;
	char *owner;

	if (!waits->count)
		return;
	owner = text_escape(*oldest->owner ? oldest->owner : "(unnamed)");
	json_array_append_new(
		notes,
		json_sprintf("Calls still waiting where the trace ends: %zu%s. The oldest is of "
			     "%s, for '%s', since %s after the cache opened.",
			     waits->count, waits->overflowed ? " or more" : "", owner,
			     vramp_trace_reason_name(oldest->reason) ?: "other",
			     format_seconds((double)oldest->time_ns / 1e9).text));
	free(owner);
}
