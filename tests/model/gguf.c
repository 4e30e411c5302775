// SPDX-License-Identifier: MIT
/* GGUF files, whole and split. */
#include <stdio.h>
#include <unistd.h>

#include "tests/model/fixture.h"

#define PATH "m.gguf"

enum {
	U16 = 2,
	U32 = 4,
	I32 = 5,
	STRING = 8,
	ARRAY = 9
};
enum {
	TYPE_F32 = 0,
	TYPE_Q4_0 = 2,
	TYPE_RETIRED = 4,
	TYPE_Q6_K = 14,
	TYPE_I8 = 24
};

static struct {
	unsigned char bytes[1 << 17];
	size_t size;
} file;

static void put(uint64_t value, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		file.bytes[file.size++] = value >> (8 * i);
}

static void put_string(const char *text)
{
	put(strlen(text), 8);
	while (*text)
		put(*text++, 1);
}

static void begin(uint32_t version, uint64_t tensors, uint64_t keys)
{
	file.size = 0;
	put(0x46554747, 4);
	put(version, 4);
	put(tensors, 8);
	put(keys, 8);
}

static void put_key(const char *name, uint32_t type, uint64_t value)
{
	put_string(name);
	put(type, 4);
	put(value, type == U16 ? 2 : 4);
}

static void put_tensor(const char *name, uint32_t type, uint64_t row, uint64_t rows,
		       uint64_t offset)
{
	put_string(name);
	put(2, 4);
	put(row, 8);
	put(rows, 8);
	put(type, 4);
	put(offset, 8);
}

/* Returns where the data starts. */
static uint64_t finish(const char *path, uint64_t alignment, uint64_t data_bytes)
{
	uint64_t start = align_up(file.size, alignment);

	write_bytes(path, file.bytes, file.size);
	assert_int_equal(truncate(path, (off_t)(start + data_bytes)), 0);
	return start;
}

#define ORDINARY_BYTES (128 + 210)

static uint64_t write_ordinary(uint32_t version, uint64_t tokens)
{
	begin(version, 3, 2);
	put_key("tokenizer.ggml.tokens", ARRAY, STRING);
	put(tokens, 8);
	while (tokens--)
		put_string("token");
	put_key("general.file_type", U32, 2);
	put_tensor("blk.10.w", TYPE_Q4_0, 64, 3, 0);
	put_tensor("empty", TYPE_F32, 8, 0, 128);
	put_tensor("blk.9.权", TYPE_Q6_K, 256, 1, 128);
	return finish(PATH, 32, ORDINARY_BYTES);
}

static void quantised_tensors_are_placed(void **state)
{
	(void)state;
	for (uint32_t version = 2; version <= 3; version++) {
		uint64_t start = write_ordinary(version, 5000);
		struct vramp_model *model = open_model(PATH);
		struct vramp_tensor tensor = tensor_at(model, 1);

		assert_names(PATH, "blk.9.权 blk.10.w empty");
		assert_string_equal(tensor.dtype, "Q4_0");
		assert_memory_equal(tensor.shape, ((uint64_t[]){ 3, 64 }), 2 * sizeof(uint64_t));
		assert_int_equal(tensor.offset, start);
		assert_int_equal(tensor.bytes, 108);
		assert_int_equal(tensor_at(model, 0).offset, start + 128);
		assert_int_equal(tensor_at(model, 0).bytes, 210);
		vramp_model_close(model);
	}
}

static void the_newest_types_have_their_sizes(void **state)
{
	static const struct {
		uint32_t type;
		const char *name;
		uint64_t bytes; /* of 256 elements */
	} types[] = {
		{ 39, "MXFP4", 136 }, { 40, "NVFP4", 144 }, { 41, "Q1_0", 36 }, { 42, "Q2_0", 72 }
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct vramp_model *model;

		begin(3, 1, 0);
		put_tensor("w", types[i].type, 128, 2, 0);
		finish(PATH, 32, types[i].bytes);
		model = open_model(PATH);
		assert_string_equal(tensor_at(model, 0).dtype, types[i].name);
		assert_int_equal(tensor_at(model, 0).bytes, types[i].bytes);
		vramp_model_close(model);
	}
}

/* Among the lengths of the name is one that ends the header on the alignment, with no padding. */
static void data_starts_at_the_alignment(void **state)
{
	uint64_t seed = 1;
	char name[80];

	(void)state;
	for (int round = 0; round < 256; round++) {
		uint64_t alignment = 8 << (round / 64), bytes = 1 + random_below(&seed, 300), start;
		struct vramp_model *model;

		snprintf(name, sizeof(name), "%0*d", 1 + round % 64, 0);
		begin(3, 2, 1);
		put_key("general.alignment", U32, alignment);
		put_tensor(name, TYPE_I8, bytes, 1, 0);
		put_tensor("z", TYPE_I8, 5, 1, align_up(bytes, alignment));
		start = finish(PATH, alignment, align_up(bytes, alignment) + 5);
		model = open_model(PATH);
		assert_int_equal(tensor_at(model, 0).offset, start);
		assert_int_equal(tensor_at(model, 1).offset, start + align_up(bytes, alignment));
		vramp_model_close(model);
	}
}

