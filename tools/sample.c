// SPDX-License-Identifier: MIT
/* vramp sample: a safetensors checkpoint of equal layers, to try the pager without a download. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/text.h"
#include "tools/units.h"

#define DEFAULT_LAYERS 32
#define MOST_LAYERS 65536
#define INDEX_NAME "model.safetensors.index.json"

/* A row is the unit in which pages are padded, so a sample has no padding. */
#define ROW_ELEMENTS 128
#define ROW_BYTES (ROW_ELEMENTS * sizeof(uint16_t))
/* Without the top bit of its exponent, a BF16 is finite. */
#define FINITE_MASK UINT64_C(0xbfffbfffbfffbfff)

static const char help[] =
	"Usage: vramp sample PATH --size SIZE [OPTIONS]\n"
	"\n"
	"Writes a safetensors checkpoint of equal layers with random weights, for 'vramp stream'.\n"
	"The same options give the same bytes. Nothing that exists is replaced.\n"
	"\n"
	"Options:\n"
	"  --size SIZE  of all the tensors, rounded down to equal layers\n"
	"  --layers N   (default: 32)\n"
	"  --shape NAME plain (default); llama, with the proportions of Llama-3-8B; or\n"
	"               llama-layers, without its embedding and head\n"
	"  --shards N   make PATH a folder of N files and their index\n"
	"  --seed N     for other weights\n"
	"  --json       print one JSON object\n";

static const struct option options[] = {
	{ "json", no_argument, NULL, 'J' },
	{ "layers", required_argument, NULL, 'l' },
	{ "seed", required_argument, NULL, 'r' },
	{ "shards", required_argument, NULL, 'n' },
	{ "size", required_argument, NULL, 's' },
	{ "shape", required_argument, NULL, 'p' },
	{ 0 },
};

/* A matrix is so many parts of one size. A norm has none, and is one row. */
struct tensor {
	const char *name;
	uint64_t parts;
};

static const struct tensor no_tensors[] = { { 0 } };
static const struct tensor plain_layer[] = {
	{ "attention", 1 }, { "mlp.down", 1 }, { "mlp.up", 1 }, { "norm", 0 }, { 0 },
};
/* Llama-3-8B's, where a part is 256 by 4096. */
static const struct tensor llama_layer[] = {
	{ "self_attn.q_proj", 16 },	   { "self_attn.k_proj", 4 },
	{ "self_attn.v_proj", 4 },	   { "self_attn.o_proj", 16 },
	{ "mlp.gate_proj", 56 },	   { "mlp.up_proj", 56 },
	{ "mlp.down_proj", 56 },	   { "input_layernorm", 0 },
	{ "post_attention_layernorm", 0 }, { 0 },
};
static const struct tensor llama_others[] = {
	{ "model.embed_tokens", 501 },
	{ "model.norm", 0 },
	{ "lm_head", 501 },
	{ 0 },
};

static const struct shape {
	const char *name, *layers_name;
	const struct tensor *layer, *others;
} shapes[] = {
	{ "plain", "layers", plain_layer, no_tensors },
	{ "llama", "model.layers", llama_layer, llama_others },
	{ "llama-layers", "model.layers", llama_layer, no_tensors },
};

struct sample {
	const char *path;
	const struct shape *shape;
	uint64_t bytes, layers, seed;
	uint64_t shards; /* 0 for a lone file */
	bool json;

	uint64_t part_rows;
	uint64_t spare_rows; /* so many of a layer's first tensors have one row more */
	uint64_t words_written;
	json_t *weight_map;
};

static size_t count_tensors(const struct tensor *tensors)
{
	size_t count = 0;

	while (tensors[count].name)
		count++;
	return count;
}

/* Of the matrices' parts, and one for each norm. */
static uint64_t count_rows(const struct tensor *tensors, uint64_t part_rows)
{
	uint64_t rows = 0;

	for (; tensors->name; tensors++)
		rows += tensors->parts ? tensors->parts * part_rows : 1;
	return rows;
}

