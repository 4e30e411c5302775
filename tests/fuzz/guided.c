// SPDX-License-Identifier: MIT
/* guided TARGET [ARGUMENT...]: libFuzzer, which takes the other arguments. */
#include <string.h>

#include "tests/fuzz/driver.h"
#include "tests/fuzz/mutate.h"

int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*test)(const uint8_t *data, size_t size));
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed);

/* libFuzzer's own changes seldom make a number of 19 digits, so a quarter are ours. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed)
{
	static struct sample sample, original;
	uint64_t random = seed;

	if (seed % 4 || !size || size > SAMPLE_MOST_BYTES)
		return LLVMFuzzerMutate(data, size, most);
	original.size = size;
	memcpy(original.data, data, size);
	sample = original;
	mutate(&sample, &original, &random);
	size = min_u64(sample.size, most);
	memcpy(data, sample.data, size);
	return size ?: 1;
}

static int test(const uint8_t *data, size_t size)
{
	run_target((struct bytes){ data, size });
	return 0;
}

int driver_main(int argc, char **argv)
{
	select_target(argv[1]);
	argv[1] = argv[0];
	argv++;
	argc--;
	return LLVMFuzzerRunDriver(&argc, &argv, test);
}
