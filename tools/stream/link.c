// SPDX-License-Identifier: MIT
/* The link's rate, for the floor: plain copies from pinned memory, with nothing paged. */
#include <errno.h>
#include <math.h>
#include <time.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/stream/job.h"

/* Beside a copy this large its fixed cost is nothing, and the CPU's caches hold little of it. */
#define MOST_BYTES (256 * MIB)
#define FIRST_BYTES (4 * KIB)
/* A trial is a hundred times as long as a poll's nap really is. */
#define TRIAL_SECONDS 0.02
#define NAP (20 * MICROSECOND)
#define TRIALS 5

struct copies {
	void *source;
	uint64_t target;
	uint64_t most_bytes; /* of one */
};

/* It polls for itself, as a plain wait may end a 32nd late. */
static int time_upload(const struct job *job, const struct copies *copies, uint64_t bytes,
		       double *seconds)
{
	double start = seconds_now();
	int ret = 0;

	for (uint64_t part; !ret && bytes; bytes -= part) {
		part = min_u64(bytes, copies->most_bytes);
		ret = vramp_stream_write(job->device, job->stream, copies->target, copies->source,
					 part);
	}
	while (!ret &&
	       (ret = vramp_stream_wait(job->device, job->stream, VRAMP_NO_WAIT)) == -EAGAIN) {
		nanosleep(&(struct timespec){ .tv_nsec = NAP }, NULL);
		ret = 0;
	}
	*seconds = seconds_now() - start;
	return ret;
}

/* Whatever disturbs a trial slows it, so the best one counts. */
static int run_trials(struct job *job, const struct copies *copies)
{
	uint64_t bytes = FIRST_BYTES;

	for (int trials = 0; trials < TRIALS;) {
		double seconds;
		int ret = time_upload(job, copies, bytes, &seconds);

		if (ret)
			return ret;
		job->link_rate = fmax(job->link_rate, (double)bytes / seconds);
		if ((double)bytes / job->link_rate >= TRIAL_SECONDS)
			trials++;
		else
			bytes *= 2;
	}
	return 0;
}

/* The target is the one page of a cache of its own, so the job's counters and trace see nothing. */
int job_measure_link(struct job *job, uint64_t most_bytes)
{
	struct copies copies = { .most_bytes = min_u64(most_bytes, MOST_BYTES) };
	struct vramp_cache_options options = {
		.size = sizeof(options),
		.device_budget = align_up(copies.most_bytes, job->device_info.granularity),
		.host_budget = VRAMP_NO_BUDGET,
		.trace = ""
	};
	struct vramp_acquire_options acquire = { .size = sizeof(acquire), .stream = job->stream };
	struct vramp_extent last_byte = { .memory = "",
					  .bytes = 1,
					  .page_offset = copies.most_bytes - 1 };
	struct vramp_key key = { 0 };
	struct vramp_cache *cache = NULL;
	uint64_t lease;
	int status = 0;

	if (vramp_host_alloc(job->device, copies.most_bytes, &copies.source) ||
	    vramp_cache_open(job->device, &options, &cache) ||
	    vramp_define(cache, key, &last_byte, 1, sizeof(last_byte), NULL) ||
	    vramp_acquire(cache, &key, 1, &acquire, &lease, &copies.target)) {
		status = failure("cannot measure the link: %s", vramp_error_message());
	} else {
		/* Untouched memory may all be one page of zeros. */
		memset(copies.source, 1, copies.most_bytes);
		if (run_trials(job, &copies))
			status = failure("cannot measure the link: %s", vramp_error_message());
		vramp_release(cache, lease);
	}
	vramp_cache_close(cache);
	vramp_host_free(job->device, copies.source);
	return status;
}
