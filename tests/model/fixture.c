// SPDX-License-Identifier: MIT
#include "tests/model/fixture.h"

#include <endian.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MUTATIONS 2000

int enter_scratch(void **state)
{
	const char *root = getenv("TMPDIR");
	char *path;

	if (asprintf(&path, "%s/vramp-model-XXXXXX", root ? root : "/tmp") < 0)
		return -1;
	*state = path;
	return !mkdtemp(path) || chdir(path) || setenv("HF_HUB_CACHE", "hub", 1) ? -1 : 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

int leave_scratch(void **state)
{
	int ret = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

	free(*state);
	return -ret;
}

static FILE *create(const char *path)
{
	char folder[PATH_MAX];
	FILE *file;

	for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
		mkdir(folder, 0700);
	}
	unlink(path);
	file = fopen(path, "we");
	if (!file)
		abort();
	return file;
}

void write_bytes(const char *path, const void *bytes, size_t size)
{
	FILE *file = create(path);

	assert_int_equal(fwrite(bytes, 1, size, file), size);
	assert_int_equal(fclose(file), 0);
}

void write_text(const char *path, const char *text)
{
	write_bytes(path, text, strlen(text));
}

static void finish_with_json(FILE *file, const char *text)
{
	for (; *text; text++)
		putc_unlocked(*text == '\'' ? '"' : *text, file);
	assert_int_equal(fclose(file), 0);
}

void write_json(const char *path, const char *text)
{
	finish_with_json(create(path), text);
}

void write_safetensors(const char *path, const char *header, uint64_t data_bytes)
{
	uint64_t length = htole64(strlen(header));
	FILE *file = create(path);

	assert_int_equal(fwrite(&length, sizeof(length), 1, file), 1);
	finish_with_json(file, header);
	assert_int_equal(truncate(path, (off_t)(sizeof(length) + strlen(header) + data_bytes)), 0);
}

void write_shard(const char *path, const char *tensor)
{
	char header[256];

	snprintf(header, sizeof(header), "{'%s':{'dtype':'F32','shape':[1],'data_offsets':[0,4]}}",
		 tensor);
	write_safetensors(path, header, 4);
}

struct vramp_model *open_model(const char *path)
{
	struct vramp_model *model;

	assert_ok(vramp_model_open(path, NULL, &model));
	return model;
}

struct vramp_tensor tensor_at(const struct vramp_model *model, size_t index)
{
	struct vramp_tensor tensor = { .size = sizeof(tensor) };

	assert_ok(vramp_model_tensor(model, index, &tensor));
	return tensor;
}

static size_t tensor_count(const struct vramp_model *model)
{
	struct vramp_model_info info = { .size = sizeof(info) };

	assert_ok(vramp_model_info(model, &info));
	return info.tensors;
}

void check_names(const char *path, const char *names, const char *file, int line)
{
	struct vramp_model *model;
	char found[1024] = "";
	size_t length = 0;

	check_result(vramp_model_open(path, NULL, &model), 0, "", file, line);
	for (size_t i = 0; i < tensor_count(model) && length < sizeof(found); i++)
		length += snprintf(found + length, sizeof(found) - length, "%s%s", i ? " " : "",
				   tensor_at(model, i).name);
	vramp_model_close(model);
	_assert_string_equal(found, names, file, line);
}

void check_refused(const char *path, int code, const char *words, const char *file, int line)
{
	struct vramp_model *model;
	int ret = vramp_model_open(path, NULL, &model);

	check_result(ret, -code, words, file, line);
	check_result(ret, -code, path, file, line);
}

/* What opens must lie inside the file, without overlaps; what does not must name the file. */
static bool opens_safely(const char *path, uint64_t file_bytes)
{
	struct vramp_model *model;

	if (vramp_model_open(path, NULL, &model)) {
		assert_non_null(strstr(vramp_error_message(), path));
		return false;
	}
	for (size_t i = 0; i < tensor_count(model); i++) {
		struct vramp_tensor a = tensor_at(model, i);

		assert_true(a.offset <= file_bytes && a.bytes <= file_bytes - a.offset);
		for (size_t j = 0; j < i; j++) {
			struct vramp_tensor b = tensor_at(model, j);

			assert_true(a.offset + a.bytes <= b.offset ||
				    b.offset + b.bytes <= a.offset);
		}
	}
	vramp_model_close(model);
	return true;
}

void assert_damage_is_safe(const char *path, size_t needed, size_t header_bytes)
{
	unsigned char good[4096], bad[sizeof(good)];
	int fd = open(path, O_RDWR | O_CLOEXEC), opened = 0;
	ssize_t size = fd < 0 ? -1 : read(fd, good, sizeof(good));
	struct vramp_file *held;
	uint64_t seed = 1;

	if (size <= 0)
		abort();
	/* Closing a process's last file takes the kernel milliseconds. */
	assert_ok(vramp_file_open(path, &held));
	assert_true(opens_safely(path, size));
	for (int round = 0; round < MUTATIONS; round++) {
		memcpy(bad, good, size);
		for (uint64_t changes = 1 + random_below(&seed, 3); changes; changes--)
			bad[random_below(&seed, header_bytes)] ^=
				1 + random_below(&seed, round % 2 ? 3 : 255);
		assert_int_equal(pwrite(fd, bad, size, 0), size);
		opened += opens_safely(path, size);
	}
	assert_in_range(opened, 1, MUTATIONS - 1);

	assert_int_equal(pwrite(fd, good, size, 0), size);
	while (needed--) {
		assert_int_equal(ftruncate(fd, (off_t)needed), 0);
		assert_false(opens_safely(path, needed));
	}
	vramp_file_close(held);
	close(fd);
}
