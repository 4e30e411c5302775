// SPDX-License-Identifier: MIT
#include "base/trace_sink.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/exact_io.h"
#include "base/numbers.h"
#include "base/shared_file.h"
#include "base/thread.h"

#define RECORD_BYTES sizeof(struct trace_record)
#define BUSY_REST MILLISECOND
#define IDLE_REST (50 * MILLISECOND)
/* A disk that is this late ends the recording. */
#define LONGEST_WRITE (5 * SECOND)

static uint64_t block_records(const struct trace_sink *sink)
{
	return sink->header.block_bytes / RECORD_BYTES;
}

static uint64_t offset_of(const struct trace_sink *sink, uint64_t position)
{
	uint64_t ring = sink->header.ring_blocks * block_records(sink);

	return TRACE_HEADER_BYTES + (ring ? position % ring : position) * RECORD_BYTES;
}

static struct trace_block head_at(struct trace_sink *sink, uint64_t position)
{
	struct trace_block head;

	memcpy(&head, trace_sink_at(sink, position), sizeof(head));
	return head;
}

static int put(struct trace_sink *sink, const void *from, size_t bytes, uint64_t offset)
{
	int ret = shared_file_write(sink->fd, from, bytes, offset);

	if (!ret)
		sink->file_bytes = max_u64(sink->file_bytes, offset + bytes);
	return ret;
}

static int put_header(struct trace_sink *sink, const struct trace_header *header)
{
	struct trace_header found;
	int ret;

	if (!memcmp(header, &sink->header, sizeof(*header)))
		return 0;
	/* A file that was truncated may be another program's by now. */
	ret = read_exactly(sink->fd, &found, sizeof(found), 0);
	if (ret == -ENODATA || (!ret && memcmp(&found, &sink->header, sizeof(found)) != 0))
		return -ESTALE;
	ret = ret ?: put(sink, header, sizeof(*header), 0);
	if (!ret)
		sink->header = *header;
	return ret;
}

/* A reader that copies a ring's block meanwhile finds its number changed. */
static int begin_block(struct trace_sink *sink, uint64_t start)
{
	uint64_t offset = offset_of(sink, start), number = start / block_records(sink) + 1;
	struct trace_block head = { .used = sizeof(head),
				    .events_before = head_at(sink, start).events_before };

	return put(sink, &head, sizeof(head), offset) ?: put(sink, &number, sizeof(number), offset);
}

static int put_records(struct trace_sink *sink, uint64_t from, uint64_t to)
{
	int ret = 0;

	for (uint64_t end; !ret && from < to; from = end) {
		end = min_u64(to, align_up(from + 1, TRACE_QUEUE_RECORDS));
		ret = put(sink, trace_sink_at(sink, from), (end - from) * RECORD_BYTES,
			  offset_of(sink, from));
	}
	return ret;
}

/* Writes what is queued of one block. Its `used` goes last, and makes the records count. */
static int advance(struct trace_sink *sink, uint64_t queued)
{
	uint64_t from = sink->written, start = from - from % block_records(sink);
	uint64_t end = start + block_records(sink);
	uint64_t to = queued > end ? end - head_at(sink, end).reserved : queued;
	uint64_t used = (to - start) * RECORD_BYTES;
	struct trace_header header = sink->header;
	int ret = from == start ? begin_block(sink, from++) : 0;

	header.page_ids = sink->page_ids;
	header.blocks = start / block_records(sink) + 1;
	ret = ret ?: put_records(sink, from, to) ?: put_header(sink, &header);
	ret = ret
		      ?: put(sink, &used, sizeof(used),
			     offset_of(sink, start) + offsetof(struct trace_block, used));
	if (!ret)
		sink->written = min_u64(queued, end);
	return ret;
}

static int write_queue(struct trace_sink *sink)
{
	uint64_t queued = sink->queued, began = clock_now();
	int ret = 0;

	if (sink->written == queued)
		return 0;
	/* Should it be cut just after this, a hole appears, which readers take for a cut. */
	if (lseek(sink->fd, 0, SEEK_END) != (off_t)sink->file_bytes)
		return -ESTALE;
	while (!ret && sink->written < queued)
		ret = advance(sink, queued);
	return ret ?: clock_now() - began > LONGEST_WRITE ? -ETIMEDOUT : 0;
}

