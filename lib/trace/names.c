// SPDX-License-Identifier: MIT
#include <vramp/trace.h>

#include "base/numbers.h"

static const char *const kinds[] = {
	[VRAMP_TRACE_HIT] = "hit",	     [VRAMP_TRACE_MISS] = "miss",
	[VRAMP_TRACE_PLACE] = "place",	     [VRAMP_TRACE_EVICT] = "evict",
	[VRAMP_TRACE_MOVE] = "move",	     [VRAMP_TRACE_READ] = "read",
	[VRAMP_TRACE_UPLOAD] = "upload",     [VRAMP_TRACE_WRITE_BACK] = "write-back",
	[VRAMP_TRACE_FETCH] = "fetch",	     [VRAMP_TRACE_STORE] = "store",
	[VRAMP_TRACE_PUT] = "put",	     [VRAMP_TRACE_GET] = "get",
	[VRAMP_TRACE_LEASE] = "lease",	     [VRAMP_TRACE_RELEASE] = "release",
	[VRAMP_TRACE_PIN] = "pin",	     [VRAMP_TRACE_UNPIN] = "unpin",
	[VRAMP_TRACE_WAIT] = "wait",	     [VRAMP_TRACE_STALL] = "stall",
	[VRAMP_TRACE_FAILURE] = "failure",   [VRAMP_TRACE_BUDGET] = "budget",
	[VRAMP_TRACE_FALLBACK] = "fallback", [VRAMP_TRACE_FORGET] = "forget",
};

static const char *const reasons[] = {
	[VRAMP_TRACE_FOR_ROOM] = "room",     [VRAMP_TRACE_FOR_STREAMING] = "streaming",
	[VRAMP_TRACE_FOR_GROUP] = "group",   [VRAMP_TRACE_FOR_BUDGET] = "budget",
	[VRAMP_TRACE_FOR_POOL] = "pool",     [VRAMP_TRACE_FOR_CLEAR] = "clear",
	[VRAMP_TRACE_FOR_FORGET] = "forget", [VRAMP_TRACE_FOR_UNFILLED] = "unfilled",
	[VRAMP_TRACE_FOR_TURN] = "turn",     [VRAMP_TRACE_FOR_WRITER] = "writer",
	[VRAMP_TRACE_FOR_LOAD] = "load",     [VRAMP_TRACE_FOR_UPLOAD] = "upload",
};

const char *vramp_trace_kind_name(uint32_t kind)
{
	return kind < ARRAY_SIZE(kinds) ? kinds[kind] : NULL;
}

const char *vramp_trace_reason_name(uint32_t reason)
{
	return reason < ARRAY_SIZE(reasons) ? reasons[reason] : NULL;
}
