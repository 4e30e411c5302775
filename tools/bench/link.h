/* SPDX-License-Identifier: MIT */
/* The link's ceiling: one large copy from pinned memory to the device, with no vramp code. */
#ifndef TOOLS_BENCH_LINK_H
#define TOOLS_BENCH_LINK_H

#include "tools/bench/bench.h"

struct link {
	const char *name;
	uint64_t bytes;
	uint64_t destination;			   /* on the device */
	void (*copy)(struct link *link);	   /* and waits for it */
	void (*copy_both_ways)(struct link *link); /* half of the bytes each, at once */
	void (*close)(struct link *link);
};

struct link *link_open(const struct bench *bench);
struct link *cuda_link_open(int ordinal, uint64_t bytes);

/* Times one copy: bytes a second. */
double link_rate(struct link *link);
/* Of the two directions together. */
double link_two_way_rate(struct link *link);

#endif
