// SPDX-License-Identifier: MIT
#include "trace/blocks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/exact_io.h"
#include "base/numbers.h"

#define RECORD_BYTES sizeof(struct trace_record)
#define MOST_BLOCK_BYTES (16 * MIB) /* of a whole recording */
/* A writer that laps its reader this often leaves it with nothing. */
#define RING_ATTEMPTS 100

/* Sets how much there was before the end of the file. */
static int read_at(const struct blocks *blocks, void *data, uint64_t *bytes, uint64_t offset)
{
	size_t done;
	int ret = read_up_to(blocks->fd, data, *bytes, offset, &done);

	*bytes = done;
	return ret ? fail(EIO, "cannot read the trace: %s", strerror(-ret)) : 0;
}

static int read_header(struct blocks *blocks, struct trace_header *header, const char *path)
{
	uint64_t bytes = sizeof(*header), limit;
	struct stat status;
	int ret = read_at(blocks, header, &bytes, 0);

	if (ret)
		return ret;
	if (bytes < sizeof(header->magic) ||
	    memcmp(header->magic, VRAMP_TRACE_MAGIC, sizeof(header->magic)) != 0)
		return fail(EBADMSG, "%s is %s", path, bytes ? "not a vramp trace" : "empty");
	if (bytes >= offsetof(struct trace_header, pid) && header->version > TRACE_VERSION)
		return fail(ENOTSUP,
			    "%s is a vramp trace of version %u, and this release reads up to %d: "
			    "use a newer vramp",
			    path, header->version, TRACE_VERSION);
	if (bytes < sizeof(*header))
		return fail(EBADMSG, "%s is a vramp trace that is cut within its header", path);
	if (!header->version || header->block_bytes < 2 * RECORD_BYTES ||
	    header->block_bytes % RECORD_BYTES || header->ring_blocks > MOST_RING_BLOCKS ||
	    header->error > INT16_MAX)
		return fail(EBADMSG, "%s is a vramp trace whose header is damaged", path);
	header->name[sizeof(header->name) - 1] = '\0';
	header->device[sizeof(header->device) - 1] = '\0';
	header->policy[sizeof(header->policy) - 1] = '\0';
	if (fstat(blocks->fd, &status))
		return fail(EIO, "cannot read %s: %m", path);
	blocks->file_bytes = status.st_size;
	/* A ring is read into memory whole, and another trace a block at a time. */
	limit = header->ring_blocks ? TRACE_RING_MAX_BYTES : MOST_BLOCK_BYTES;
	if (header->block_bytes <= limit / max_u64(header->ring_blocks, 1))
		return 0;
	return fail(EBADMSG,
		    "%s is a vramp trace whose header is damaged: it passes the limit of %" PRIu64
		    " MiB for a %s",
		    path, limit / MIB, header->ring_blocks ? "ring" : "block");
}

static uint64_t offset_of(const struct blocks *blocks, uint64_t number)
{
	uint64_t ring = blocks->header.ring_blocks;

	return TRACE_HEADER_BYTES +
	       (ring ? (number - 1) % ring : number - 1) * blocks->header.block_bytes;
}

static int read_head(const struct blocks *blocks, uint64_t number, struct trace_block *head)
{
	uint64_t bytes = sizeof(*head);
	int ret = read_at(blocks, head, &bytes, offset_of(blocks, number));

	if (!ret && (bytes < sizeof(*head) || head->number != number ||
		     head->used < sizeof(*head) || head->used > blocks->header.block_bytes))
		return -EBADMSG;
	return ret;
}

/* The copy's `used` is what it holds, and `whole` whether that is all. The caller frees it. */
static int copy_block(const struct blocks *blocks, uint64_t number, struct trace_block **copy,
		      bool *whole)
{
	uint64_t offset = offset_of(blocks, number), bytes;
	struct trace_block head, after;
	int ret = read_head(blocks, number, &head);

	*copy = NULL;
	if (ret)
		return ret;
	bytes = min_u64(head.used, blocks->file_bytes - min_u64(offset, blocks->file_bytes));
	*copy = malloc(max_u64(bytes, sizeof(head)));
	if (!*copy)
		return fail_no_memory();
	ret = read_at(blocks, *copy, &bytes, offset) ?: read_head(blocks, number, &after);
	*whole = bytes == head.used;
	head.used = max_u64(bytes, sizeof(head));
	**copy = head;
	return ret;
}

