/* SPDX-License-Identifier: MIT */
/* What `peak` and `report` both say of a dump. The peak and the packing are the library's. */
#ifndef TOOLS_PEAK_ANALYSIS_H
#define TOOLS_PEAK_ANALYSIS_H

#include "tools/peak/dump.h"

#define MOST_SHORTAGES_TOLD 8

/* Bytes that are in use without a break, at the positions [from, to). */
struct span {
	uint32_t from, to;
	uint32_t buffer; /* that began it */
	uint32_t group;	 /* the first buffer of those that share these bytes */
};

struct site_total {
	uint32_t site, buffers;
	uint64_t bytes;
};

/* What is live at one position. */
struct census {
	uint64_t bytes;
	size_t buffers;
	struct site_total *sites; /* largest first; to free() */
	size_t site_count;
};

struct analysis {
	struct dump dump;
	struct vramp_heap_info heap;
	struct vramp_peak *peak;
	struct vramp_peak_info info;
	const struct vramp_peak_buffer *buffers;
	size_t buffer_count;
	uint64_t *timeline;	 /* the bytes live at each position, if asked for */
	LIST(struct span) spans; /* by `from` */
	struct census at_start, at_peak;

	bool is_packed;
	uint64_t packed_bytes; /* what the planner would need */
};

/* Reads the file. Returns an exit status; call analysis_close() either way. */
int analyse(struct analysis *analysis, const struct dump_options *options, bool with_timeline);
void analysis_close(struct analysis *analysis);

struct census census_at(const struct analysis *analysis, uint32_t position);
/* When the position was reached, by the format's clock. */
int64_t time_at(const struct analysis *analysis, uint32_t position);

static inline uint64_t reclaimable_bytes(const struct analysis *analysis)
{
	return analysis->info.allocated_bytes > analysis->packed_bytes
		       ? analysis->info.allocated_bytes - analysis->packed_bytes
		       : 0;
}

/* The latest shortages are those that are told of. */
static inline size_t first_shortage(const struct dump *dump)
{
	size_t count = dump->shortages.count;

	return count > MOST_SHORTAGES_TOLD ? count - MOST_SHORTAGES_TOLD : 0;
}

/* repack.c: sets `packed_bytes`, or notes why not. */
void repack(struct analysis *analysis);

/* summary.c */
json_t *summary_json(const struct analysis *analysis, size_t most_buffers);
void print_summary(const struct analysis *analysis, size_t most_rows);

#endif
