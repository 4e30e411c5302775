// SPDX-License-Identifier: MIT
#include "tools/bench/link.h"

#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/memory.h"
#include "tools/units.h"

struct host_link {
	struct link link;
	char *memory; /* the source, then the destination */
};

static void host_copy(struct link *link)
{
	char *memory = ((struct host_link *)link)->memory;

	memcpy(memory + link->bytes, memory, link->bytes);
}

static void *host_copy_back(void *argument)
{
	struct host_link *host = argument;
	uint64_t half = host->link.bytes / 2;

	return memcpy(host->memory + half, host->memory + host->link.bytes + half, half);
}

static void host_copy_both_ways(struct link *link)
{
	char *memory = ((struct host_link *)link)->memory;
	pthread_t thread;

	if (pthread_create(&thread, NULL, host_copy_back, link))
		exit(failure("cannot measure the link: no thread could be started"));
	memcpy(memory + link->bytes, memory, link->bytes / 2);
	pthread_join(thread, NULL);
}

static void host_close(struct link *link)
{
	free(((struct host_link *)link)->memory);
	free(link);
}

static struct link *host_link_open(uint64_t bytes)
{
	struct host_link *host = must(malloc(sizeof(*host)));

	host->memory = must(aligned_alloc(2 * MIB, 2 * bytes));
	host->link = (struct link){
		"memcpy",  bytes, (uintptr_t)host->memory + bytes, host_copy, host_copy_both_ways,
		host_close
	};
	madvise(host->memory, 2 * bytes, MADV_HUGEPAGE);
	memset(host->memory, 1, 2 * bytes);
	return &host->link;
}

struct link *link_open(const struct bench *bench)
{
	uint64_t bytes = bench->quick ? 4 * MIB : 512 * MIB;
	const char *name = bench->info.name;

	if (is_host_memory(&bench->info))
		return host_link_open(bytes);
#ifdef HAVE_CUDA
	if (!strncmp(name, "cuda:", strlen("cuda:")))
		return cuda_link_open((int)strtol(name + strlen("cuda:"), NULL, 10), bytes);
#endif
	exit(failure("no way is known to measure the link to %s", name));
}

static double rate_of(void (*copy)(struct link *link), struct link *link)
{
	double start = seconds_now();

	copy(link);
	return link->bytes / (seconds_now() - start);
}

double link_rate(struct link *link)
{
	return rate_of(link->copy, link);
}

double link_two_way_rate(struct link *link)
{
	return rate_of(link->copy_both_ways, link);
}

/* What a loader with no pinned memory gets, which is the figure that staging has to beat. */
void bench_link(struct bench *bench)
{
	struct result *result = bench_result(bench, "a copy from ordinary memory");
	struct link *link = link_open(bench);
	void *source = memset(must(malloc(link->bytes)), 1, link->bytes);
	double ceiling = 0;

	for (int round = 0; round < 5; round++) {
		double start;

		ceiling = fmax(ceiling, link_rate(link));
		start = seconds_now();
		check(vramp_stream_write(bench->device, VRAMP_NO_STREAM, link->destination, source,
					 link->bytes));
		result->value = fmax(result->value, link->bytes / (seconds_now() - start));
	}
	result->unit = UNIT_BYTES_PER_SECOND;
	result_beside(result, link->name, ceiling);
	free(source);
	link->close(link);
}
