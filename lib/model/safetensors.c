// SPDX-License-Identifier: MIT
/* A little-endian u64 length, that much JSON, then the tensors end to end. */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "model/formats.h"
#include "model/members.h"

#define MAX_RANK 64
#define METADATA "\"__metadata__\""

/* What jansson is given of one header, so that even a fault in its last entry is found quickly. */
#define ENTRIES_MAX_BYTES (32 * MIB)
#define ENTRIES_MAX_VALUES (UINT64_C(10) * FILE_MAX_TENSORS)

static const struct dtype {
	const char *name;
	uint8_t elements, bytes;
} dtypes[] = {
	{ "BF16", 1, 2 },    { "F16", 1, 2 },	      { "F32", 1, 4 },	       { "F64", 1, 8 },
	{ "C64", 1, 8 },     { "BOOL", 1, 1 },	      { "U8", 1, 1 },	       { "I8", 1, 1 },
	{ "U16", 1, 2 },     { "I16", 1, 2 },	      { "U32", 1, 4 },	       { "I32", 1, 4 },
	{ "U64", 1, 8 },     { "I64", 1, 8 },	      { "F8_E4M3", 1, 1 },     { "F8_E5M2", 1, 1 },
	{ "F8_E8M0", 1, 1 }, { "F8_E4M3FNUZ", 1, 1 }, { "F8_E5M2FNUZ", 1, 1 }, { "F6_E2M3", 4, 3 },
	{ "F6_E3M2", 4, 3 }, { "F4", 2, 1 },
};

static const struct dtype *find_dtype(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++) {
		if (!strcmp(dtypes[i].name, name))
			return &dtypes[i];
	}
	return NULL;
}

/* Reads a list of at most `most` numbers that are whole and not negative. */
static bool read_numbers(const json_t *list, uint64_t *numbers, size_t most)
{
	if (!json_is_array(list) || json_array_size(list) > most)
		return false;
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *number = json_array_get(list, i);

		if (!json_is_integer(number) || json_integer_value(number) < 0)
			return false;
		numbers[i] = json_integer_value(number);
	}
	return true;
}

struct header {
	struct vramp_model *model;
	struct json_source source;
};

static int add_entry(void *context, const char *name, const json_t *entry)
{
	const struct header *header = context;
	struct vramp_file *file = header->source.file;
	const char *dtype_name = json_string_value(json_object_get(entry, "dtype"));
	const json_t *offsets = json_object_get(entry, "data_offsets");
	const json_t *dimensions = json_object_get(entry, "shape");
	uint64_t shape[MAX_RANK], range[2] = { 0 };
	struct vramp_tensor tensor = { .name = name, .shape = shape, .file = file };
	const struct dtype *dtype;
	int ret;

	if (!dtype_name)
		return fail_file(EBADMSG, file, "tensor " NAME " has no dtype", name);
	dtype = find_dtype(dtype_name);
	if (!dtype)
		return fail_file(ENOTSUP, file,
				 "tensor " NAME " has the unknown dtype " NAME
				 "; a newer vramp may read it",
				 name, dtype_name);
	if (!read_numbers(dimensions, shape, MAX_RANK))
		return fail_file(EBADMSG, file,
				 "the shape of tensor " NAME
				 " is not a list of up to %d whole numbers, none negative",
				 name, MAX_RANK);
	if (json_array_size(offsets) != 2 || !read_numbers(offsets, range, 2) ||
	    range[0] > range[1])
		return fail_file(EBADMSG, file,
				 "the data_offsets of tensor " NAME " are not a [begin, end] range",
				 name);
	tensor.rank = json_array_size(dimensions);
	tensor.dtype = dtype->name;
	tensor.offset = range[0];
	ret = tensor_measure(&tensor, dtype->elements, dtype->bytes);
	if (ret)
		return ret;
	if (tensor.bytes != range[1] - range[0])
		return fail_file(EBADMSG, file,
				 "tensor " NAME " has %" PRIu64
				 " bytes by its shape and dtype, but %" PRIu64
				 " by its data_offsets",
				 name, tensor.bytes, range[1] - range[0]);
	return model_add_tensor(header->model, &tensor);
}

static int check_limits(const struct json_source *source)
{
	struct members members = { .source = source, .left = source->whole };
	size_t entries = 0, bytes = 0, values = 0;
	bool has_metadata = false;
	struct member member;
	int ret;

	while ((ret = members_next(&members, &member)) > 0) {
		if (member_is(&member, METADATA)) {
			if (has_metadata)
				return fail_file(EBADMSG, source->file,
						 "has a duplicate " METADATA);
			has_metadata = true;
			continue;
		}
		bytes += member.value.end - member.key.start;
		values += member.value.values;
		if (++entries > FILE_MAX_TENSORS || bytes > ENTRIES_MAX_BYTES ||
		    values > ENTRIES_MAX_VALUES)
			return fail_file(E2BIG, source->file,
					 "the header is too large: the limit for one file is %d "
					 "tensors, described in %" PRIu64 " MiB and %" PRIu64
					 " values; save the model in several shards",
					 FILE_MAX_TENSORS, ENTRIES_MAX_BYTES / MIB,
					 ENTRIES_MAX_VALUES);
	}
	return ret;
}

int safetensors_read(struct vramp_model *model, struct vramp_file *file)
{
	struct header header = { model,
				 { .file = file, .noun = "header", .offset = sizeof(uint64_t) } };
	struct json_source *source = &header.source;
	size_t first = model->count;
	uint64_t length;
	int ret;

	model->format = FORMAT_SAFETENSORS;
	ret = vramp_file_read(file, &length, 0, sizeof(length))
		      ?: json_source_read(source, le64toh(length));
	if (!ret)
		ret = check_limits(source)
			      ?: members_visit(source, source->whole, METADATA, add_entry, &header);
	free(source->text);
	return ret ?: model_place(model, first, file, source->offset + le64toh(length), 1);
}
