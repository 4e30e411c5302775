// SPDX-License-Identifier: MIT
#include "tools/stream/compute.h"

#include <string.h>
#include <time.h>

#include "tools/command.h"
#include "tools/stream/progress.h"
#include "tools/units.h"

struct share {
	struct compute *compute;
	uint64_t ns;
};

struct compute {
	struct vramp_device *device;
	uint64_t stream;
	struct busy_kernel *kernel; /* NULL unless the device is CUDA's */
	struct share *shares;	    /* one a step */
	double owed;		    /* seconds; the stream's */
};

int compute_open(const struct layout *layout, uint64_t ns, struct vramp_device *device,
		 uint64_t stream, struct compute **result)
{
	struct vramp_device_info info = { .size = sizeof(info) };
	struct compute *compute = *result = must(malloc(sizeof(*compute)));
	uint64_t bytes = 0, given = 0;

	*compute = (struct compute){
		.device = device,
		.stream = stream,
		.shares = must(calloc(layout->steps + 1, sizeof(struct share))),
	};
	for (size_t step = 0, tensor = 0; step < layout->steps; step++) {
		uint64_t so_far;

		for (size_t left = layout->step_sizes[step]; left; left--)
			bytes += padded_size(&layout->tensors[tensor++]);
		so_far = (uint64_t)((unsigned __int128)ns * bytes / layout->padded_bytes);
		compute->shares[step] = (struct share){ compute, so_far - given };
		given = so_far;
	}
	if (vramp_device_info(device, &info))
		return library_failure();
#ifdef HAVE_CUDA
	if (!strncmp(info.name, "cuda:", strlen("cuda:")))
		return busy_kernel_load((int)strtol(info.name + strlen("cuda:"), NULL, 10),
					&compute->kernel);
#endif
	return 0;
}

void compute_free(struct compute *compute)
{
	if (!compute)
		return;
#ifdef HAVE_CUDA
	busy_kernel_free(compute->kernel);
#endif
	free(compute->shares);
	free(compute);
}

/* Runs on the stream. What a step oversleeps is taken off the next ones of its pass. */
static void sleep_share(void *argument)
{
	const struct share *share = argument;
	struct compute *compute = share->compute;

	if (share == compute->shares)
		compute->owed = 0;
	compute->owed += (double)share->ns / SECOND;
	while (compute->owed > 0) {
		uint64_t ns = (uint64_t)(compute->owed * SECOND);
		double start = seconds_now();

		nanosleep(&(struct timespec){ (time_t)(ns / SECOND), (long)(ns % SECOND) }, NULL);
		compute->owed -= seconds_now() - start;
	}
}

int compute_queue(struct compute *compute, size_t step)
{
	struct share *share = &compute->shares[step];

#ifdef HAVE_CUDA
	if (compute->kernel)
		return busy_kernel_launch(compute->kernel, compute->stream, share->ns);
#endif
	if (vramp_stream_call(compute->device, compute->stream, sleep_share, share))
		return pass_failure();
	return 0;
}
