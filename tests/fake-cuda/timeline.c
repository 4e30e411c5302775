// SPDX-License-Identifier: MIT
/*
 * When work ends in real time. It starts when a GPU would have started it, however late its
 * stream's thread has woken, so that a late wake delays only the news and never adds up.
 */
#include "tests/fake-cuda/fake.h"

/* About what a large GPU's memory has over its link. */
#define MOVE_SPEEDUP 25

uint64_t timeline_link_ns(int direction, uint64_t bytes, uint64_t copies)
{
	unsigned __int128 rate = fake.config.real_link;

	if (!rate)
		return 0;
	rate *= direction == MOVE ? MOVE_SPEEDUP : 1;
	return (uint64_t)((unsigned __int128)bytes * SECOND / rate) + copies * fake.config.copy_ns;
}

uint64_t timeline_end(struct mark mark)
{
	if (!mark.stream || !mark.number)
		return 0;
	return mark.stream->ends[mark.number - 1];
}

uint64_t timeline_start(CUstream stream, const struct work *work)
{
	uint64_t start = max_u64(work->queued_at, stream->let_go_at);

	start = max_u64(start, timeline_end((struct mark){ stream, stream->done, 0 }));
	return work->kind == WORK_WAIT ? max_u64(start, timeline_end(work->awaited)) : start;
}

uint64_t timeline_use_link(CUcontext context, int direction, uint64_t start, uint64_t ns)
{
	uint64_t *free_at = &context->link_free_at[direction];

	if (!ns)
		return start;
	fake.stats.upload_ns += direction == UPLOAD ? ns : 0;
	*free_at = max_u64(*free_at, start) + ns;
	return *free_at;
}

void timeline_finish(CUstream stream, uint64_t end)
{
	while (clock_now() < end && !fake.sticky)
		clock_wait(&stream->wake, &fake.lock, end);
	if (!stream->done || is_power_of_two(stream->done)) {
		stream->ends = reallocarray(stream->ends, max_u64(2 * stream->done, 1),
					    sizeof(*stream->ends));
		if (!stream->ends)
			violation("out of memory");
	}
	stream->ends[stream->done] = min_u64(end, clock_now());
}