/* Once the recording has ended, nothing more is put in the queue. */
static uint64_t count_unwritten(struct trace_sink *sink)
{
	uint64_t queued = sink->queued, events = 0;

	for (uint64_t at = sink->written; at < queued; at++) {
		const struct trace_record *record = trace_sink_at(sink, at);

		if (!(at % block_records(sink)))
			continue;
		if (record->kind == TRACE_NOTE_PAGE || record->kind == TRACE_NOTE_OWNER)
			at += align_up(record->a, RECORD_BYTES) / RECORD_BYTES;
		else if (record->kind && record->kind != TRACE_NOTE_RESIDENT)
			events += !(record->flags & VRAMP_TRACE_EARLIER);
	}
	return events;
}

static void update_header(struct trace_sink *sink, bool closed)
{
	struct trace_header header = sink->header;

	header.error = sink->error;
	header.lost = sink->lost;
	header.closed = closed;
	put_header(sink, &header);
}

static void flush(struct trace_sink *sink)
{
	if (!sink->error)
		sink->error = -write_queue(sink);
	if (sink->error)
		update_header(sink, false);
}

void trace_sink_flush(struct trace_sink *sink)
{
	pthread_mutex_lock(&sink->writing);
	flush(sink);
	pthread_mutex_unlock(&sink->writing);
}

void trace_sink_stop(struct trace_sink *sink, uint32_t error)
{
	pthread_mutex_lock(&sink->writing);
	flush(sink);
	sink->error = sink->error ?: error;
	sink->lost += count_unwritten(sink);
	sink->written = sink->queued;
	flush(sink);
	pthread_mutex_unlock(&sink->writing);
}

static void signal_thread(struct trace_sink *sink, bool *flag)
{
	pthread_mutex_lock(&sink->lock);
	*flag = true;
	sink->idle = false;
	pthread_cond_signal(&sink->woken);
	pthread_mutex_unlock(&sink->lock);
}

void trace_sink_wake(struct trace_sink *sink)
{
	signal_thread(sink, &sink->wanted);
}

static void *run(void *context)
{
	struct trace_sink *sink = context;

	pthread_mutex_lock(&sink->lock);
	while (!sink->closing) {
		bool busy = sink->wanted || (!sink->error && sink->written != sink->queued);

		sink->wanted = false;
		sink->idle = !busy;
		pthread_mutex_unlock(&sink->lock);
		trace_sink_flush(sink);
		pthread_mutex_lock(&sink->lock);
		if (!sink->wanted && !sink->closing)
			clock_wait(&sink->woken, &sink->lock,
				   clock_now() + (busy ? BUSY_REST : IDLE_REST));
	}
	pthread_mutex_unlock(&sink->lock);
	return NULL;
}

static void destroy(struct trace_sink *sink)
{
	pthread_cond_destroy(&sink->woken);
	pthread_mutex_destroy(&sink->lock);
	pthread_mutex_destroy(&sink->writing);
	free(sink);
}

static int start_file(struct trace_sink *sink, const struct trace_header *header)
{
	int ret;

	sink->file_bytes = TRACE_HEADER_BYTES + header->ring_blocks * header->block_bytes;
	sink->header = *header;
	ret = shared_file_reserve(sink->fd, sink->file_bytes)
		      ?: put(sink, header, sizeof(*header), 0);
	if (ret)
		return fail(-ret, "cannot set aside %" PRIu64 " bytes for the trace: %s",
			    sink->file_bytes, strerror(-ret));
	return 0;
}

int trace_sink_open(int fd, const struct trace_header *header, struct trace_sink **result)
{
	struct trace_sink *sink = aligned_alloc(_Alignof(struct trace_sink), sizeof(*sink));
	int ret;

	if (!sink)
		return fail_no_memory();
	memset(sink, 0, sizeof(*sink));
	sink->fd = fd;
	pthread_mutex_init(&sink->writing, NULL);
	pthread_mutex_init(&sink->lock, NULL);
	pthread_cond_init(&sink->woken, NULL);
	ret = start_file(sink, header) ?: thread_start(&sink->thread, "vramp-trace", run, sink);
	if (ret)
		destroy(sink);
	else
		*result = sink;
	return ret;
}

void trace_sink_close(struct trace_sink *sink)
{
	uint64_t length;

	signal_thread(sink, &sink->closing);
	pthread_join(sink->thread, NULL);
	update_header(sink, true);
	/* Only a ring has room to spare. Should this fail, it is longer than it need be. */
	length = TRACE_HEADER_BYTES + sink->written * RECORD_BYTES;
	if (!sink->error && length < sink->file_bytes &&
	    lseek(sink->fd, 0, SEEK_END) == (off_t)sink->file_bytes)
		(void)!ftruncate(sink->fd, (off_t)length);
	destroy(sink);
}
