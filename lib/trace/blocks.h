/* SPDX-License-Identifier: MIT */
/* The blocks of a trace file that can be read, oldest first, as they stood when it was opened. */
#ifndef TRACE_BLOCKS_H
#define TRACE_BLOCKS_H

#include <stdbool.h>

#include "base/trace_format.h"

#define MOST_RING_BLOCKS 1024

struct blocks {
	struct trace_header header; /* its strings are terminated */
	uint64_t count;
	uint64_t events_before;
	bool wrapped;
	bool cut;

	int fd;
	uint64_t file_bytes;
	uint64_t last_used; /* of a whole recording's last block */
	/* A ring's blocks, newest first; or the one last read. */
	struct trace_block *copies[MOST_RING_BLOCKS];
};

/* Call blocks_close() even after a failure. */
int blocks_open(struct blocks *blocks, const char *path);
void blocks_close(struct blocks *blocks);

/* Valid until the next call. -EBADMSG, with no message: that is not the block. */
int blocks_get(struct blocks *blocks, uint64_t index, const struct trace_record **records,
	       size_t *count);

#endif
