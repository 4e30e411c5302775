// SPDX-License-Identifier: MIT
/* <vramp/dma_buf.h>: handing a held page out. */
#include <stdlib.h>
#include <unistd.h>
#include <vramp/dma_buf.h>

#include "base/array.h"
#include "cache/api/api.h"

struct exported {
	uint64_t address, bytes;
	struct vramp_dma_buf *parts;
	size_t count, capacity;
};

/* Without the lock. */
static int make_parts(struct vramp_device *device, struct exported *export)
{
	for (uint64_t done = 0; done < export->bytes;) {
		struct shared_range range;
		int ret = array_reserve(export->parts, export->capacity, export->count + 1);

		ret = ret
			      ?: device_share(device, export->address + done, export->bytes - done,
					      &range);
		if (ret)
			return ret;
		export->parts[export->count++] = (struct vramp_dma_buf){ .fd = range.fd,
									 .offset = range.offset,
									 .bytes = range.bytes,
									 .page_offset = done };
		done += range.bytes;
	}
	return 0;
}

/* Drops the lock, under a hold of its own, since another thread may end the caller's. */
static int export_page(struct vramp_cache *cache, struct vramp_key key, uint64_t deadline,
		       struct exported *export)
{
	struct wait wait = { .deadline = deadline };
	char name[PAGE_NAME_MAX];
	const struct slot *slot;
	uint32_t page;
	int ret = pages_find(cache, &key, 1, &page);

	if (ret)
		return ret;
	slot = &device_tier(cache)->slots[page];
	/* An acquire or a pin has its lease before the page has bytes or a fence. */
	if (slot->state != SLOT_READY || slot->flags & SLOT_MOVING ||
	    !(slot->flags & SLOT_PINNED || leases_hold(cache, VRAMP_TIER_DEVICE, page)))
		return fail(EINVAL,
			    "%s could leave at any moment: acquire it, or pin it on the device",
			    explain_page(cache, page, name));
	export->address = device_address(cache, page);
	export->bytes = page_bytes(cache, page);
	tier_hold(device_tier(cache), page);
	cache->levels[VRAMP_TIER_DEVICE].own_holds++;
	ret = wait_for_uploads(cache, &wait, cache->pages[page].fence, 0, STREAM_CALLER);
	cache_unlock(cache);
	ret = ret ?: make_parts(cache->device, export);
	cache_lock(cache);
	cache->levels[VRAMP_TIER_DEVICE].own_holds--;
	tier_unhold(device_tier(cache), page);
	cache_notify(cache);
	return ret;
}

int vramp_export(struct vramp_cache *cache, struct vramp_key key,
		 const struct vramp_export_options *user_options, struct vramp_dma_buf *parts,
		 size_t capacity, size_t part_size, size_t *count)
{
	struct vramp_export_options options;
	struct exported export = { 0 };
	int ret = check_place(count && (parts || !capacity), "the parts or their count");

	if (!ret && capacity)
		ret = abi_check_size(part_size);
	if (ret)
		return ret;
	*count = 0;
	ret = abi_read(&options, sizeof(options), user_options) ?: cache_enter(cache);
	if (ret)
		return ret;
	ret = export_page(cache, key, cache_deadline(cache, options.timeout_ms), &export);
	cache_unlock(cache);

	if (!ret)
		*count = export.count;
	if (*count > capacity)
		ret = fail(ERANGE, "the page takes %zu parts, and there is room for %zu", *count,
			   capacity);
	for (size_t i = 0; i < export.count; i++) {
		if (ret)
			close(export.parts[i].fd);
		else
			abi_write_element(parts, part_size, i, &export.parts[i], sizeof(*parts));
	}
	free(export.parts);
	return ret;
}
