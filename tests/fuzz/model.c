// SPDX-License-Identifier: MIT
/* Checkpoints. An input is the file that is opened, and then others that it may refer to. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <vramp/model.h>

#include "tests/fuzz/fuzz.h"

/* Stands for a safetensors header's length, which most changes to its text would spoil. */
#define ANY_LENGTH "LENGTH=="

static struct vramp_tensor tensor_at(const struct vramp_model *model, size_t index)
{
	struct vramp_tensor tensor = { .size = sizeof(tensor) };

	require(succeeds(vramp_model_tensor(model, index, &tensor)));
	return tensor;
}

static void check_tensor(const struct vramp_model *model, size_t index)
{
	struct vramp_tensor tensor = tensor_at(model, index);
	uint64_t file_bytes = vramp_file_bytes(tensor.file);
	bool empty = false;
	size_t found;

	require(tensor.offset <= file_bytes && tensor.bytes <= file_bytes - tensor.offset);
	for (uint32_t i = 0; i < tensor.rank; i++)
		empty |= !tensor.shape[i];
	require(*tensor.dtype && empty == !tensor.bytes);
	require(succeeds(vramp_model_find(model, tensor.name, &found)) && found == index);
	for (size_t i = 0; tensor.bytes && i < index; i++) {
		struct vramp_tensor other = tensor_at(model, i);

		require(other.file != tensor.file || other.offset + other.bytes <= tensor.offset ||
			tensor.offset + tensor.bytes <= other.offset);
	}
}

static bool check_model(const char *path)
{
	struct vramp_model_info info = { .size = sizeof(info) };
	struct vramp_model *model;

	if (!succeeds(vramp_model_open(path, NULL, &model)))
		return false;
	require(succeeds(vramp_model_info(model, &info)) && info.files && info.format);
	for (size_t i = 0; i < info.tensors; i++)
		check_tensor(model, i);
	vramp_model_close(model);
	return true;
}

/* After ANY_LENGTH, the header runs up to the first NUL. */
static void write_safetensors(const char *path, struct bytes file)
{
	uint8_t *copy = memcpy(malloc(file.size + 1), file.data, file.size);
	uint64_t length;

	if (file.size >= sizeof(length) && !memcmp(copy, ANY_LENGTH, sizeof(length))) {
		length = htole64(strnlen((char *)copy, file.size) - sizeof(length));
		memcpy(copy, &length, sizeof(length));
	}
	write_file(path, (struct bytes){ copy, file.size });
	free(copy);
}

bool fuzz_safetensors(struct bytes input)
{
	write_safetensors("model", next_file(&input));
	write_safetensors("a", next_file(&input));
	write_safetensors("b", input);
	return check_model("model");
}

bool fuzz_gguf(struct bytes input)
{
	write_file("m-00001-of-00002.gguf", next_file(&input));
	write_file("m-00002-of-00002.gguf", input);
	return check_model("m-00001-of-00002.gguf");
}
