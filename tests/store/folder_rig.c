// SPDX-License-Identifier: MIT
#include "tests/store/folder_rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

#define TEMPLATE "store-XXXXXX"
#define PATH_BYTES 64

static char scratch[sizeof(TEMPLATE)];
char folder[FOLDER_BYTES];
static struct rig others[3];

int folder_setup(void **state)
{
	memcpy(scratch, TEMPLATE, sizeof(scratch));
	assert_non_null(mkdtemp(scratch));
	snprintf(folder, sizeof(folder), "%s/kv", scratch);
	return rig_setup(state);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

void limit_files(rlim_t bytes)
{
	struct rlimit limit;

	assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
	limit.rlim_cur = min_u64(bytes, limit.rlim_max);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

int folder_teardown(void **state)
{
	limit_files(RLIM_INFINITY);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		close_store(&others[i]);
	return rig_teardown(state) | nftw(scratch, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

void close_store(struct rig *rig)
{
	assert_ok(vramp_cache_close(rig->cache));
	rig->cache = NULL;
}

struct rig *other_rig(const struct rig *rig, size_t index)
{
	others[index].device = rig->device;
	return &others[index];
}

static int open_cache(struct rig *rig, struct vramp_cache_options options)
{
	options.store = options.store ? options.store : folder;
	options.store_namespace = options.store_namespace ? options.store_namespace : NAMESPACE;
	options.device_budget = options.device_budget ? options.device_budget : PAGE;
	options.host_budget = options.host_budget ? options.host_budget : PAGE;
	options.policy = options.policy ? options.policy : "lru";
	return vramp_cache_open(rig->device, &options, &rig->cache);
}

int try_store(struct rig *rig, const struct vramp_cache_options *options)
{
	close_store(rig);
	return open_cache(rig, *options);
}

struct refused_open {
	struct rig *rig;
	const struct vramp_cache_options *options;
	const struct refusal *refusal;
	struct error result;
};

static void *open_refusing(void *argument)
{
	struct refused_open *call = argument;
	int ret = refuse(call->refusal);

	error_save(&call->result, ret ? ret : open_cache(call->rig, *call->options));
	return NULL;
}

int try_store_refusing(struct rig *rig, const struct vramp_cache_options *options,
		       const struct refusal *refusal)
{
	struct refused_open call = { .rig = rig, .options = options, .refusal = refusal };
	pthread_t thread;

	close_store(rig);
	assert_int_equal(pthread_create(&thread, NULL, open_refusing, &call), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
	return error_restore(&call.result);
}

char *sample_bytes(struct sample sample)
{
	char *bytes = malloc(sample.bytes);

	if (!bytes)
		abort();
	random_fill(sample.number << 32 | sample.version, bytes, sample.bytes);
	return bytes;
}

static int run_item(struct vramp_cache *cache, __typeof__(vramp_put) *submit,
		    struct vramp_item item, uint32_t flags, uint64_t hold_ms)
{
	struct vramp_ticket_info info = { .size = sizeof(info) };
	uint64_t ticket;
	int32_t status;
	int ret = submit(
		cache, &item, 1, sizeof(item),
		OPTIONS(transfer, .flags = flags, .stream = VRAMP_NO_STREAM, .hold_ms = hold_ms),
		&ticket);

	if (!ret)
		ret = vramp_ticket_wait(cache, ticket, VRAMP_TICKET_DONE, 0);
	if (!ret)
		ret = vramp_ticket_poll(cache, ticket, &info, &status);
	if (!ret)
		ret = vramp_ticket_close(cache, ticket);
	if (ret)
		return ret;
	error_set("%s", info.message);
	return status;
}

static int transfer(struct vramp_cache *cache, __typeof__(vramp_put) *submit, struct sample sample,
		    void *memory, uint32_t flags, const struct vramp_key *parent)
{
	struct vramp_span span = { (uintptr_t)memory, 0, sample.bytes, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key_of(sample.number), &span,	1,
				   sizeof(span),	  sample.bytes, parent };

	return run_item(cache, submit, item, flags, 0);
}

int put_child(struct vramp_cache *cache, struct sample sample, uint32_t flags,
	      const struct vramp_key *parent)
{
	char *bytes = sample_bytes(sample);
	int ret = transfer(cache, vramp_put, sample, bytes, flags, parent);

	free(bytes);
	return ret;
}

int put_sample(struct vramp_cache *cache, struct sample sample, uint32_t flags)
{
	return put_child(cache, sample, flags, NULL);
}

int get_sample(struct vramp_cache *cache, struct sample sample)
{
	char *expected = sample_bytes(sample), *found = calloc(1, sample.bytes);
	int ret = found ? transfer(cache, vramp_get, sample, found, 0, NULL) : -ENOMEM;

	if (!ret && memcmp(found, expected, sample.bytes) != 0)
		ret = WRONG_BYTES;
	free(expected);
	free(found);
	return ret;
}

int hold_page(struct vramp_cache *cache, uint64_t number)
{
	return run_item(cache, vramp_get, (struct vramp_item){ .key = key_of(number) }, 0, 600000);
}

void put_range(struct rig *rig, uint64_t first, uint64_t end, uint64_t bytes, uint32_t flags)
{
	for (uint64_t number = first; number < end; number++)
		assert_ok(put_sample(rig->cache, SAMPLE(number, bytes, 0), flags));
}

void assert_range(struct rig *rig, uint64_t first, uint64_t end, uint64_t bytes, int status)
{
	assert_ok(vramp_clear(rig->cache));
	for (uint64_t number = first; number < end; number++) {
		int ret = get_sample(rig->cache, SAMPLE(number, bytes, 0));

		if (ret != status)
			fail_msg("page %ju gave %d, not %d: %s", (uintmax_t)number, ret, status,
				 vramp_error_message());
	}
}

struct findings inspect_store(void)
{
	struct findings found = { .info.size = sizeof(found.info) };
	struct vramp_store *store;

	assert_ok(vramp_store_open(folder, &store));
	assert_ok(vramp_store_info(store, &found.info));
	for (uint64_t i = 0; i < found.info.pages; i++) {
		struct vramp_store_page page = { .size = sizeof(page) };
		int ret = vramp_store_check(store, i);

		found.whole += !ret;
		found.corrupt += ret == -EBADMSG;
		found.torn += ret == -ENODATA;
		found.removed += ret == -ENOENT;
		assert_ok(vramp_store_page(store, i, &page));
		found.runs += page.runs;
	}
	vramp_store_close(store);
	found.info.store_namespace = NULL;
	return found;
}

uint64_t list_store(bool *has, uint64_t count)
{
	struct vramp_store_page page = { .size = sizeof(page) };
	struct vramp_store *store;
	uint64_t found = 0;

	memset(has, 0, count * sizeof(*has));
	assert_ok(vramp_store_open(folder, &store));
	for (uint64_t i = 0; !vramp_store_page(store, i, &page); i++) {
		if (page.key.low < count)
			found += has[page.key.low] = true;
	}
	vramp_store_close(store);
	return found;
}

void assert_sound(uint64_t pages)
{
	struct findings found = inspect_store();

	assert_int_equal(found.info.pages, pages);
	assert_int_equal(found.whole, pages);
	assert_int_equal(found.info.damaged_records, 0);
	assert_true(found.info.file_bytes + BLOCK <= found.info.budget_bytes);
}

const char *path_of(const char *name)
{
	static char path[PATH_BYTES];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return path;
}

uint64_t size_of(const char *name)
{
	struct stat status;

	assert_int_equal(stat(path_of(name), &status), 0);
	return status.st_size;
}

uint64_t disk_usage(void)
{
	static const char *const names[] = { ".", "vramp-store", "index", "pages" };
	uint64_t bytes = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		bytes += align_up(size_of(names[i]), BLOCK);
	return bytes;
}

void read_at(const char *name, uint64_t offset, void *to, size_t bytes)
{
	int fd = open(path_of(name), O_RDONLY | O_CLOEXEC);

	assert_int_equal(pread(fd, to, bytes, (off_t)offset), bytes);
	close(fd);
}

void write_at(const char *name, uint64_t offset, const void *from, size_t bytes)
{
	int fd = open(path_of(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	assert_int_equal(pwrite(fd, from, bytes, (off_t)offset), bytes);
	close(fd);
}

void flip_bit(const char *name, uint64_t offset)
{
	unsigned char byte;

	read_at(name, offset, &byte, 1);
	byte ^= 4;
	write_at(name, offset, &byte, 1);
}
