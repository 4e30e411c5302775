// SPDX-License-Identifier: MIT
/* Random loads and moves, against memcpy() and memmove(). */
#include "tests/io/rig.h"
#include "tests/support/random.h"

#define MAX_EXTENTS 6
#define MAX_PAGES 200
#define LARGEST_PAGE (MAX_EXTENTS * LARGEST_EXTENT)
#define LARGEST_EXTENT (1500 * KIB)
#define BATCH_BYTES (3 * MIB)
#define UNTOUCHED 0x5c

struct batch {
	struct rig *rig;
	struct source *sources[2];
	uint64_t random;
	uint64_t largest;  /* extent */
	uint64_t file_end; /* of the last extent from a file, for the next to follow */

	struct load loads[MAX_PAGES];
	struct vramp_extent extents[MAX_PAGES][MAX_EXTENTS];
	uint64_t starts[MAX_PAGES];
	uint64_t sizes[MAX_PAGES];
	size_t count;
	uint64_t used;
	uint64_t file_bytes;
	char pages[RIG_TARGET_BYTES];
	char image[RIG_TARGET_BYTES];
};

static bool one_in(struct batch *batch, uint64_t chances)
{
	return !random_below(&batch->random, chances);
}

/* From 1 to `largest`, every magnitude alike, and often whole blocks. */
static uint64_t random_size(uint64_t *random, uint64_t largest)
{
	uint64_t size = 1 + random_below(random, (largest >> random_below(random, 12)) ?: 1);

	return size > FILE_BLOCK && !random_below(random, 4) ? align_down(size, FILE_BLOCK) : size;
}

static uint64_t pick_offset(struct batch *batch, uint64_t last)
{
	uint64_t anywhere = random_below(&batch->random, last + 1);

	switch (random_below(&batch->random, 8)) {
	case 0:
		return last;
	case 1:
		return align_down(anywhere, FILE_BLOCK);
	case 2:
		return anywhere;
	case 3:
		return min_u64(last, batch->file_end + random_size(&batch->random, 64 * KIB));
	default:
		return batch->file_end <= last ? batch->file_end : 0;
	}
}

static void make_extent(struct batch *batch, struct vramp_extent *extent, bool one_run, char *page)
{
	const struct source *source = batch->sources[one_in(batch, 8)];
	uint64_t span;

	*extent = source_run(source, 0, random_size(&batch->random, batch->largest));
	if (!one_run && one_in(batch, 3)) {
		extent->stride += random_size(&batch->random, 100 * KIB) - 1;
		extent->rows = random_size(&batch->random, min_u64(batch->largest / extent->bytes,
								   source->size / extent->stride));
	}
	span = (extent->rows - 1) * extent->stride + extent->bytes;
	extent->offset = pick_offset(batch, source->size - span);
	if (!one_run && one_in(batch, 3)) {
		extent->file = NULL;
		extent->memory = one_in(batch, 2) ? source->bytes : NULL;
	} else {
		batch->file_end = extent->offset + span;
		batch->file_bytes += extent->rows * extent->bytes;
	}
	for (uint64_t row = 0; row < extent->rows; row++, page += extent->bytes)
		if (extent->file || extent->memory)
			memcpy(page, source->bytes + extent->offset + row * extent->stride,
			       extent->bytes);
		else
			memset(page, 0, extent->bytes);
}

static void make_load(struct batch *batch)
{
	struct vramp_extent *extents = batch->extents[batch->count];
	struct load *load = &batch->loads[batch->count];
	uint64_t start = align_up(batch->used + 1, FILE_BLOCK), size = 0;
	bool in_place = one_in(batch, 4);

	*load = (struct load){
		.extents = extents,
		.extent_count = in_place ? 1 : random_below(&batch->random, MAX_EXTENTS + 1),
		.in_place = in_place,
		.urgent = one_in(batch, 4),
	};
	for (size_t i = 0; i < load->extent_count; i++) {
		make_extent(batch, &extents[i], in_place, batch->pages + start + size);
		extents[i].page_offset = size;
		size += extents[i].rows * extents[i].bytes;
	}
	if (in_place || one_in(batch, 3))
		load->host =
			batch->rig->host + start + (in_place ? extents->offset % FILE_BLOCK : 0);
	if (!load->host || !one_in(batch, 4))
		load->device = batch->rig->arena + start;
	batch->starts[batch->count] = start;
	batch->sizes[batch->count++] = size;
	batch->used = start + size + (in_place ? FILE_BLOCK : 0);
}

