// SPDX-License-Identifier: MIT
/* `vramp peak` on generated PyTorch snapshots, whose events are about as large as real ones. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/bench/bench.h"
#include "tools/peak/analysis.h"

#define FRAMES 200
#define STACK_DEPTH 50
#define SLOTS 1024
#define SLOT_BYTES (8 * MIB)
#define BYTES_A_SECOND_GOAL (100e6 / 3)
#define MEMORY_GOAL 3

/* Memo entries, which the frames follow. */
enum word {
	ACTION,
	ADDR,
	SIZE,
	TIME_US,
	FRAME_LIST,
	ALLOC,
	FREE_REQUESTED,
	FREE_COMPLETED,
	WORDS
};

static const char *const words[WORDS] = { "action", "addr",  "size",	       "time_us",
					  "frames", "alloc", "free_requested", "free_completed" };

static void put_text(FILE *file, const char *text)
{
	fprintf(file, "\x8c%c%s", (int)strlen(text), text);
}

static void put_number(FILE *file, uint64_t number)
{
	fputs("\x8a\x06", file);
	for (int i = 0; i < 6; i++)
		putc_unlocked((uint8_t)(number >> 8 * i), file);
}

static void put_memo(FILE *file, unsigned entry)
{
	putc_unlocked('h', file);
	putc_unlocked((int)entry, file);
}

/* One frame in 25 is the user's. */
static void put_start(FILE *file)
{
	fputs("\x80\x04", file);
	for (int i = 0; i < WORDS; i++) {
		put_text(file, words[i]);
		fputs("\x94"
		      "0",
		      file);
	}
	for (int i = 0; i < FRAMES; i++) {
		fputs("}\x94(", file);
		put_text(file, "name");
		put_text(file, "forward");
		put_text(file, "filename");
		put_text(file, i % 25 ? "??" : "model.py");
		put_text(file, "line");
		put_number(file, i);
		fputs("u0", file);
	}
	fputs("}(", file);
	put_text(file, "segments");
	fputc(']', file);
	put_text(file, "device_traces");
	fputs("]]", file);
}

static void put_event(FILE *file, enum word action, uint64_t slot, uint64_t bytes, uint64_t time)
{
	const uint64_t numbers[] = {
		[ADDR] = GIB + slot * SLOT_BYTES, [SIZE] = bytes, [TIME_US] = time
	};

	fputs("}\x94(", file);
	put_memo(file, ACTION);
	put_memo(file, action);
	for (int word = ADDR; word <= TIME_US; word++) {
		put_memo(file, word);
		put_number(file, numbers[word]);
	}
	put_memo(file, FRAME_LIST);
	fputs("]\x94(", file);
	for (unsigned i = 0; i < STACK_DEPTH; i++)
		put_memo(file, WORDS + (slot + i) % FRAMES);
	fputs("eua", file);
}

/* Like training: the live blocks rise and fall, and most are short-lived. Returns the peak. */
static uint64_t put_snapshot(FILE *file, uint64_t file_bytes)
{
	uint64_t sizes[SLOTS] = { 0 }, live = 0, peak = 0;
	unsigned short random[3] = { 0 };

	put_start(file);
	for (uint64_t time = 0; time % 64 || (uint64_t)ftello(file) < file_bytes; time++) {
		uint64_t slot = time % 4 ? (uint64_t)nrand48(random) % 8 : time / 4 % SLOTS;

		if (sizes[slot]) {
			put_event(file, FREE_REQUESTED, slot, sizes[slot], time);
			put_event(file, FREE_COMPLETED, slot, sizes[slot], time);
			live -= sizes[slot];
			sizes[slot] = 0;
		} else {
			sizes[slot] = SLOT_BYTES >> nrand48(random) % 12;
			put_event(file, ALLOC, slot, sizes[slot], time);
			live += sizes[slot];
			peak = max_u64(peak, live);
		}
	}
	fputs("au.", file);
	return peak;
}

static void measure(struct bench *bench, unsigned megabytes)
{
	char path[4096];
	struct dump_options options = { .path = path };
	struct analysis analysis;
	struct result *result;
	struct rusage usage;
	uint64_t peak;
	double seconds;
	FILE *file;

	snprintf(path, sizeof(path), "%s/vramp-snapshot-XXXXXX", bench->folder);
	file = fdopen(mkstemp(path), "w");
	if (!file)
		exit(failure("cannot write %s: %m", path));
	unlink(path);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	peak = put_snapshot(file, megabytes * UINT64_C(1000000));
	if (fflush(file) || ferror(file))
		exit(failure("cannot write a snapshot in %s: %m", bench->folder));
	seconds = -(double)clock() / CLOCKS_PER_SEC;
	if (analyse(&analysis, &options, false))
		exit(EXIT_FAILURE);
	seconds += (double)clock() / CLOCKS_PER_SEC;
	if (analysis.info.bytes != peak)
		exit(failure("the snapshot's peak was misread"));
	getrusage(RUSAGE_SELF, &usage);

	result = bench_result(bench, "time, %u MB", megabytes);
	result->unit = UNIT_SECONDS;
	result->value = seconds;
	result_goal(result, AT_MOST, megabytes * 1e6 / BYTES_A_SECOND_GOAL);
	result_note(result, "processor time for %u buffers, %s", analysis.heap.buffers,
		    analysis.is_packed ? "with their packing" : "too many to pack unasked");
	result = bench_result(bench, "memory, %u MB", megabytes);
	result->unit = UNIT_BYTES;
	result->value = (double)usage.ru_maxrss * KIB;
	result_beside(result, "the file", (double)ftello(file));
	result_goal(result, bench->quick ? NO_GOAL : AT_MOST, MEMORY_GOAL);
	analysis_close(&analysis);
	fclose(file);
}

/* The smaller comes first, since the process's peak of memory only rises. */
void bench_snapshot(struct bench *bench)
{
	measure(bench, bench->quick ? 1 : 100);
	if (!bench->quick)
		measure(bench, 1000);
}
