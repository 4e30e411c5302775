// SPDX-License-Identifier: MIT
#include "tests/io/source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drv/file.h"
#include "drv/mapping.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

void source_make(struct source *source, uint64_t seed, uint64_t size)
{
	/* Long ago, so that a write within the clock's tick still changes the time. */
	const struct timespec times[2] = { { .tv_sec = 1 }, { .tv_sec = 1 } };

	*source = (struct source){ .path = "io-source-XXXXXX", .size = size };
	source->fd = mkstemp(source->path);
	source->bytes = malloc(size);
	assert_true(source->fd >= 0 && source->bytes);
	random_fill(seed, source->bytes, size);
	assert_int_equal(write(source->fd, source->bytes, size), size);
	assert_int_equal(futimens(source->fd, times), 0);
	source_reopen(source);
}

void source_remove(struct source *source)
{
	vramp_file_close(source->file);
	close(source->fd);
	unlink(source->path);
	free(source->bytes);
}

void source_reopen(struct source *source)
{
	vramp_file_close(source->file);
	assert_ok(vramp_file_open(source->path, &source->file));
}

void source_chill(const struct source *source, uint64_t offset, uint64_t bytes)
{
	assert_int_equal(fdatasync(source->fd), 0);
	posix_fadvise(source->fd, (off_t)offset, (off_t)bytes, POSIX_FADV_DONTNEED);
}

uint64_t source_cached_bytes(const struct source *source)
{
	char *map = mmap(NULL, source->size, PROT_READ, MAP_SHARED, source->fd, 0);
	uint64_t page = mapping_page_bytes(), cached = 0;
	unsigned char present;

	assert_true(map != MAP_FAILED);
	for (uint64_t offset = 0; offset < source->size; offset += page) {
		assert_int_equal(mincore(map + offset, page, &present), 0);
		cached += (present & 1) * min_u64(page, source->size - offset);
	}
	munmap(map, source->size);
	return cached;
}

bool source_make_cold(const struct source *source)
{
	source_chill(source, 0, 0);
	return !source_cached_bytes(source) && !source->file->direct_refusal;
}

struct vramp_extent source_run(const struct source *source, uint64_t offset, uint64_t bytes)
{
	return (struct vramp_extent){
		.file = source->file, .offset = offset, .bytes = bytes, .rows = 1, .stride = bytes
	};
}
