// SPDX-License-Identifier: MIT
#include "tools/replay/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/exact_io.h"
#include "base/numbers.h"
#include "tools/command.h"

static int spool_failure(const struct spool *spool)
{
	return failure("cannot keep the trace in a temporary file in %s: %m; set TMPDIR to a "
		       "folder with room for %zu bytes a request",
		       spool->folder, sizeof(struct vramp_request));
}

int spool_open(struct spool *spool)
{
	const char *folder = getenv("TMPDIR");
	char *path;
	int status = 0;

	*spool = (struct spool){ .folder = folder && *folder ? folder : P_tmpdir };
	path = must_format("%s/vramp-XXXXXX", spool->folder);
	spool->fd = mkostemp(path, O_CLOEXEC);
	if (spool->fd < 0)
		status = spool_failure(spool);
	else
		unlink(path);
	free(path);
	return status;
}

void spool_close(struct spool *spool)
{
	close(spool->fd);
}

static int store(const struct spool *spool, uint64_t first, const struct vramp_request *requests,
		 size_t count)
{
	errno = -write_exactly(spool->fd, requests, count * sizeof(*requests),
			       first * sizeof(*requests));
	return errno ? spool_failure(spool) : 0;
}

static int load(const struct spool *spool, uint64_t first, struct vramp_request *requests,
		size_t count)
{
	errno = -read_exactly(spool->fd, requests, count * sizeof(*requests),
			      first * sizeof(*requests));
	return errno ? spool_failure(spool) : 0;
}

int spool_append(void *spool, const struct vramp_request *requests, size_t count)
{
	struct spool *to = spool;

	to->requests += count;
	return store(to, to->requests - count, requests, count);
}

int spool_foresee(struct spool *spool, uint32_t pages)
{
	struct vramp_request *batch = must(calloc(BATCH_REQUESTS, sizeof(*batch)));
	uint64_t *next_uses = must(calloc(pages, sizeof(*next_uses)));
	int status = 0;

	for (uint32_t page = 0; page < pages; page++)
		next_uses[page] = VRAMP_NEVER;
	for (uint64_t first = spool->requests; !status && first;) {
		size_t count = min_u64(first, BATCH_REQUESTS);

		first -= count;
		status = load(spool, first, batch, count);
		if (status)
			break;
		for (size_t i = count; i--;) {
			batch[i].next_use = next_uses[batch[i].page];
			next_uses[batch[i].page] =
				batch[i].flags & VRAMP_REQUEST_FORGET ? VRAMP_NEVER : first + i;
		}
		status = store(spool, first, batch, count);
	}
	free(next_uses);
	free(batch);
	return status;
}

int spool_play(const struct spool *spool, batch_fn take, void *context)
{
	struct vramp_request *batch = must(calloc(BATCH_REQUESTS, sizeof(*batch)));
	int status = 0;

	for (uint64_t first = 0; !status && first < spool->requests; first += BATCH_REQUESTS) {
		size_t count = min_u64(spool->requests - first, BATCH_REQUESTS);

		status = load(spool, first, batch, count);
		if (!status)
			status = take(context, batch, count);
	}
	free(batch);
	return status;
}