static void drop_copies(struct blocks *blocks)
{
	for (size_t i = 0; i < MOST_RING_BLOCKS; i++) {
		free(blocks->copies[i]);
		blocks->copies[i] = NULL;
	}
}

/* The newest go first, since a running writer takes the oldest. A gap ends the run. */
static int copy_ring(struct blocks *blocks)
{
	const struct trace_header *header = &blocks->header;
	uint64_t span = min_u64(header->blocks, header->ring_blocks);

	blocks->cut = false;
	for (uint64_t age = 0; age < span; age++) {
		struct trace_block **copy = &blocks->copies[blocks->count];
		bool whole = false;
		int ret = copy_block(blocks, header->blocks - age, copy, &whole);

		if (ret && ret != -EBADMSG)
			return ret;
		if (ret || (!whole && blocks->count)) {
			free(*copy);
			*copy = NULL;
			if (blocks->count)
				break;
		} else {
			blocks->events_before = (*copy)->events_before;
			blocks->wrapped = (*copy)->number > 1;
			blocks->count++;
		}
		blocks->cut |= ret || !whole;
	}
	blocks->cut |= header->blocks > span &&
		       blocks->file_bytes < TRACE_HEADER_BYTES + span * header->block_bytes;
	return 0;
}

static int open_ring(struct blocks *blocks, const char *path)
{
	int ret = copy_ring(blocks);

	for (int attempt = 1; !ret && blocks->cut && attempt < RING_ATTEMPTS; attempt++) {
		struct trace_header now;

		ret = read_header(blocks, &now, path);
		if (ret || now.blocks == blocks->header.blocks)
			break;
		blocks->header.blocks = now.blocks;
		drop_copies(blocks);
		blocks->count = 0;
		ret = copy_ring(blocks);
	}
	return ret;
}

static int open_whole(struct blocks *blocks)
{
	uint64_t body = blocks->file_bytes - min_u64(blocks->file_bytes, TRACE_HEADER_BYTES);
	uint64_t present = (body + blocks->header.block_bytes - 1) / blocks->header.block_bytes;
	struct trace_block head;
	int ret;

	blocks->count = min_u64(blocks->header.blocks, present);
	blocks->cut = blocks->count < blocks->header.blocks;
	if (!blocks->count)
		return 0;
	ret = read_head(blocks, blocks->count, &head);
	blocks->last_used = ret ? 0 : head.used;
	return ret == -EBADMSG ? 0 : ret;
}

int blocks_open(struct blocks *blocks, const char *path)
{
	struct trace_header later;
	struct stat status;
	int ret;

	*blocks = (struct blocks){ .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) };
	if (blocks->fd < 0 || fstat(blocks->fd, &status))
		return fail(errno, "cannot open %s: %m", path);
	if (!S_ISREG(status.st_mode))
		return fail(EINVAL, "%s is %s: name a trace's file", path,
			    S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
	ret = read_header(blocks, &blocks->header, path);
	ret = ret ?: blocks->header.ring_blocks ? open_ring(blocks, path) : open_whole(blocks);
	/* A running writer may have added pages, and bytes, since the header was read. */
	ret = ret ?: read_header(blocks, &later, path);
	if (!ret)
		blocks->header.page_ids = later.page_ids;
	return ret;
}

void blocks_close(struct blocks *blocks)
{
	drop_copies(blocks);
	if (blocks->fd >= 0)
		close(blocks->fd);
}

static int read_block(struct blocks *blocks, uint64_t index)
{
	bool whole = false;
	int ret;

	free(blocks->copies[0]);
	ret = copy_block(blocks, index + 1, &blocks->copies[0], &whole);
	if (ret)
		return ret;
	if (index + 1 == blocks->count && blocks->copies[0]->used >= blocks->last_used)
		blocks->copies[0]->used = max_u64(blocks->last_used, sizeof(struct trace_block));
	else
		blocks->cut |= !whole;
	return 0;
}

int blocks_get(struct blocks *blocks, uint64_t index, const struct trace_record **records,
	       size_t *count)
{
	bool ring = blocks->header.ring_blocks;
	int ret = ring ? 0 : read_block(blocks, index);
	const struct trace_block *block = blocks->copies[ring ? blocks->count - 1 - index : 0];

	if (ret)
		return ret;
	*records = (const struct trace_record *)(block + 1);
	*count = block->used / RECORD_BYTES - 1;
	return 0;
}
