// SPDX-License-Identifier: MIT
/* The loop that an inference engine would run, with a delay or a read-back for its kernels. */
#include <inttypes.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/stream/job.h"
#include "tools/stream/progress.h"

static int run_step(struct job *job, size_t step, size_t first)
{
	size_t count = job->layout.step_sizes[step];
	struct vramp_acquire_options options = { .size = sizeof(options),
						 .stream = job->stream,
						 .owner = "stream" };
	uint64_t addresses[STEP_MOST_TENSORS], lease, bytes = 0;
	int status = 0;

	for (size_t i = first; i < first + count; i++)
		bytes += job->layout.tensors[i].bytes;
	if (vramp_acquire(job->cache, job->layout.keys + first, count, &options, &lease, addresses))
		return pass_failure();
	if (job->compute)
		status = compute_queue(job->compute, step);
	if (job->verifier && !status)
		status = verifier_read(job->verifier, first, count, addresses);
	if (vramp_release(job->cache, lease) && !status)
		status = pass_failure();
	progress_advance(bytes);
	return status;
}

static int run_steps(struct job *job)
{
	const struct layout *layout = &job->layout;

	progress_start(layout->info.bytes, "pass %zu of %" PRIu64, job->passes_done + 1,
		       job->request.passes);
	for (size_t step = 0, first = 0; step < layout->steps;
	     first += layout->step_sizes[step++]) {
		if (interrupted())
			return 0;
		if (run_step(job, step, first))
			return EXIT_FAILURE;
	}
	if (job->verifier)
		return verifier_end_pass(job->verifier);
	return vramp_stream_wait(job->device, job->stream, 0) ? pass_failure() : 0;
}

/* Counts only if it is whole and, with --verify, found right. */
static int run_pass(struct job *job)
{
	struct vramp_stats stats = { .size = sizeof(stats) };
	double start = seconds_now(), seconds;

	if (run_steps(job))
		return EXIT_FAILURE;
	seconds = seconds_now() - start;
	if (vramp_stats(job->cache, &stats))
		return pass_failure();
	if (job->verifier && !interrupted() && verifier_compare(job->verifier, job->passes_done))
		return EXIT_FAILURE;
	if (interrupted())
		return 0;
	job->passes[job->passes_done++] = (struct pass){
		.seconds = seconds,
		.bytes_uploaded = stats.bytes_uploaded - job->stats.bytes_uploaded,
		.bytes_read = stats.bytes_read - job->stats.bytes_read,
	};
	job->stats = stats;
	return 0;
}

int job_run_passes(struct job *job)
{
	int status = 0;

	job->passes = must(calloc(job->request.passes, sizeof(*job->passes)));
	job->stats.size = sizeof(job->stats);
	if (vramp_stats(job->cache, &job->stats))
		return library_failure();
	while (!status && job->passes_done < job->request.passes && !interrupted())
		status = run_pass(job);
	progress_erase();
	if (!status && job->passes_done < job->request.passes)
		notice("interrupted after %zu of %" PRIu64 " passes", job->passes_done,
		       job->request.passes);
	return status;
}
