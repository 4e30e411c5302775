// SPDX-License-Identifier: MIT
/* Arenas: reserved addresses, and the buffers that are mapped side by side in them. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "drv/drm/drm.h"
#include "drv/mapping.h"

static void release(struct address_range reservation)
{
	mapping_unreserve(reservation.start, reservation.end - reservation.start);
	if (reservation.fd >= 0)
		close(reservation.fd);
}

int drm_reserve(void *state, uint64_t bytes, uint64_t *address)
{
	struct drm *drm = state;
	struct address_range reservation = { .fd = -1 };
	int ret = mapping_reserve(bytes, -1, address);

	if (ret)
		return ret;
	reservation.start = *address;
	reservation.end = *address + bytes;
	if (drm->udmabuf >= 0)
		ret = drm_memfd_open(bytes, &reservation.fd);
	ret = ret ?: chunks_add(&drm->reservations, reservation);
	if (ret)
		release(reservation);
	return ret;
}

void drm_unreserve(void *state, uint64_t address, uint64_t bytes)
{
	(void)bytes;
	release(chunks_remove(&((struct drm *)state)->reservations, address));
}

static int add_buffer(struct drm *drm, uint64_t address, uint64_t bytes)
{
	struct address_range reservation = chunks_get(&drm->reservations, address);
	struct drm_buffer *buffer = malloc(sizeof(*buffer));
	int ret;

	if (!buffer)
		return fail_no_memory();
	*buffer = (struct drm_buffer){ address, bytes, .dma_buf = -1, .memfd = reservation.fd,
				       .offset = address - reservation.start };
	ret = drm_buffer_create(drm, buffer)
		      ?: chunks_add(&drm->buffers, (struct address_range){ address, address + bytes,
									   .owner = buffer });
	if (ret) {
		struct error error;

		error_save(&error, ret);
		drm_buffer_destroy(drm, buffer);
		free(buffer);
		return error_restore(&error);
	}
	return 0;
}

int drm_map(void *state, uint64_t address, uint64_t bytes)
{
	uint64_t available = mapping_available_bytes();
	struct drm *drm = state;

	/* The pages cannot be swapped, and the kernel would kill a process sooner than refuse. */
	if (bytes > available)
		return fail(ENOMEM,
			    "%" PRIu64 " bytes of host memory are available for the next %" PRIu64
			    ": lower the budget",
			    available, bytes);
	for (uint64_t done = 0; done < bytes; done += drm->largest_buffer) {
		int ret =
			add_buffer(drm, address + done, min_u64(bytes - done, drm->largest_buffer));

		if (ret)
			return drm_unmap(drm, address, done) ?: ret;
	}
	return 0;
}

int drm_unmap(void *state, uint64_t address, uint64_t bytes)
{
	struct drm *drm = state;
	int ret = 0;

	for (uint64_t done = 0; done < bytes;) {
		struct drm_buffer *buffer = chunks_remove(&drm->buffers, address + done).owner;

		ret = drm_buffer_destroy(drm, buffer) ?: ret;
		done += buffer->bytes;
		free(buffer);
	}
	return ret;
}

/* A udmabuf of its own shows the importer no more than the system's pages that the bytes touch. */
static int share_pages(const struct drm *drm, const struct drm_buffer *buffer, uint64_t address,
		       uint64_t bytes, struct shared_range *range)
{
	uint64_t page = mapping_page_bytes();

	range->offset = address % page;
	range->bytes = min_u64(bytes, drm_udmabuf_limit() - range->offset);
	return drm_udmabuf_create(drm, buffer->memfd,
				  buffer->offset + align_down(address - buffer->address, page),
				  align_up(range->offset + range->bytes, page), &range->fd);
}

static int share_buffer(const struct drm_buffer *buffer, uint64_t address, uint64_t bytes,
			struct shared_range *range)
{
	range->offset = address - buffer->address;
	range->bytes = min_u64(bytes, buffer->bytes - range->offset);
	range->fd = fcntl(buffer->dma_buf, F_DUPFD_CLOEXEC, 0);
	return range->fd < 0 ? fail(EMFILE, "cannot make a descriptor: %m; check ulimit -n") : 0;
}

int drm_share(void *state, uint64_t address, uint64_t bytes, struct shared_range *range)
{
	struct drm *drm = state;
	const struct drm_buffer *buffer = chunks_get(&drm->buffers, address).owner;
	int ret;

	if (drm->udmabuf < 0)
		return share_buffer(buffer, address, bytes, range);

	ret = share_pages(drm, buffer, address, bytes, range);
	if (ret)
		return ret;
	/* Reads from files and functions on streams write with no bracket. This one covers them. */
	if (!dma_buf_begin(range->fd, DRM_ACCESS) && !dma_buf_end(range->fd, DRM_ACCESS))
		return 0;
	close(range->fd);
	return -ENOTSUP; /* not -EIO, since the device is unharmed */
}
