/* SPDX-License-Identifier: MIT */
/* A model as a loop: its tensors in order, cut into the steps that are leased together. */
#ifndef TOOLS_STREAM_LAYOUT_H
#define TOOLS_STREAM_LAYOUT_H

#include <vramp/vramp.h>

#define STEP_MOST_TENSORS 1024

struct layout {
	struct vramp_model_info info;
	struct vramp_tensor *tensors; /* their pointers belong to the model */
	struct vramp_key *keys;
	size_t count;
	uint64_t padded_bytes;
	const struct vramp_tensor *largest; /* NULL if there are none */

	size_t *step_sizes;
	size_t steps;
};

/* What a tensor takes of a device budget. */
uint64_t padded_size(const struct vramp_tensor *tensor);

/* Returns 0 or a negative errno. Call layout_free() either way. */
int layout_read(struct layout *layout, const struct vramp_model *model);
void layout_free(struct layout *layout);

/* A step is a layer, or as much of one as takes a 64th of the budget. */
void layout_cut_steps(struct layout *layout, uint64_t budget);

#endif
