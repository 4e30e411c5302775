/* SPDX-License-Identifier: MIT */
/* A scratch file, and the ceiling of its disk as fio measures it. */
#ifndef TOOLS_BENCH_DISK_H
#define TOOLS_BENCH_DISK_H

#include "tools/bench/bench.h"

/* It has no name in the folder, so however the process ends it leaves nothing behind. */
struct scratch {
	int descriptor;
	char path[32]; /* in /proc/self/fd, for this process and its children */
	uint64_t bytes;
	struct vramp_file *file;
};

/* Writes the noise of workload.h. `bytes` is a multiple of 1 MiB. */
void scratch_create(struct scratch *scratch, const char *folder, uint64_t bytes);
void scratch_close(struct scratch *scratch);

/* Drops the file from the page cache. False if it stays there, as on tmpfs. */
bool scratch_chill(const struct scratch *scratch);

/* Reads the file with fio: bytes a second, or NAN with the cause in the result's note. */
double fio_rate(const struct scratch *scratch, struct result *result);
/* The same for overwriting it. */
double fio_write_rate(const struct scratch *scratch, struct result *result);

#endif
