// SPDX-License-Identifier: MIT
#include "drv/reader.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

/* Copying this much from the page cache costs less than handing it to another thread. */
#define INLINE_BYTES (64 * KIB)
#define MAX_RETRIES 100

static int open_backend(struct reader *reader, enum vramp_io io, int bell)
{
	const struct reader_backend *backend =
		io == VRAMP_IO_URING ? &uring_backend : &threads_backend;
	int ret = backend->open(bell, &reader->state, &reader->fd);

	if (ret)
		return ret;
	reader->backend = backend;
	reader->io = io;
	return 0;
}

int reader_open(struct reader *reader, enum vramp_io io, int bell, struct fallbacks *fallbacks)
{
	int ret;

	*reader = (struct reader){ .fallbacks = fallbacks };
	if (io == VRAMP_IO_THREADS)
		return open_backend(reader, io, bell);
	if (io != VRAMP_IO_AUTO && io != VRAMP_IO_URING)
		return fail(EINVAL, "%u is not a way to read files", (unsigned int)io);

	ret = open_backend(reader, VRAMP_IO_URING, bell);
	if (!ret)
		return 0;
	if (io == VRAMP_IO_URING)
		return fail(-ret, "io_uring is refused (%s); read with threads, or %s",
			    strerror(-ret), fallback_remedy(VRAMP_FALLBACK_NO_URING, ret));
	fallback_take(fallbacks, VRAMP_FALLBACK_NO_URING, NULL, ret);
	return open_backend(reader, VRAMP_IO_THREADS, bell);
}

void reader_close(struct reader *reader)
{
	if (reader->backend)
		reader->backend->close(reader->state);
}

void reader_set_buffers(struct reader *reader, const struct iovec *buffers, unsigned int count)
{
	int ret;

	if (!reader->backend->register_buffers)
		return;
	ret = reader->backend->register_buffers(reader->state, buffers, count);
	if (ret)
		fallback_take(reader->fallbacks, VRAMP_FALLBACK_NO_FIXED_BUFFERS, NULL, ret);
}

static void request_the_rest(struct read *read, bool direct)
{
	uint32_t rest = read->bytes - read->done;

	read->request = (struct request){
		.fd = direct ? read->file->direct_fd : read->file->fd,
		.fixed_buffer = read->fixed_buffer,
		.buffer = read->buffer + read->done,
		.offset = read->offset + read->done,
		.bytes = direct ? align_up(rest, FILE_BLOCK) : rest,
		.direct = direct,
		.urgent = read->urgent,
	};
}

static bool may_read_direct(struct reader *reader, struct vramp_file *file)
{
	int refusal = file->direct_refusal;

	if (refusal)
		fallback_take(reader->fallbacks, VRAMP_FALLBACK_NO_DIRECT, file->path, -refusal);
	return !refusal;
}

void reader_submit(struct reader *reader, struct read *read)
{
	bool cached = page_cache_holds(&read->file->page_cache, read->offset, read->bytes,
				       &read->stray_page);

	read->done = 0;
	read->retries = 0;
	read->error = 0;
	request_the_rest(read, !cached && may_read_direct(reader, read->file));
	if (cached && read->bytes <= INLINE_BYTES) {
		request_run(&read->request.job);
		job_push(&reader->completed, &read->request.job);
	} else {
		reader->backend->submit(reader->state, &read->request);
	}
}

/* Takes in a request's result. True if it has made another request. */
static bool resume(struct reader *reader, struct read *read)
{
	bool direct = read->request.direct;
	int result = read->request.result;

	if (result > 0) {
		read->done += result;
		if (read->done >= read->bytes)
			return false;
		direct = direct && read->done % FILE_BLOCK == 0;
	} else if (direct && (result == -EINVAL || result == -ENOTSUP || result == -EFAULT)) {
		/* Some file systems accept O_DIRECT at open, and refuse it or this memory now. */
		read->file->direct_refusal = -result;
		direct = may_read_direct(reader, read->file);
	} else if ((result != -EINTR && result != -EAGAIN) || ++read->retries > MAX_RETRIES) {
		read->error = result ? result : -ENODATA;
		return false;
	}
	request_the_rest(read, direct);
	reader->backend->submit(reader->state, &read->request);
	return true;
}

bool reader_advance(struct reader *reader, struct job_queue *ended)
{
	bool again = reader->backend->advance(reader->state, &reader->completed);
	struct job *job;

	while ((job = job_pop(&reader->completed))) {
		struct read *read = (struct read *)job;

		if (resume(reader, read)) {
			again = true;
			continue;
		}
		if (read->request.direct)
			page_cache_drop(&read->file->page_cache, read->stray_page);
		job_push(ended, job);
	}
	return again;
}

int read_check(const struct read *read)
{
	struct vramp_file *file = read->file;
	uint64_t reached = read->offset + read->done;
	int ret = file_check(file);

	if (ret || !read->error)
		return ret;
	if (read->error == -ENODATA)
		return fail(ESTALE, "%s ends at byte %" PRIu64 " of the %" PRIu64 " that it had",
			    file->path, reached, vramp_file_bytes(file));
	return fail(-read->error, "cannot read %s at byte %" PRIu64 ": %s", file->path, reached,
		    strerror(-read->error));
}
