// SPDX-License-Identifier: MIT
#include "tools/stream/layout.h"

#include <string.h>

#include "base/numbers.h"
#include "tools/command.h"

/* The window holds two or three steps and is lost to resident pages, so steps stay small. */
#define STEP_SHARE 64
#define STEP_MOST_BYTES (256 * MIB)
/* Layers smaller than both of these are not worth a fence each. */
#define SMALL_SHARE 256
#define SMALL_BYTES MIB

#define DIGITS "0123456789"

uint64_t padded_size(const struct vramp_tensor *tensor)
{
	return align_up(max_u64(tensor->bytes, 1), VRAMP_PAGE_ALIGNMENT);
}

int layout_read(struct layout *layout, const struct vramp_model *model)
{
	int ret;

	layout->info.size = sizeof(layout->info);
	ret = vramp_model_info(model, &layout->info);
	if (ret)
		return ret;
	layout->count = layout->info.tensors;
	layout->tensors = must(calloc(layout->count + 1, sizeof(*layout->tensors)));
	layout->keys = must(calloc(layout->count + 1, sizeof(*layout->keys)));
	layout->step_sizes = must(calloc(layout->count + 1, sizeof(*layout->step_sizes)));
	for (size_t i = 0; i < layout->count; i++) {
		struct vramp_tensor *tensor = &layout->tensors[i];

		tensor->size = sizeof(*tensor);
		ret = vramp_model_tensor(model, i, tensor);
		if (ret)
			return ret;
		layout->keys[i] = vramp_key_from(tensor->name, strlen(tensor->name));
		layout->padded_bytes += padded_size(tensor);
		if (!layout->largest || tensor->bytes > layout->largest->bytes)
			layout->largest = tensor;
	}
	return 0;
}

void layout_free(struct layout *layout)
{
	free(layout->tensors);
	free(layout->keys);
	free(layout->step_sizes);
}

/* A layer is named by all up to its first number: "model.layers.7", "blk.7", or "wte.weight". */
static size_t layer_name_length(const char *name)
{
	size_t length = strcspn(name, DIGITS);

	return length + strspn(name + length, DIGITS);
}

static bool same_layer(const char *a, const char *b)
{
	size_t length = layer_name_length(a);

	return length == layer_name_length(b) && !memcmp(a, b, length);
}

void layout_cut_steps(struct layout *layout, uint64_t budget)
{
	uint64_t most = min_u64(budget / STEP_SHARE, STEP_MOST_BYTES);
	uint64_t small = min_u64(budget / SMALL_SHARE, SMALL_BYTES);
	uint64_t step_bytes = 0;

	for (size_t i = 0; i < layout->count; i++) {
		const struct vramp_tensor *tensor = &layout->tensors[i];

		if (!i || step_bytes + padded_size(tensor) > most ||
		    layout->step_sizes[layout->steps - 1] == STEP_MOST_TENSORS ||
		    (step_bytes >= small && !same_layer(tensor[-1].name, tensor->name))) {
			layout->steps++;
			step_bytes = 0;
		}
		layout->step_sizes[layout->steps - 1]++;
		step_bytes += padded_size(tensor);
	}
}