/* Returns the offset after them. */
static json_int_t describe_tensors(struct sample *sample, json_t *header, const char *file,
				   const char *prefix, const struct tensor *tensors,
				   json_int_t offset)
{
	for (size_t i = 0; tensors[i].name; i++) {
		json_int_t rows = (json_int_t)max_u64(tensors[i].parts * sample->part_rows, 1) +
				  (i < sample->spare_rows);
		json_int_t next = offset + rows * (json_int_t)ROW_BYTES;
		char name[96];

		snprintf(name, sizeof(name), "%s%s.weight", prefix, tensors[i].name);
		json_put(header, name,
			 json_pack("{sss[Ii]s[II]}", "dtype", "BF16", "shape", rows, ROW_ELEMENTS,
				   "data_offsets", offset, next));
		json_put(sample->weight_map, name, json_text(file));
		offset = next;
	}
	return offset;
}

static char *describe_layers(struct sample *sample, uint64_t first, uint64_t end, const char *file,
			     uint64_t *bytes)
{
	json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
	const struct shape *shape = sample->shape;
	json_int_t offset = 0;
	char prefix[48], *text;

	if (!first)
		offset = describe_tensors(sample, header, file, "", shape->others, offset);
	for (uint64_t layer = first; layer < end; layer++) {
		snprintf(prefix, sizeof(prefix), "%s.%" PRIu64 ".", shape->layers_name, layer);
		offset = describe_tensors(sample, header, file, prefix, shape->layer, offset);
	}
	*bytes = (uint64_t)offset;
	text = must(json_dumps(header, JSON_COMPACT));
	json_decref(header);
	return text;
}

static bool write_weights(struct sample *sample, FILE *file, uint64_t bytes)
{
	uint64_t *words = must(malloc(MIB));
	uint64_t start = XXH3_64bits(&sample->seed, sizeof(sample->seed));

	while (bytes) {
		size_t count = min_u64(bytes, MIB) / sizeof(*words);

		for (size_t i = 0; i < count; i++) {
			uint64_t word =
				(start + sample->words_written++) * UINT64_C(0x9e3779b97f4a7c15);

			word = (word ^ (word >> 32)) * UINT64_C(0xd6e8feb86659fd93);
			words[i] = htole64((word ^ (word >> 32)) & FINITE_MASK);
		}
		if (fwrite(words, sizeof(*words), count, file) != count)
			break;
		bytes -= count * sizeof(*words);
	}
	free(words);
	return !bytes;
}

static bool write_safetensors(struct sample *sample, FILE *file, const char *header, uint64_t bytes)
{
	uint64_t padded = align_up(strlen(header), sizeof(uint64_t)), length = htole64(padded);

	/* Finds a full disk at once. */
	if (fallocate(fileno(file), 0, 0, (off_t)(sizeof(length) + padded + bytes)) &&
	    (errno == ENOSPC || errno == EFBIG || errno == EDQUOT))
		return false;
	return fwrite(&length, sizeof(length), 1, file) == 1 &&
	       fprintf(file, "%-*s", (int)padded, header) > 0 && write_weights(sample, file, bytes);
}

/* A file takes its name only when whole, so an interrupted run leaves no truncated model. */
static int write_file(struct sample *sample, const char *path, const char *text, uint64_t weights)
{
	char partial[PATH_MAX + NAME_MAX];
	bool written;
	FILE *file;
	int status;

	snprintf(partial, sizeof(partial), "%s.partial", path);
	file = fopen(partial, "we");
	if (!file)
		return failure("cannot create %s: %m", path);
	written = weights ? write_safetensors(sample, file, text, weights) : fputs(text, file) >= 0;
	if (!fclose(file) && written && !rename(partial, path))
		return 0;
	status = failure("cannot write %s: %m", path);
	unlink(partial);
	return status;
}

static int write_layers(struct sample *sample, const char *path, uint64_t first, uint64_t end)
{
	uint64_t bytes;
	char *header = describe_layers(sample, first, end, basename(path), &bytes);
	int status = write_file(sample, path, header, bytes);

	free(header);
	return status;
}

static int write_shards(struct sample *sample)
{
	uint64_t layers = sample->layers, shards = sample->shards;
	char path[PATH_MAX + 64], *text;
	json_t *index;
	int status;

	if (mkdir(sample->path, 0777))
		return failure("cannot create %s: %m", sample->path);
	for (uint64_t i = 0; i < shards; i++) {
		snprintf(path, sizeof(path), "%s/model-%05" PRIu64 "-of-%05" PRIu64 ".safetensors",
			 sample->path, i + 1, shards);
		if (write_layers(sample, path, i * layers / shards, (i + 1) * layers / shards))
			return EXIT_FAILURE;
	}
	index = json_pack("{s{so}sO}", "metadata", "total_size", json_u64(sample->bytes),
			  "weight_map", sample->weight_map);
	text = must(json_dumps(index, JSON_INDENT(2)));
	snprintf(path, sizeof(path), "%s/" INDEX_NAME, sample->path);
	status = write_file(sample, path, text, 0);
	free(text);
	json_decref(index);
	return status;
}

