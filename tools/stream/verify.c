// SPDX-License-Identifier: MIT
#include "tools/stream/verify.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/stream/progress.h"

#define BUFFER_BYTES (4 * MIB)

struct verifier {
	const struct layout *layout;
	struct vramp_device *device;
	uint64_t stream;

	/* Pinned, or the driver would block in each read. Tensors pass through it end to end. */
	void *buffer;
	uint64_t filled; /* by the reads that are queued */

	/* The stream's, during a pass. */
	XXH3_state_t *state;
	size_t tensor; /* being hashed */
	uint64_t hashed;
	uint64_t *found; /* on the device, in this pass */

	uint64_t *expected; /* from the files */
};

int verifier_open(const struct layout *layout, struct vramp_device *device, uint64_t stream,
		  struct verifier **result)
{
	struct verifier *verifier = *result = must(malloc(sizeof(*verifier)));

	*verifier = (struct verifier){
		.layout = layout,
		.device = device,
		.stream = stream,
		.state = must(XXH3_createState()),
		.found = must(calloc(layout->count + 1, sizeof(uint64_t))),
		.expected = must(calloc(layout->count + 1, sizeof(uint64_t))),
	};
	XXH3_64bits_reset(verifier->state);
	return vramp_host_alloc(device, BUFFER_BYTES, &verifier->buffer) ? library_failure() : 0;
}

void verifier_free(struct verifier *verifier)
{
	if (!verifier)
		return;
	vramp_host_free(verifier->device, verifier->buffer);
	XXH3_freeState(verifier->state);
	free(verifier->found);
	free(verifier->expected);
	free(verifier);
}

static uint64_t take_hash(struct verifier *verifier)
{
	uint64_t hash = XXH3_64bits_digest(verifier->state);

	XXH3_64bits_reset(verifier->state);
	return hash;
}

/* Runs on the stream, as a kernel would. The buffer is full, or ends with the last tensor. */
static void hash_buffer(void *argument)
{
	struct verifier *verifier = argument;
	const struct layout *layout = verifier->layout;
	uint64_t at = 0;

	for (; verifier->tensor < layout->count; verifier->tensor++) {
		uint64_t left = layout->tensors[verifier->tensor].bytes - verifier->hashed;
		uint64_t bytes = min_u64(left, BUFFER_BYTES - at);

		XXH3_64bits_update(verifier->state, (char *)verifier->buffer + at, bytes);
		verifier->hashed += bytes;
		at += bytes;
		if (bytes < left)
			break;
		verifier->found[verifier->tensor] = take_hash(verifier);
		verifier->hashed = 0;
	}
}

static int queue_hashing(struct verifier *verifier)
{
	verifier->filled = 0;
	if (vramp_stream_call(verifier->device, verifier->stream, hash_buffer, verifier))
		return pass_failure();
	return 0;
}

int verifier_read(struct verifier *verifier, size_t first, size_t count, const uint64_t *addresses)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t total = verifier->layout->tensors[first + i].bytes;

		for (uint64_t done = 0, bytes; done < total; done += bytes) {
			if (verifier->filled == BUFFER_BYTES && queue_hashing(verifier))
				return EXIT_FAILURE;
			bytes = min_u64(total - done, BUFFER_BYTES - verifier->filled);
			if (vramp_stream_read(verifier->device, verifier->stream,
					      (char *)verifier->buffer + verifier->filled,
					      addresses[i] + done, bytes))
				return pass_failure();
			verifier->filled += bytes;
		}
	}
	return 0;
}

int verifier_end_pass(struct verifier *verifier)
{
	if (queue_hashing(verifier))
		return EXIT_FAILURE;
	if (vramp_stream_wait(verifier->device, verifier->stream, 0))
		return pass_failure();
	verifier->tensor = 0;
	return 0;
}

static int hash_files(struct verifier *verifier)
{
	const struct layout *layout = verifier->layout;

	progress_start(layout->info.bytes, "checking the files");
	for (size_t i = 0; i < layout->count; i++) {
		const struct vramp_tensor *tensor = &layout->tensors[i];

		for (uint64_t done = 0, bytes; done < tensor->bytes && !interrupted();
		     done += bytes) {
			bytes = min_u64(tensor->bytes - done, BUFFER_BYTES);
			if (vramp_file_read(tensor->file, verifier->buffer, tensor->offset + done,
					    bytes))
				return pass_failure();
			XXH3_64bits_update(verifier->state, verifier->buffer, bytes);
			progress_advance(bytes);
		}
		verifier->expected[i] = take_hash(verifier);
	}
	return 0;
}

int verifier_compare(struct verifier *verifier, size_t pass)
{
	const struct layout *layout = verifier->layout;
	size_t wrong = 0, first = 0;

	if (!pass && hash_files(verifier))
		return EXIT_FAILURE;
	if (interrupted())
		return 0;
	for (size_t i = 0; i < layout->count; i++) {
		if (verifier->found[i] != verifier->expected[i] && !wrong++)
			first = i;
	}
	if (wrong) {
		progress_erase();
		return failure(
			"%s: tensor '%s' differs on the device in pass %zu: its checksum is "
			"%016" PRIx64 ", and the file's %016" PRIx64 "; %zu of %zu tensors "
			"differ. Unless the file is being written, this is a fault in vramp, "
			"the driver or the hardware",
			vramp_file_path(layout->tensors[first].file), layout->tensors[first].name,
			pass + 1, verifier->found[first], verifier->expected[first], wrong,
			layout->count);
	}
	return 0;
}

uint64_t verifier_checksum(const struct verifier *verifier, size_t tensor)
{
	/* What the last whole pass found, which a pass that was cut short has overwritten. */
	return verifier->expected[tensor];
}