/* With the pages wiped again, all must be as it was before the loads. */
static void expect_no_stray_writes(struct batch *batch, uint64_t bytes)
{
	struct rig *rig = batch->rig;

	for (size_t i = 0; i < batch->count; i++) {
		const struct load *load = &batch->loads[i];
		uint64_t start = batch->starts[i], size = batch->sizes[i];
		uint64_t blocks = align_up((uintptr_t)load->host % FILE_BLOCK + size, FILE_BLOCK);

		if (load->host)
			memset(rig->host + start, UNTOUCHED, load->in_place ? blocks : size);
	}
	assert_true(!memcmp(rig->host, batch->image, bytes));
	for (size_t i = 0; i < batch->count; i++)
		if (batch->loads[i].device)
			memcpy(batch->image + batch->starts[i], batch->pages + batch->starts[i],
			       batch->sizes[i]);
	rig_expect_device(rig, rig->arena, batch->image, bytes);
}

static void run_batch(struct batch *batch)
{
	struct rig *rig = batch->rig;
	uint64_t read_before = rig_stats(rig).bytes_read, bytes;

	batch->count = batch->used = batch->file_bytes = 0;
	while (batch->count < MAX_PAGES && batch->used < BATCH_BYTES)
		make_load(batch);
	bytes = batch->used + FILE_BLOCK;
	memset(rig->host, UNTOUCHED, bytes);
	memset(batch->image, UNTOUCHED, bytes);
	assert_ok(vramp_stream_write(rig->device, VRAMP_NO_STREAM, rig->arena, rig->host, bytes));

	rig_submit(rig, batch->loads, batch->count);
	pipeline_promote(rig->pipeline, &batch->loads[random_below(&batch->random, batch->count)]);
	rig_await(rig, batch->count);
	for (size_t i = 0; i < batch->count; i++)
		rig_expect(rig, &batch->loads[i], batch->pages + batch->starts[i], batch->sizes[i]);
	expect_no_stray_writes(batch, bytes);
	assert_int_equal(rig_stats(rig).bytes_read - read_before, batch->file_bytes);
}

static void random_loads_give_their_bytes(void **state)
{
	static const uint64_t stagings[] = { 0, 2 * MIB, 3 * MIB, 16 * MIB };
	static const uint64_t largest[] = { 6 * KIB, 200 * KIB, LARGEST_EXTENT, LARGEST_EXTENT };
	static struct batch batch;
	struct rig *rig = *state;
	struct source other;

	_Static_assert(BATCH_BYTES + LARGEST_PAGE + MIB < RIG_TARGET_BYTES, "a batch must fit");
	rig_open(rig, 0);
	source_make(&other, 2, 2 * MIB);
	batch.rig = rig;
	batch.sources[0] = &rig->source;
	batch.sources[1] = &other;
	batch.random = rig->io;
	/* Warm, then half cold, then cold. */
	for (uint64_t warm_halves = 3; warm_halves--;) {
		if (warm_halves < 2)
			source_chill(&rig->source, warm_halves * RIG_SOURCE_BYTES / 2, 0);
		for (size_t i = 0; i < ARRAY_SIZE(stagings) * ARRAY_SIZE(largest); i++) {
			if (i % ARRAY_SIZE(largest) == 0) {
				uint64_t more = stagings[i / ARRAY_SIZE(largest)];

				if (!more)
					rig_reclaim(rig);
				assert_ok(rig_lend(rig, more));
			}
			batch.largest = largest[i % ARRAY_SIZE(largest)];
			run_batch(&batch);
		}
	}
	source_remove(&other);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_tests_of_both_readers(random_loads_give_their_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
