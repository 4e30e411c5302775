// SPDX-License-Identifier: MIT
#include "tools/bench/disk.h"

#include <fcntl.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/bench/workload.h"
#include "tools/command.h"

/* The shell's exit status for a program that is not installed. */
#define NOT_FOUND 127

static bool write_noise(int descriptor, uint64_t bytes)
{
	FILE *file = must(fdopen(dup(descriptor), "w"));
	void *piece = must(malloc(MIB));
	uint64_t offset = 0;

	for (; offset < bytes; offset += MIB) {
		fill_noise(piece, offset, MIB);
		if (fwrite(piece, MIB, 1, file) != 1)
			break;
	}
	free(piece);
	return !fclose(file) && offset == bytes && !fsync(descriptor);
}

void scratch_create(struct scratch *scratch, const char *folder, uint64_t bytes)
{
	char *path;

	path = must_format("%s/vramp-bench-XXXXXX", folder);
	scratch->bytes = bytes;
	scratch->descriptor = mkstemp(path);
	if (scratch->descriptor < 0 || unlink(path) || !write_noise(scratch->descriptor, bytes))
		exit(failure("cannot write %llu MiB in %s: %m; name another folder with --dir",
			     (unsigned long long)(bytes / MIB), folder));
	free(path);
	snprintf(scratch->path, sizeof(scratch->path), "/proc/self/fd/%d", scratch->descriptor);
	check(vramp_file_open(scratch->path, &scratch->file));
}

void scratch_close(struct scratch *scratch)
{
	vramp_file_close(scratch->file);
	close(scratch->descriptor);
}

bool scratch_chill(const struct scratch *scratch)
{
	size_t pages = scratch->bytes / getpagesize(), cached = 0;
	unsigned char *in_core = must(malloc(pages));
	void *map;

	posix_fadvise(scratch->descriptor, 0, 0, POSIX_FADV_DONTNEED);
	map = mmap(NULL, scratch->bytes, PROT_READ, MAP_SHARED, scratch->descriptor, 0);
	if (map == MAP_FAILED || mincore(map, scratch->bytes, in_core))
		exit(failure("cannot tell whether the scratch file is cached: %m"));
	for (size_t i = 0; i < pages; i++)
		cached += in_core[i] & 1;
	munmap(map, scratch->bytes);
	free(in_core);
	return cached <= pages / 100;
}

/* Returns fio's wait status, and all that it printed as a string to free(). */
static int run_fio(const struct scratch *scratch, const char *action, char **output)
{
	char command[320];
	size_t capacity = 0;
	FILE *fio;

	/*
	 * Disks differ in the shape of request that they like, so there are two jobs, in turn. The
	 * tunable puts fio's buffers on huge pages, as vramp's are: on small ones a request has
	 * hundreds of segments, and the ceiling can fall to a quarter.
	 */
	snprintf(command, sizeof(command),
		 "GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "
		 "fio --output-format=json --thread --filename=%s --ioengine=io_uring "
		 "--direct=1 --rw=%s --stonewall --name=small --bs=1m --iodepth=32 "
		 "--name=large --bs=4m --iodepth=16 2>&1",
		 scratch->path, action);
	fio = popen(command, "r"); /* NOLINT(cert-env33-c): no part of it is the user's text */
	if (!fio)
		exit(failure("cannot start fio: %m"));
	*output = NULL;
	if (getdelim(output, &capacity, '\0', fio) < 0) {
		free(*output);
		*output = must(strdup("it printed nothing"));
	}
	return pclose(fio);
}

/* fio's warnings come before its JSON. */
static double best_job(const char *output, const char *action)
{
	json_t *report = json_loads(strchrnul(output, '{'), JSON_DISABLE_EOF_CHECK, NULL), *job;
	double best = NAN, rate;
	size_t i;

	json_array_foreach(json_object_get(report, "jobs"), i, job) {
		if (!json_unpack(job, "{s{sF}}", action, "bw_bytes", &rate) && rate > 0)
			best = fmax(best, rate);
	}
	json_decref(report);
	return best;
}

static double measure(const struct scratch *scratch, const char *action, struct result *result)
{
	char *output;
	int status = run_fio(scratch, action, &output);
	double rate = status ? NAN : best_job(output, action);

	if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND)
		result_note(result, "fio is not installed; install it (apt-get install fio)");
	else if (isnan(rate))
		result_note(result, "fio needs io_uring and O_DIRECT (see `vramp info`): %.*s",
			    (int)strcspn(output, "\n"), output);
	free(output);
	return rate;
}

double fio_rate(const struct scratch *scratch, struct result *result)
{
	return measure(scratch, "read", result);
}

double fio_write_rate(const struct scratch *scratch, struct result *result)
{
	return measure(scratch, "write", result);
}
