// SPDX-License-Identifier: MIT
#include "tests/sweep/stage.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/random.h"

/* Pages overlap, and start inside blocks. */
#define SPACING (12 * KIB + 5)
#define LETTERS 26

struct stage stage;

static char source[LETTERS * SPACING + PAGE];
static int source_fd = -1;

static uint64_t offset_of(char letter)
{
	return (letter - 'A') * SPACING;
}

const char *bytes_of(char letter)
{
	return source + offset_of(letter);
}

const struct vramp_key *keys_of(const char *letters)
{
	static struct vramp_key keys[LETTERS];

	for (size_t i = 0; letters[i]; i++)
		keys[i] = (struct vramp_key){ 0, (uint64_t)letters[i] };
	return keys;
}

int stage_setup(void **state)
{
	(void)state;
	random_fill(1, source, sizeof(source));
	source_fd = open(SOURCE_PATH, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	/* The wrapper of fdatasync() does nothing, and dirty pages cannot be chilled. */
	return write(source_fd, source, sizeof(source)) != sizeof(source) ||
	       syscall(SYS_fdatasync, source_fd);
}

void stage_chill(void)
{
	posix_fadvise(source_fd, 0, 0, POSIX_FADV_DONTNEED);
}

void stage_open_device(uint32_t flags)
{
	TRY(vramp_device_open(test_device_name(), OPTIONS(device, .flags = flags), &stage.device));
	for (; stage.stream_count < ARRAY_SIZE(stage.streams); stage.stream_count++)
		TRY(vramp_stream_create(stage.device, &stage.streams[stage.stream_count]));
	TRY(vramp_file_open(SOURCE_PATH, &stage.file));
}

void stage_open(const struct vramp_cache_options *options)
{
	struct vramp_cache_options ours = *options;

	/* A scenario that starts with nothing open also meets the fallback from io_uring. */
	if (sweep->scenario->prepare || sweep->kind == FAULT_IO)
		ours.io = sweep->uring ? VRAMP_IO_URING : VRAMP_IO_THREADS;
	if (!stage.device)
		stage_open_device(0);
	TRY(vramp_cache_open(stage.device, &ours, &stage.cache));
}

void stage_close_cache(void)
{
	if (stage.lease)
		FAILED(vramp_release(stage.cache, stage.lease));
	if (stage.ticket)
		FAILED(vramp_ticket_close(stage.cache, stage.ticket));
	FAILED(vramp_cache_close(stage.cache));
	stage.cache = NULL;
	stage.lease = stage.ticket = 0;
}

void stage_close(void)
{
	stage_close_cache();
	while (stage.stream_count)
		FAILED(vramp_stream_destroy(stage.device, stage.streams[--stage.stream_count]));
	vramp_file_close(stage.file);
	vramp_device_close(stage.device);
	stage = (struct stage){ 0 };
}

void define(const char *letters, uint64_t bytes, uint32_t pool)
{
	for (; *letters; letters++) {
		struct vramp_extent extent = { stage.file, .offset = offset_of(*letters),
					       .bytes = bytes };

		TRY(vramp_define(stage.cache, *keys_of(letters), &extent, 1, sizeof(extent),
				 OPTIONS(page, .pool = pool, .label = "a label")));
	}
}

struct vramp_stats stats(void)
{
	struct vramp_stats now = { .size = sizeof(now) };

	TRY(vramp_stats(stage.cache, &now));
	return now;
}

void acquire(const char *letters, uint32_t flags, uint64_t *addresses)
{
	TRY(vramp_acquire(
		stage.cache, keys_of(letters), strlen(letters),
		OPTIONS(acquire, .flags = flags, .stream = stage.streams[0], .owner = "an owner"),
		&stage.lease, addresses));
}

/* A lease ends with the device's failure, and outlasts any other. */
static int try_release(void)
{
	int ret = vramp_release(stage.cache, stage.lease);

	if (!ret || ret == -EIO)
		stage.lease = 0;
	return ret;
}

void release(void)
{
	TRY(try_release());
	CHECK(!stats().leases);
}

void check_device(uint64_t address, const void *expected, uint64_t bytes)
{
	static char seen[PAGE];

	memset(seen, 0, bytes);
	TRY(vramp_stream_read(stage.device, stage.streams[0], seen, address, bytes));
	TRY(vramp_stream_wait(stage.device, stage.streams[0], 0));
	CHECK(!memcmp(seen, expected, bytes));
}

void use(const char *letters)
{
	uint64_t addresses[LETTERS], sizes[LETTERS];

	acquire(letters, 0, addresses);
	TRY(vramp_page_bytes(stage.cache, keys_of(letters), strlen(letters), sizes));
	for (size_t i = 0; letters[i]; i++)
		check_device(addresses[i], bytes_of(letters[i]), sizes[i]);
	release();
}

void write_page(char letter)
{
	const char letters[] = { letter, 0 };
	uint64_t address;

	TRY(vramp_create(stage.cache, *keys_of(letters), PAGE, NULL));
	acquire(letters, VRAMP_ACQUIRE_WRITE, &address);
	TRY(vramp_stream_write(stage.device, stage.streams[0], address, bytes_of(letter), PAGE));
	release();
}

int transfer(typeof(vramp_put) *submit, char letter, struct vramp_span span, uint32_t flags)
{
	struct vramp_item item = {
		*keys_of((char[]){ letter, 0 }), &span, 1, sizeof(span), PAGE, NULL
	};
	static struct vramp_ticket_info info = { .size = sizeof(info) };
	int32_t status;

	TRY(submit(stage.cache, &item, 1, sizeof(item),
		   OPTIONS(transfer, .flags = flags, .stream = stage.streams[0]), &stage.ticket));
	TRY(vramp_ticket_wait(stage.cache, stage.ticket, VRAMP_TICKET_DONE, 0));
	TRY(vramp_ticket_poll(stage.cache, stage.ticket, &info, &status));
	TRY(vramp_ticket_close(stage.cache, stage.ticket));
	stage.ticket = 0;
	sweep_use_message(info.message);
	return status;
}

static struct vramp_span host_span(const char *bytes)
{
	return (struct vramp_span){ (uintptr_t)bytes, 0, PAGE, VRAMP_TIER_HOST, 0 };
}

static uint32_t where(char letter)
{
	uint32_t tiers;

	TRY(vramp_lookup(stage.cache, keys_of((char[]){ letter, 0 }), 1, &tiers));
	return tiers;
}

/* After the store's error the page is in the host tier, and a flush is the retry. */
void put(char letter, uint32_t flags)
{
	TRY(where(letter) & VRAMP_ON_HOST
		    ? vramp_flush(stage.cache, 0)
		    : transfer(vramp_put, letter, host_span(bytes_of(letter)), flags));
}

void get(char letter)
{
	static char seen[PAGE];

	memset(seen, 0, PAGE);
	TRY(transfer(vramp_get, letter, host_span(seen), 0));
	CHECK(!memcmp(seen, bytes_of(letter), PAGE));
}
