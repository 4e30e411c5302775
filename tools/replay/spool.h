/* SPDX-License-Identifier: MIT */
/* A trace that is needed more than once, kept in a nameless temporary file and not in memory. */
#ifndef TOOLS_REPLAY_SPOOL_H
#define TOOLS_REPLAY_SPOOL_H

#include "tools/replay/reader.h"

struct spool {
	const char *folder;
	int fd;
	uint64_t requests;
};

/* Each returns an exit status. Call spool_close() only after a success. */
int spool_open(struct spool *spool);
void spool_close(struct spool *spool);

/* A batch_fn. */
int spool_append(void *spool, const struct vramp_request *requests, size_t count);

/* Fills in every request's next use. */
int spool_foresee(struct spool *spool, uint32_t pages);

/* Several threads may play at once. */
int spool_play(const struct spool *spool, batch_fn take, void *context);

#endif
