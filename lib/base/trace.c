// SPDX-License-Identifier: MIT
#include "base/trace.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/shared_file.h"

#define BLOCK_BYTES (256 * KIB)
/* A ring gives up a block at a time, and names its pages anew in each. */
#define RING_BLOCKS 8
#define LEAST_RING_BYTES (64 * KIB)
#define MOST_NUMBERED_FILES 100000

/* The lock tells others that the file is being written. */
static int create(const char *path)
{
	int fd = shared_file_create(AT_FDCWD, path);

	if (fd < 0)
		return fail(-fd, "cannot create the trace %s: %s", path, strerror(-fd));
	flock(fd, LOCK_EX);
	return fd;
}

static int remove_old_trace(int fd, const char *path)
{
	char magic[sizeof(VRAMP_TRACE_MAGIC) - 1];
	struct stat status;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) ||
	    (status.st_size && (read(fd, magic, sizeof(magic)) != sizeof(magic) ||
				memcmp(magic, VRAMP_TRACE_MAGIC, sizeof(magic)) != 0)))
		return fail(EEXIST, "%s is there and is no trace: name another file", path);
	if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return fail(EBUSY, "another cache is writing the trace %s: name another file",
			    path);
	if (unlink(path))
		return fail(errno, "cannot replace the trace %s: %m", path);
	return 0;
}

int trace_file_replace(const char *path)
{
	int old = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	int ret;

	if (old < 0)
		return errno == ENOENT ? create(path)
				       : fail(errno, "cannot create the trace %s: %m", path);
	ret = remove_old_trace(old, path);
	close(old);
	return ret ? ret : create(path);
}

int trace_file_add(const char *path, const char *cache_name)
{
	char first[PATH_MAX + 100], numbered[sizeof(first) + 16], name[64];
	struct stat status;
	int fd;

	snprintf(name, sizeof(name), "%s", *cache_name ? cache_name : "cache");
	for (char *letter = name; *letter; letter++) {
		if (!isascii(*letter) || !isalnum(*letter))
			*letter = '_';
	}
	if (!stat(path, &status) && S_ISDIR(status.st_mode))
		snprintf(first, sizeof(first), "%s/%s-%d.trace", path, name, getpid());
	else
		snprintf(first, sizeof(first), "%s", path);
	fd = create(first);
	for (int number = 1; fd == -EEXIST && number < MOST_NUMBERED_FILES; number++) {
		snprintf(numbered, sizeof(numbered), "%s.%d", first, number);
		fd = create(numbered);
	}
	return fd;
}

static uint64_t block_offset(const struct trace_header *header, uint64_t index)
{
	return TRACE_HEADER_BYTES + index * header->block_bytes;
}

static int take_room(struct trace_writer *writer)
{
	const struct trace_header *header = writer->header;
	void *mapping;
	int ret;

	if (!header->ring_blocks)
		return trace_supply_open(writer->fd, TRACE_HEADER_BYTES, header->block_bytes,
					 &writer->supply);
	ret = shared_file_map(writer->fd, 0, block_offset(header, header->ring_blocks), &mapping);
	if (!ret)
		writer->ring = mapping;
	return ret;
}

static int start_file(struct trace_writer *writer, uint64_t ring_bytes,
		      const struct trace_header *model)
{
	struct trace_header *header;
	void *mapping;
	int ret = shared_file_map(writer->fd, 0, TRACE_HEADER_BYTES, &mapping);

	if (ret)
		return ret;
	writer->header = header = mapping;
	*header = *model;
	header->version = TRACE_VERSION;
	header->pid = getpid();
	header->opened_unix_ns = clock_unix();
	header->block_bytes = BLOCK_BYTES;
	if (ring_bytes) {
		header->ring_blocks = RING_BLOCKS;
		header->block_bytes = align_down((ring_bytes - TRACE_HEADER_BYTES) / RING_BLOCKS,
						 sizeof(struct trace_record));
	}
	memcpy(header->magic, VRAMP_TRACE_MAGIC, sizeof(header->magic));
	return take_room(writer);
}

int trace_check_ring(uint64_t ring_bytes)
{
	if (ring_bytes && (ring_bytes < LEAST_RING_BYTES || ring_bytes > TRACE_RING_MAX_BYTES))
		return fail(EINVAL, "a trace's ring takes 64 KiB to 16 GiB, not %" PRIu64 " bytes",
			    ring_bytes);
	return 0;
}

int trace_open(struct trace_writer *writer, int fd, uint64_t ring_bytes,
	       const struct trace_header *header)
{
	int ret;

	*writer = (struct trace_writer){ .fd = fd };
	ret = start_file(writer, ring_bytes, header);
	if (!ret)
		return 0;
	trace_close(writer);
	return fail(-ret, "cannot set aside %" PRIu64 " bytes for the trace: %s",
		    max_u64(ring_bytes, TRACE_HEADER_BYTES), strerror(-ret));
}

static uint64_t used_length(const struct trace_writer *writer)
{
	const struct trace_header *header = writer->header;

	if (!writer->block)
		return TRACE_HEADER_BYTES;
	if (header->ring_blocks && header->blocks > header->ring_blocks)
		return block_offset(header, header->ring_blocks);
	return block_offset(header, header->blocks - 1) + writer->block->used;
}

void trace_close(struct trace_writer *writer)
{
	struct trace_header *header = writer->header;
	uint64_t length = header ? used_length(writer) : 0;

	trace_supply_close(writer->supply);
	if (header) {
		if (writer->ring)
			munmap(writer->ring, block_offset(header, header->ring_blocks));
		header->closed = true;
		munmap(header, TRACE_HEADER_BYTES);
	}
	/* Should this fail, the file is only longer than it need be. */
	(void)!ftruncate(writer->fd, (off_t)length);
	/* A forked child may share the descriptor. */
	flock(writer->fd, LOCK_UN);
	close(writer->fd);
}

int trace_turn(struct trace_writer *writer)
{
	struct trace_header *header = writer->header;
	struct trace_block *block;
	void *memory = NULL;

	if (header->ring_blocks)
		memory = writer->ring + block_offset(header, header->blocks % header->ring_blocks);
	else if (!header->error)
		header->error = -trace_supply_take(writer->supply, &memory);
	if (header->error) {
		writer->end = writer->next;
		return -(int)header->error;
	}
	block = memory;

	/* A reader that copies the block meanwhile finds its number changed. */
	__atomic_store_n(&block->number, 0, __ATOMIC_RELEASE);
	__atomic_store_n(&block->used, sizeof(*block), __ATOMIC_SEQ_CST);
	block->events_before = writer->events;
	__atomic_store_n(&block->number, header->blocks + 1, __ATOMIC_SEQ_CST);
	__atomic_store_n(&header->blocks, header->blocks + 1, __ATOMIC_SEQ_CST);
	writer->block = block;
	writer->next = (struct trace_record *)(block + 1);
	writer->end = (struct trace_record *)((char *)block + header->block_bytes);
	return 0;
}

void trace_put_note(struct trace_writer *writer, struct trace_record note, const void *data)
{
	size_t padded = align_up(note.a, sizeof(note));

	*writer->next++ = note;
	memset(writer->next, 0, padded);
	memcpy(writer->next, data, note.a);
	writer->next += padded / sizeof(note);
}