static void faults_in_tensors_are_named(void **state)
{
	static const struct {
		const char *name;
		uint64_t row, offset;
		uint32_t type;
		int code;
		const char *words;
	} second[] = {
		{ "b", 64, 32, TYPE_I8, EBADMSG, "'a' and 'b' overlap" },
		{ "b", 1, 96, TYPE_I8, EBADMSG, "leaves a gap" },
		{ "b", 65, 64, TYPE_I8, EBADMSG, "is truncated" },
		{ "a", 64, 64, TYPE_I8, EBADMSG, "duplicate tensor name" },
		{ "b", 48, 64, TYPE_Q4_0, EBADMSG, "not whole Q4_0 blocks" },
		{ "b", 32, 64, TYPE_RETIRED, ENOTSUP, "type 4" },
		{ "b", 32, 64, 999, ENOTSUP, "type 999" },
		{ "b", UINT64_MAX, 64, TYPE_F32, EBADMSG, "overflows" },
		{ "b", 64, UINT64_MAX, TYPE_I8, EBADMSG, "overflows" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(second); i++) {
		begin(3, 2, 0);
		put_tensor("a", TYPE_I8, 64, 1, 0);
		put_tensor(second[i].name, second[i].type, second[i].row, 1, second[i].offset);
		finish(PATH, 32, 128);
		assert_refused(PATH, second[i].code, second[i].words);
	}
}

static void expect_fault(int code, const char *words)
{
	finish(PATH, 32, 0);
	assert_refused(PATH, code, words);
}

static void faults_in_the_header_are_named(void **state)
{
	(void)state;
	begin(1, 0, 0);
	expect_fault(ENOTSUP, "version 1");
	begin(3 << 24, 0, 0);
	expect_fault(ENOTSUP, "big-endian");
	begin(3, UINT64_MAX, 0);
	expect_fault(E2BIG, "too large");
	begin(3, 0, 1);
	put_key("general.alignment", U32, 0);
	expect_fault(EBADMSG, "not a power of two");
	begin(3, 0, 1);
	put_key("general.alignment", U16, 32);
	expect_fault(EBADMSG, "wrong type");
	begin(3, 0, 1);
	put_key("a", 13, 0);
	expect_fault(EBADMSG, "unknown value type 13");
	begin(3, 0, 1);
	put_key("a", ARRAY, U32);
	put(UINT64_C(1) << 62, 8);
	expect_fault(EBADMSG, "is truncated");
	begin(3, 0, 1);
	put_key("a", ARRAY, ARRAY);
	for (int depth = 0; depth < 5000; depth++) {
		put(1, 8);
		put(ARRAY, 4);
	}
	expect_fault(E2BIG, "nested too deeply");
}

static void write_part(const char *path, unsigned int number, uint64_t all_tensors)
{
	begin(3, 1, 3);
	put_key("split.no", U16, number - 1);
	put_key("split.count", U16, 3);
	put_key("split.tensors.count", I32, all_tensors);
	put_tensor((char[]){ (char)('0' + number), '\0' }, TYPE_I8, 4, 1, 0);
	finish(path, 32, 4);
}

static void any_part_opens_a_split_model(void **state)
{
	(void)state;
	write_part("q/m-00001-of-00003.gguf", 1, 3);
	write_part("q/m-00002-of-00003.gguf", 2, 3);
	assert_refused("q", ENOENT, "m-00003-of-00003.gguf: this shard is missing");
	write_part("q/m-00003-of-00003.gguf", 2, 3);
	assert_refused("q", EBADMSG, "its header says part 2 of 3");
	write_part("q/m-00003-of-00003.gguf", 3, 3);
	assert_names("q", "1 2 3");
	assert_names("q/m-00002-of-00003.gguf", "1 2 3");

	write_part("q/m-00001-of-00003.gguf", 1, 4);
	assert_refused("q", EBADMSG, "a model of 4 tensors");
	write_part("q/m-00001-of-00003.gguf", 1, 3);
	write_part("q/renamed.gguf", 1, 3);
	assert_refused("q/renamed.gguf", ENOENT, "must end with -00001-of-00003.gguf");
	assert_refused("q", EINVAL, "more than one model");
}

static void damage_is_refused_or_harmless(void **state)
{
	uint64_t start = write_ordinary(3, 2);

	(void)state;
	assert_damage_is_safe(PATH, start + ORDINARY_BYTES, start);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(quantised_tensors_are_placed),
		scratch_test(the_newest_types_have_their_sizes),
		scratch_test(data_starts_at_the_alignment),
		scratch_test(faults_in_tensors_are_named),
		scratch_test(faults_in_the_header_are_named),
		scratch_test(any_part_opens_a_split_model),
		scratch_test(damage_is_refused_or_harmless),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
