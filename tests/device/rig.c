// SPDX-License-Identifier: MIT
#include "tests/device/rig.h"

#include <stdio.h>

/* The source repeats at a prime, so that no two pages are alike and filling it is cheap. */
#define PERIOD 65521

void rig_log(void *context, enum vramp_log_level level, const char *message)
{
	struct rig *rig = context;
	size_t used = strlen(rig->log);

	snprintf(rig->log + used, sizeof(rig->log) - used, "%d %s\n", level, message);
}

static int open_memory(struct vramp_device *device, enum region_kind kind, uint64_t bytes,
		       struct region **region, uint64_t *address)
{
	struct span span = { 0 };
	int ret = region_open(device, kind, region);

	if (!ret)
		ret = region_grow(*region, align_up(bytes, region_granularity(*region)), &span);
	*address = span.address;
	return ret;
}

int rig_open_with(struct rig *rig, uint32_t flags, uint64_t bytes)
{
	struct vramp_device_options options = { sizeof(options), flags, rig_log, rig };
	int ret;

	memset(rig, 0, sizeof(*rig));
	ret = vramp_device_open(test_device_name(), &options, &rig->device);
	if (!ret)
		ret = copy_stream_open(rig->device, &rig->queue);
	if (!ret)
		ret = vramp_stream_create(rig->device, &rig->stream);
	if (!ret)
		ret = open_memory(rig->device, REGION_DEVICE, bytes, &rig->arena_region,
				  &rig->arena);
	if (!ret)
		ret = open_memory(rig->device, REGION_PINNED, 2 * bytes, &rig->pinned_region,
				  &rig->source);
	if (ret)
		return ret;
	rig->back = rig->source + bytes;
	random_fill(1, pointer_to(rig->source), min_u64(PERIOD, bytes));
	for (uint64_t filled = PERIOD; filled < bytes; filled *= 2)
		memcpy(pointer_to(rig->source + filled), pointer_to(rig->source),
		       min_u64(filled, bytes - filled));
	return 0;
}

int rig_open(struct rig *rig, uint32_t flags)
{
	return rig_open_with(rig, flags, RIG_BYTES);
}

void rig_close(struct rig *rig)
{
	region_close(rig->pinned_region);
	region_close(rig->arena_region);
	copy_stream_close(rig->queue);
	if (rig->stream)
		vramp_stream_destroy(rig->device, rig->stream);
	vramp_device_close(rig->device);
	if (fake_cuda())
		assert_int_equal(fake_cuda()->stats().resources, 0);
}

int rig_setup(void **state)
{
	static struct rig rig;

	if (fake_cuda())
		fake_cuda()->reset(NULL);
	*state = &rig;
	assert_ok(rig_open(&rig, 0));
	return 0;
}

int rig_teardown(void **state)
{
	rig_close(*state);
	return 0;
}

int rig_copy(struct rig *rig, enum direction direction, const struct copy *copies, size_t count)
{
	uint64_t fence;
	int ret = copy_stream_submit(rig->queue, direction, copies, count, &fence);

	return copy_stream_wait(rig->queue, fence, clock_deadline(0)) ?: ret;
}

int rig_round_trip(struct rig *rig, size_t count, uint64_t page_bytes)
{
	struct copy *copies = calloc(count, sizeof(*copies));
	int ret;

	assert_true(copies && count * page_bytes <= RIG_BYTES);
	memset(pointer_to(rig->back), 0, count * page_bytes);
	for (size_t i = 0; i < count; i++)
		copies[i] = (struct copy){ rig->arena + RIG_BYTES - (i + 1) * page_bytes,
					   rig->source + i * page_bytes, page_bytes };
	ret = rig_copy(rig, COPY_UPLOAD, copies, count);
	for (size_t i = 0; i < count; i++)
		copies[i] =
			(struct copy){ rig->back + i * page_bytes, copies[i].target, page_bytes };
	if (!ret)
		ret = rig_copy(rig, COPY_DOWNLOAD, copies, count);
	free(copies);
	if (!ret)
		assert_true(same_bytes(rig->back, rig->source, count * page_bytes));
	return ret;
}
