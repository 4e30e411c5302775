// SPDX-License-Identifier: MIT
/*
 * A copy engine spends longer on a small copy's descriptor than on its bytes. So evenly spaced
 * copies go as the rows of one, and other small ones through a kernel.
 */
#include <string.h>

#include "base/numbers.h"
#include "drv/device-private.h"

/* Fewer copies do not pay for a call of their own. */
#define FEWEST_COPIES 16
/* A wider row fills the link as a plain copy. */
#define WIDEST_ROW (256 * KIB)
/* A shorter run is cheaper as part of a launch. */
#define SHORTEST_RUN (128 * KIB)

/* Where the allocations of a copy's two sides start; 0 unless the device can address both. */
struct place {
	uint64_t target;
	uint64_t source;
};

static int find_range(struct vramp_device *device, struct allocations *met, uint64_t address,
		      struct address_range *range)
{
	const struct address_range *chunk =
		chunks_find(&device->chunks, address) ?: allocations_find(met, address);
	int ret;

	if (chunk) {
		*range = *chunk;
		return 0;
	}
	ret = device->backend->inspect(device->state, address, range);
	if (ret)
		*range = (struct address_range){ .kind = MEMORY_OTHER };
	else if (met->count < ARRAY_SIZE(met->ranges))
		met->ranges[met->count++] = *range;
	return ret == -EIO ? ret : 0;
}

/*
 * A driver refuses a plain copy with a bad address, but a kernel's fault ruins the context. So a
 * copy that is not wholly within memory of the right kinds gets no place, and stays plain.
 */
static int find_places(struct vramp_device *device, enum direction direction,
		       const struct copy *batch, size_t count, struct allocations *met,
		       struct place *places)
{
	SCOPED_LOCK(&device->chunks.lock);
	enum memory_kind target_kind = direction == COPY_DOWNLOAD ? MEMORY_PINNED : MEMORY_DEVICE;
	enum memory_kind source_kind = direction == COPY_UPLOAD ? MEMORY_PINNED : MEMORY_DEVICE;
	struct address_range to = { 0 }, from = { 0 };
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++) {
		const struct copy *copy = &batch[i];

		places[i] = (struct place){ 0 };
		if (copy->bytes > WIDEST_ROW)
			continue;
		if (!range_holds(&to, copy->target, 1))
			ret = find_range(device, met, copy->target, &to);
		if (!ret && !range_holds(&from, copy->source, 1))
			ret = find_range(device, met, copy->source, &from);
		if (to.kind == target_kind && range_holds(&to, copy->target, copy->bytes) &&
		    from.kind == source_kind && range_holds(&from, copy->source, copy->bytes))
			places[i] = (struct place){ to.start, from.start };
	}
	return ret;
}

/* The longest run that starts at the first copy, and stays within its two allocations. */
static struct rows find_rows(const struct copy *copies, const struct place *places, size_t count)
{
	struct rows rows = { .first = *copies, .count = 1 };

	if (count < 2 || !places->target)
		return rows;
	rows.target_pitch = copies[1].target - copies->target;
	rows.source_pitch = copies[1].source - copies->source;
	if (min_u64(rows.target_pitch, rows.source_pitch) < copies->bytes ||
	    max_u64(rows.target_pitch, rows.source_pitch) > BACKEND_PITCH)
		return rows;
	for (size_t i = 1; i < count && copies[i].bytes == copies->bytes &&
			   copies[i].target == copies->target + i * rows.target_pitch &&
			   copies[i].source == copies->source + i * rows.source_pitch &&
			   places[i].target == places->target && places[i].source == places->source;
	     i++)
		rows.count++;
	return rows;
}

int scatter(struct vramp_device *device, uint64_t stream, enum direction direction,
	    struct copy *batch, size_t *count, struct allocations *met)
{
	bool has_kernel = !(device->fallbacks & VRAMP_FALLBACK_NO_SCATTER_KERNEL);
	const struct backend *backend = device->backend;
	size_t plain = 0, small = 0, next_run = 0;
	struct place places[BACKEND_BATCH];
	struct copy pieces[BACKEND_BATCH];
	int ret;

	if (!device->scatters || *count < FEWEST_COPIES)
		return 0;
	ret = find_places(device, direction, batch, *count, met, places);
	for (size_t i = 0; ret != -EIO && i < *count; i++) {
		/* Within the device a driver need take only the pitches that it has chosen. */
		if (i >= next_run && direction != COPY_WITHIN) {
			struct rows rows = find_rows(&batch[i], &places[i], *count - i);

			if (rows.count >= FEWEST_COPIES &&
			    (!has_kernel || rows.count * rows.first.bytes >= SHORTEST_RUN)) {
				ret = backend->stream_copy_rows(device->state, stream, direction,
								&rows);
				if (!ret) {
					i += rows.count - 1;
					continue;
				}
			}
			/* Its last row may be the first of the next. */
			next_run = i + rows.count - 1;
		}
		if (has_kernel && places[i].target && backend->suits_kernel(&batch[i]))
			pieces[small++] = batch[i];
		else
			batch[plain++] = batch[i];
	}
	if (ret != -EIO && small >= FEWEST_COPIES) {
		ret = backend->stream_scatter(device->state, stream, pieces, small);
		if (!ret)
			small = 0;
		else if (ret != -EIO)
			device_fall_back(device, VRAMP_FALLBACK_NO_SCATTER_KERNEL);
	}
	memcpy(batch + plain, pieces, small * sizeof(*pieces));
	*count = plain + small;
	return ret == -EIO ? ret : 0;
}
