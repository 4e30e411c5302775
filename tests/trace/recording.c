// SPDX-License-Identifier: MIT
#include "tests/trace/recording.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static char scratch[PATH_MAX];

int enter_scratch(void **state)
{
	(void)state;
	snprintf(scratch, sizeof(scratch), "%s/vramp-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

int leave_scratch(void **state)
{
	(void)state;
	return nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void check_places(const struct recording *recording)
{
	uint64_t(*addresses)[2] = calloc(recording->info.pages + 1, sizeof(*addresses));
	uint64_t resident[2] = { recording->info.unnamed_bytes[0],
				 recording->info.unnamed_bytes[1] };

	assert_non_null(addresses);
	for (size_t i = 0; i < recording->info.events; i++) {
		const struct vramp_trace_event *event = &recording->events[i];
		uint64_t bytes = event->flags & VRAMP_TRACE_IN_POOL ? 0 : event->bytes;
		uint64_t *address;

		assert_true(!i || event->time_ns >= event[-1].time_ns);
		if (event->kind > VRAMP_TRACE_MOVE)
			continue;
		address = &addresses[event->page][event->tier];
		if (event->kind == VRAMP_TRACE_PLACE)
			assert_int_equal(*address, 0);
		else
			assert_int_equal(*address, event->previous_address ?: event->address);
		*address = event->kind == VRAMP_TRACE_EVICT ? 0 : event->address;
		if (event->kind == VRAMP_TRACE_PLACE)
			resident[event->tier] += bytes;
		if (event->kind == VRAMP_TRACE_EVICT)
			resident[event->tier] -= bytes;
		if (event->kind >= VRAMP_TRACE_PLACE)
			assert_int_equal(event->resident_bytes, resident[event->tier]);
	}
	free(addresses);
}

void recording_read(struct recording *recording, const char *path)
{
	size_t count;

	recording->info.size = sizeof(recording->info);
	assert_ok(vramp_trace_open(path, &recording->trace));
	assert_ok(vramp_trace_info(recording->trace, &recording->info));
	recording->events = calloc(recording->info.events + 1, sizeof(*recording->events));
	assert_ok(vramp_trace_read(recording->trace, recording->events, recording->info.events + 1,
				   sizeof(*recording->events), &count));
	assert_int_equal(count, recording->info.events);
	check_places(recording);
}

void recording_free(struct recording *recording)
{
	vramp_trace_close(recording->trace);
	free(recording->events);
}

struct vramp_trace_page recording_page(const struct recording *recording, uint32_t page)
{
	struct vramp_trace_page result = { .size = sizeof(result) };

	assert_ok(vramp_trace_page(recording->trace, page, &result));
	return result;
}

uint64_t recording_count(const struct recording *recording, uint32_t kind, uint32_t tier)
{
	uint64_t count = 0;

	for (size_t i = 0; i < recording->info.events; i++)
		count += recording->events[i].kind == kind && recording->events[i].tier == tier;
	return count;
}

uint64_t recording_bytes(const struct recording *recording, uint32_t kind)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < recording->info.events; i++)
		bytes += recording->events[i].kind == kind ? recording->events[i].bytes : 0;
	return bytes;
}

const struct vramp_trace_event *recording_find(const struct recording *recording, uint32_t kind,
					       uint32_t reason)
{
	for (size_t i = 0; i < recording->info.events; i++) {
		const struct vramp_trace_event *event = &recording->events[i];

		if (event->kind == kind && (!reason || event->reason == reason))
			return event;
	}
	fail_msg("no %s for %s", vramp_trace_kind_name(kind),
		 vramp_trace_reason_name(reason) ?: "any reason");
	abort();
}

void close_cache(struct rig *rig)
{
	assert_ok(vramp_cache_close(rig->cache));
	rig->cache = NULL;
}
