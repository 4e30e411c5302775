// SPDX-License-Identifier: MIT
#include "model/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/numbers.h"

int model_add_tensor(struct vramp_model *model, const struct vramp_tensor *tensor)
{
	size_t shape_size = tensor->rank * sizeof(*tensor->shape);
	size_t name_size = strlen(tensor->name) + 1;
	struct vramp_tensor *added;
	uint64_t *storage;

	if (model->count == MODEL_MAX_TENSORS)
		return fail_file(E2BIG, tensor->file,
				 "takes the model past the limit of %d tensors", MODEL_MAX_TENSORS);
	if (array_reserve(model->tensors, model->capacity, model->count + 1))
		return -ENOMEM;
	storage = malloc(shape_size + name_size);
	if (!storage)
		return fail_no_memory();
	added = &model->tensors[model->count++];
	*added = *tensor;
	added->shape = memcpy(storage, tensor->shape, shape_size);
	added->name = memcpy(storage + tensor->rank, tensor->name, name_size);
	return 0;
}

int tensor_measure(struct vramp_tensor *tensor, uint64_t block_elements, uint64_t block_bytes)
{
	uint64_t elements = 1;
	bool overflow = false;

	for (uint32_t i = 0; i < tensor->rank; i++)
		overflow |= __builtin_mul_overflow(elements, tensor->shape[i], &elements);
	overflow |= __builtin_mul_overflow(elements / block_elements, block_bytes, &tensor->bytes);
	if (overflow || tensor->bytes > INT64_MAX)
		return fail_file(EBADMSG, tensor->file,
				 "the shape of tensor " NAME " overflows a 64-bit size",
				 tensor->name);
	if (elements % block_elements)
		return fail_file(EBADMSG, tensor->file,
				 "tensor " NAME " has %" PRIu64 " elements of %s, not whole bytes",
				 tensor->name, elements, tensor->dtype);
	return 0;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct vramp_tensor *a = left, *b = right;

	return compare_u64(a->offset, b->offset) ?: compare_u64(a->bytes, b->bytes);
}

static int compare_names(const void *left, const void *right)
{
	const struct vramp_tensor *a = left, *b = right;

	return strverscmp(a->name, b->name);
}

static void sort_from(struct vramp_model *model, size_t first,
		      int (*compare)(const void *, const void *))
{
	if (first < model->count)
		qsort(model->tensors + first, model->count - first, sizeof(*model->tensors),
		      compare);
}

/* Gives where the last tensor ends. Offsets and sizes are at most INT64_MAX, so sums are safe. */
static int check_tiling(const struct vramp_model *model, size_t first, uint64_t alignment,
			uint64_t *end)
{
	const struct vramp_tensor *previous = NULL;

	*end = 0;
	for (size_t i = first; i < model->count; i++) {
		const struct vramp_tensor *tensor = &model->tensors[i];
		uint64_t expected = align_up(*end, alignment);

		if (previous && tensor->offset < *end)
			return fail_file(EBADMSG, tensor->file,
					 "tensors " NAME " and " NAME
					 " overlap at data offset %" PRIu64 DOWNLOAD_AGAIN,
					 previous->name, tensor->name, tensor->offset);
		if (tensor->offset != expected)
			return fail_file(EBADMSG, tensor->file,
					 "tensor " NAME " is at data offset %" PRIu64
					 ", not %" PRIu64 ", which leaves a gap" DOWNLOAD_AGAIN,
					 tensor->name, tensor->offset, expected);
		*end = tensor->offset + tensor->bytes;
		previous = tensor;
	}
	return 0;
}

int model_place(struct vramp_model *model, size_t first, const struct vramp_file *file,
		uint64_t data_start, uint64_t alignment)
{
	uint64_t file_bytes = vramp_file_bytes(file);
	uint64_t data_bytes = file_bytes - min_u64(data_start, file_bytes);
	uint64_t end;
	int ret;

	sort_from(model, first, compare_ranges);
	ret = check_tiling(model, first, alignment, &end);
	if (ret)
		return ret;
	if (end > data_bytes)
		return fail_file(EBADMSG, file,
				 "is truncated: its header describes %" PRIu64
				 " bytes of tensors, but only %" PRIu64 " follow" DOWNLOAD_AGAIN,
				 end, data_bytes);
	if (data_bytes > align_up(end, alignment))
		log_message(&model->logger, VRAMP_LOG_WARNING,
			    "%s: ignoring %" PRIu64 " trailing bytes after the last tensor; if no "
			    "tool added them, check the file against its published checksum",
			    vramp_file_path(file), data_bytes - align_up(end, alignment));
	for (size_t i = first; i < model->count; i++)
		model->tensors[i].offset += file_bytes - data_bytes;
	return 0;
}

int model_sort(struct vramp_model *model, size_t first)
{
	sort_from(model, first, compare_names);
	for (size_t i = first + 1; i < model->count; i++) {
		const struct vramp_tensor *a = &model->tensors[i - 1], *b = &model->tensors[i];

		if (strcmp(a->name, b->name) != 0)
			continue;
		if (a->file == b->file)
			return fail_file(EBADMSG, a->file, "has a duplicate tensor name, " NAME,
					 a->name);
		return fail_file(EINVAL, a->file,
				 "has a duplicate of tensor " NAME " in %s; if these are different "
				 "models, name one of the files",
				 a->name, vramp_file_path(b->file));
	}
	return 0;
}

const struct vramp_tensor *model_search(const struct vramp_model *model, size_t first, size_t count,
					const char *name)
{
	struct vramp_tensor wanted = { .name = name };

	if (!count)
		return NULL;
	return bsearch(&wanted, model->tensors + first, count, sizeof(wanted), compare_names);
}

void vramp_model_close(struct vramp_model *model)
{
	if (!model)
		return;
	for (size_t i = 0; i < model->count; i++)
		free((void *)model->tensors[i].shape);
	for (size_t i = 0; i < model->file_count; i++)
		vramp_file_close(model->files[i]);
	free(model->tensors);
	free(model->files);
	free(model);
}

int vramp_model_info(const struct vramp_model *model, struct vramp_model_info *info)
{
	struct vramp_model_info ours = { 0 };

	if (!model)
		return fail(EINVAL, "the model is NULL");
	ours.files = model->file_count;
	ours.format = model->format;
	ours.tensors = model->count;
	for (size_t i = 0; i < model->count; i++)
		ours.bytes += model->tensors[i].bytes;
	return abi_write(info, &ours, sizeof(ours));
}

int vramp_model_tensor(const struct vramp_model *model, size_t index, struct vramp_tensor *tensor)
{
	if (!model)
		return fail(EINVAL, "the model is NULL");
	if (index >= model->count)
		return fail(EINVAL, "there is no tensor %zu in a model of %zu", index,
			    model->count);
	return abi_write(tensor, &model->tensors[index], sizeof(*tensor));
}

int vramp_model_find(const struct vramp_model *model, const char *name, size_t *index)
{
	const struct vramp_tensor *found;

	if (!model || !name || !index)
		return fail(EINVAL,
			    "finding a tensor needs a model, a name and a place for its index");
	found = model_search(model, 0, model->count, name);
	if (!found)
		return fail(ENOENT, "the model has no tensor " NAME, name);
	*index = found - model->tensors;
	return 0;
}
