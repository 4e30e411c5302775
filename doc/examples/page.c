// SPDX-License-Identifier: MIT
/* Pages a checkpoint through a budget, one tensor at a time: page MODEL BUDGET_IN_MIB */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vramp/vramp.h>

static void check(int ret)
{
	if (ret) {
		fprintf(stderr, "%s\n", vramp_error_message());
		exit(1);
	}
}

static struct vramp_key define_tensor(struct vramp_cache *cache, const struct vramp_model *model,
				      size_t index)
{
	struct vramp_page_options options = { .size = sizeof(options) };
	struct vramp_tensor tensor = { .size = sizeof(tensor) };
	struct vramp_extent extent;
	struct vramp_key key;

	check(vramp_model_tensor(model, index, &tensor));
	key = vramp_key_from(tensor.name, strlen(tensor.name));
	extent = (struct vramp_extent){ .file = tensor.file,
					.offset = tensor.offset,
					.bytes = tensor.bytes };
	options.label = tensor.name;
	check(vramp_define(cache, key, &extent, 1, sizeof(extent), &options));
	return key;
}

static void run_pass(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		     uint64_t stream)
{
	struct vramp_acquire_options options = { .size = sizeof(options), .stream = stream };

	for (size_t i = 0; i < count; i++) {
		uint64_t lease, address;

		check(vramp_acquire(cache, &keys[i], 1, &options, &lease, &address));
		/* Launch kernels that read `address` on `stream` here. They need not have run yet.
		 */
		check(vramp_release(cache, lease));
	}
}

int main(int argc, char **argv)
{
	struct vramp_cache_options options = { .size = sizeof(options) };
	struct vramp_model_info info = { .size = sizeof(info) };
	struct vramp_stats stats = { .size = sizeof(stats) };
	struct vramp_device *device;
	struct vramp_model *model;
	struct vramp_cache *cache;
	struct vramp_key *keys;
	uint64_t stream;

	if (argc != 3)
		return 2;
	options.device_budget = strtoull(argv[2], NULL, 10) << 20;
	check(vramp_model_open(argv[1], NULL, &model));
	check(vramp_model_info(model, &info));
	check(vramp_device_open("auto", NULL, &device));
	check(vramp_stream_create(device, &stream));
	check(vramp_cache_open(device, &options, &cache));

	keys = calloc(info.tensors + 1, sizeof(*keys));
	if (!keys)
		return 1;
	for (size_t i = 0; i < info.tensors; i++)
		keys[i] = define_tensor(cache, model, i);
	check(vramp_set_order(cache, keys, NULL, info.tensors));
	for (int pass = 0; pass < 3; pass++)
		run_pass(cache, keys, info.tensors, stream);

	check(vramp_stats(cache, &stats));
	printf("%" PRIu64 " hits, %" PRIu64 " misses, at most %" PRIu64 " bytes on the device\n",
	       stats.hits, stats.misses, stats.peak_device_bytes);
	free(keys);
	check(vramp_cache_close(cache));
	check(vramp_stream_destroy(device, stream));
	vramp_device_close(device);
	vramp_model_close(model);
	return 0;
}
