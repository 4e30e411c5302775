/* SPDX-License-Identifier: MIT */
/* One call of vramp_pack(), with all that it has to say. */
#ifndef PACKING_OUTCOME_H
#define PACKING_OUTCOME_H

#include <vramp/packing.h>

#define BUFFER(from, to, length, ...)                                                              \
	{                                                                                          \
		.lower = (from), .upper = (to), .bytes = (length), .alignment = 1, __VA_ARGS__     \
	}
#define FIXED_AT(at) .flags = VRAMP_BUFFER_FIXED, .offset = (at)

struct outcome {
	int status; /* 0, -ENOSPC or -ETIME: any other fails the test */
	struct vramp_packing *packing;
	struct vramp_packing_info info;
	const uint64_t *offsets;
	const uint32_t *blame;
	size_t blamed;
};

/* Closes what `outcome` held, so that it starts zeroed. `options` need not have its size. */
void pack(struct outcome *outcome, const struct vramp_buffer *buffers, size_t count,
	  struct vramp_pack_options options);

/* A CMocka test whose state is a zeroed outcome. */
int outcome_setup(void **state);
int outcome_teardown(void **state);
#define packing_test(test) cmocka_unit_test_setup_teardown(test, outcome_setup, outcome_teardown)

#endif
