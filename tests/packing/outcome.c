// SPDX-License-Identifier: MIT
#include "tests/packing/outcome.h"

#include "tests/support/test.h"

void pack(struct outcome *outcome, const struct vramp_buffer *buffers, size_t count,
	  struct vramp_pack_options options)
{
	vramp_packing_close(outcome->packing);
	*outcome = (struct outcome){ .info.size = sizeof(outcome->info) };
	options.size = sizeof(options);
	outcome->status = vramp_pack(buffers, count, sizeof(*buffers), &options, &outcome->packing);
	if (outcome->status != -ENOSPC && outcome->status != -ETIME)
		assert_ok(outcome->status);
	assert_ok(vramp_packing_info(outcome->packing, VRAMP_ALL_COLOURS, &outcome->info));
	outcome->offsets = vramp_packing_offsets(outcome->packing);
	outcome->blame = vramp_packing_blame(outcome->packing, &outcome->blamed);
	assert_int_equal(outcome->blamed > 0, outcome->status == -ENOSPC);
}

int outcome_setup(void **state)
{
	*state = calloc(1, sizeof(struct outcome));
	return !*state;
}

int outcome_teardown(void **state)
{
	struct outcome *outcome = *state;

	vramp_packing_close(outcome->packing);
	free(outcome);
	return 0;
}