static int parse_shape(const char *text, const struct shape **shape)
{
	for (*shape = shapes; *shape < shapes + ARRAY_SIZE(shapes); ++*shape) {
		if (!strcmp((*shape)->name, text))
			return 0;
	}
	return usage_error("--shape: '%s' is not plain, llama or llama-layers", text);
}

static int take_option(struct sample *sample, int option, char **argv)
{
	switch (option) {
	case 'J':
		sample->json = true;
		return 0;
	case 'l':
		return parse_count("--layers", optarg, 1, MOST_LAYERS, &sample->layers);
	case 'n':
		return parse_count("--shards", optarg, 1, MOST_LAYERS, &sample->shards);
	case 'p':
		return parse_shape(optarg, &sample->shape);
	case 'r':
		return parse_count("--seed", optarg, 0, UINT64_MAX, &sample->seed);
	case 's':
		return parse_size("--size", optarg, &sample->bytes);
	default:
		return bad_option(option, argv);
	}
}

static uint64_t total_rows(const struct sample *sample, uint64_t part_rows)
{
	return sample->layers * count_rows(sample->shape->layer, part_rows) +
	       count_rows(sample->shape->others, part_rows);
}

static int settle_shape(struct sample *sample)
{
	uint64_t least_layer = max_u64(count_rows(sample->shape->layer, 1), 1) * ROW_BYTES;
	uint64_t rows = sample->bytes / ROW_BYTES, norms;
	uint64_t others = count_rows(sample->shape->others, 1) * ROW_BYTES;

	if (!sample->layers)
		sample->layers = max_u64(
			min_u64(DEFAULT_LAYERS,
				(sample->bytes - min_u64(others, sample->bytes)) / least_layer),
			max_u64(sample->shards, 1));
	if (rows < total_rows(sample, 1))
		return usage_error("--size must be at least %s, which is %s a layer",
				   format_size(total_rows(sample, 1) * ROW_BYTES).text,
				   format_size(least_layer).text);
	if (sample->shards > sample->layers)
		return usage_error("--shards: %" PRIu64 " layers cannot fill %" PRIu64 " shards",
				   sample->layers, sample->shards);
	norms = total_rows(sample, 0);
	sample->part_rows = (rows - norms) / max_u64(total_rows(sample, 1) - norms, 1);
	/* The plain shape has no proportions to keep. */
	if (sample->shape->layer == plain_layer)
		sample->spare_rows =
			(rows - total_rows(sample, sample->part_rows)) / sample->layers;
	sample->bytes =
		(total_rows(sample, sample->part_rows) + sample->layers * sample->spare_rows) *
		ROW_BYTES;
	return 0;
}

static int report(const struct sample *sample)
{
	uint64_t tensors = sample->layers * count_tensors(sample->shape->layer) +
			   count_tensors(sample->shape->others);

	if (sample->json)
		return json_report(json_pack("{sosososo}", "path", json_text(sample->path),
					     "layers", json_u64(sample->layers), "tensors",
					     json_u64(tensors), "model_bytes",
					     json_u64(sample->bytes)));
	print_line("Wrote %s: %s in %" PRIu64 " tensors", sample->path,
		   format_size(sample->bytes).text, tensors);
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	struct sample sample = { .shape = shapes };
	int option, status = 0;
	struct stat existing;

	while (!status && (option = getopt_long(argc, argv, ":", options, NULL)) != -1)
		status = take_option(&sample, option, argv);
	if (!status)
		status = one_operand(argc, argv, "PATH", &sample.path);
	if (!status)
		status = settle_shape(&sample);
	if (status)
		return status;
	if (!lstat(sample.path, &existing))
		return failure("%s exists; remove it, or name another path", sample.path);

	sample.weight_map = json_object();
	status = sample.shards ? write_shards(&sample)
			       : write_layers(&sample, sample.path, 0, sample.layers);
	json_decref(sample.weight_map);
	return status ? status : report(&sample);
}

const struct command sample_command = {
	.name = "sample",
	.summary = "write a checkpoint of random weights to try things on",
	.help = help,
	.run = run,
};
