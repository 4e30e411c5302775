// SPDX-License-Identifier: MIT
#include "base/trace.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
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
/*
 * A write takes a few microseconds. A caller does its own unless, for longer than a burst, calls
 * come closer than this.
 */
#define CALL_SPACING (50 * MICROSECOND)
#define BURST (2000 * CALL_SPACING)
#define FLOOD_MEMORY (10 * MILLISECOND)
#define QUARTER (TRACE_QUEUE_RECORDS / 4)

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

int trace_check_ring(uint64_t ring_bytes)
{
	if (ring_bytes && (ring_bytes < LEAST_RING_BYTES || ring_bytes > TRACE_RING_MAX_BYTES))
		return fail(EINVAL, "a trace's ring takes 64 KiB to 16 GiB, not %" PRIu64 " bytes",
			    ring_bytes);
	return 0;
}

static void release(int fd)
{
	/* A forked child may share the descriptor. */
	flock(fd, LOCK_UN);
	close(fd);
}

int trace_open(struct trace_writer *writer, int fd, uint64_t ring_bytes,
	       const struct trace_header *given)
{
	struct trace_header *header = &writer->header;
	int ret;

	*writer = (struct trace_writer){ .fd = fd, .header = *given };
	memcpy(header->magic, VRAMP_TRACE_MAGIC, sizeof(header->magic));
	header->version = TRACE_VERSION;
	header->pid = getpid();
	header->opened_unix_ns = clock_unix();
	header->block_bytes = BLOCK_BYTES;
	if (ring_bytes) {
		header->ring_blocks = RING_BLOCKS;
		header->block_bytes = align_down((ring_bytes - TRACE_HEADER_BYTES) / RING_BLOCKS,
						 sizeof(struct trace_record));
	}
	ret = trace_sink_open(fd, header, &writer->sink);
	if (ret) {
		(void)!ftruncate(fd, 0);
		release(fd);
	}
	return ret;
}

static void stop(struct trace_writer *writer)
{
	if (!writer->stopped)
		trace_sink_stop(writer->sink, writer->header.error);
	writer->stopped = true;
	writer->header.error = writer->sink->error;
	writer->end = writer->next;
}

void trace_close(struct trace_writer *writer)
{
	stop(writer);
	trace_sink_close(writer->sink);
	release(writer->fd);
}

int trace_turn(struct trace_writer *writer)
{
	struct trace_header *header = &writer->header;
	struct trace_block head = { .events_before = writer->events,
				    .reserved = writer->end - writer->next };

	if (header->error || writer->sink->error) {
		stop(writer);
		writer->sink->lost++;
		return -(int)header->error;
	}
	while (writer->next < writer->end)
		trace_sink_at(writer->sink, writer->next++)->kind = 0;
	memcpy(trace_sink_at(writer->sink, writer->next++), &head, sizeof(head));
	writer->end += header->block_bytes / sizeof(head);
	header->blocks++;
	return 0;
}

void trace_put_note(struct trace_writer *writer, struct trace_record note, const void *data)
{
	*trace_sink_at(writer->sink, writer->next++) = note;
	for (size_t done = 0; done < note.a; done += sizeof(note)) {
		struct trace_record *to = trace_sink_at(writer->sink, writer->next++);

		memset(to, 0, sizeof(*to));
		memcpy(to, (const char *)data + done, min_u64(note.a - done, sizeof(*to)));
	}
	atomic_store_explicit(&writer->sink->page_ids, writer->header.page_ids,
			      memory_order_relaxed);
}

/* The last quarter of the queue is for the few records that pass a checkpoint. */
void trace_make_room(struct trace_writer *writer)
{
	uint64_t waiting = writer->next - writer->sink->written;

	if (waiting > 2 * QUARTER)
		trace_sink_flush(writer->sink);
	else if (waiting >= QUARTER / 2)
		trace_sink_wake(writer->sink);
	writer->checkpoint = writer->next + QUARTER;
}

void trace_commit(struct trace_writer *writer, uint64_t time, bool urgent)
{
	/* Calls that are left to the thread count too, so a flood is left to it whole. */
	writer->booked =
		min_u64(max_u64(writer->booked, time) + CALL_SPACING, time + BURST + FLOOD_MEMORY);
	if (urgent || writer->booked <= time + BURST)
		trace_sink_flush(writer->sink);
	else if (atomic_load_explicit(&writer->sink->idle, memory_order_relaxed))
		trace_sink_wake(writer->sink);
}
