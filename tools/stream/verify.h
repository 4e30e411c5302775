/* SPDX-License-Identifier: MIT */
/*
 * --verify: hashes each tensor as it lay on the device, and again from its file by plain reads that
 * share nothing with the pager's. Functions return 0, or print why and return EXIT_FAILURE.
 */
#ifndef TOOLS_STREAM_VERIFY_H
#define TOOLS_STREAM_VERIFY_H

#include "tools/stream/layout.h"

struct verifier;

/* Free it even after a failure, once the stream has run. */
int verifier_open(const struct layout *layout, struct vramp_device *device, uint64_t stream,
		  struct verifier **result);
void verifier_free(struct verifier *verifier);

/*
 * Queues the reading and hashing of the next tensors of the pass, and never waits. So the caller
 * runs ahead of the stream, as it would after launching kernels, and a missing fence shows.
 */
int verifier_read(struct verifier *verifier, size_t first, size_t count, const uint64_t *addresses);

/* Waits for the rest of the pass's reads. */
int verifier_end_pass(struct verifier *verifier);

/*
 * Compares the pass with the files, unless an interrupt comes first. The files are read on the
 * first call and no sooner, so that the first pass finds them as cold as they were.
 */
int verifier_compare(struct verifier *verifier, size_t pass);

/* XXH3-64 of a tensor as read back, once a pass has been compared. */
uint64_t verifier_checksum(const struct verifier *verifier, size_t tensor);

#endif
