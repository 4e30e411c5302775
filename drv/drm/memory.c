// SPDX-License-Identifier: MIT
/* Arenas: reserved addresses, and the buffers that are mapped side by side in them. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "drv/drm/drm.h"
#include "drv/mapping.h"

int drm_reserve(void *state, uint64_t bytes, uint64_t *address)
{
	struct drm_reservation *reservation;
	struct drm *drm = state;
	int memfd = -1;
	int ret = mapping_reserve(bytes, -1, address);

	if (ret)
		return ret;
	reservation = malloc(sizeof(*reservation));
	if (!reservation)
		ret = fail_no_memory();
	else if (drm->udmabuf >= 0)
		ret = drm_memfd_open(bytes, &memfd);
	if (ret) {
		free(reservation);
		mapping_unreserve(*address, bytes);
		return ret;
	}
	pthread_mutex_lock(&drm->lock);
	*reservation = (struct drm_reservation){ *address, bytes, memfd, drm->reservations };
	drm->reservations = reservation;
	pthread_mutex_unlock(&drm->lock);
	return 0;
}

/* Needs the lock. The address is in one. */
static struct drm_reservation **find_reservation(struct drm *drm, uint64_t address)
{
	struct drm_reservation **link = &drm->reservations;

	while (address - (*link)->address >= (*link)->bytes)
		link = &(*link)->next;
	return link;
}

void drm_unreserve(void *state, uint64_t address, uint64_t bytes)
{
	struct drm_reservation **link, *reservation;
	struct drm *drm = state;

	pthread_mutex_lock(&drm->lock);
	link = find_reservation(drm, address);
	reservation = *link;
	*link = reservation->next;
	pthread_mutex_unlock(&drm->lock);
	mapping_unreserve(address, bytes);
	if (reservation->memfd >= 0)
		close(reservation->memfd);
	free(reservation);
}

size_t drm_buffer_from(const struct drm *drm, uint64_t address)
{
	size_t low = 0, high = drm->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (drm->buffers[middle].address + drm->buffers[middle].bytes <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int remember(struct drm *drm, const struct drm_buffer *buffer)
{
	size_t index;
	int ret;

	pthread_mutex_lock(&drm->lock);
	index = drm_buffer_from(drm, buffer->address);
	ret = array_reserve(drm->buffers, drm->capacity, drm->count + 1);
	if (!ret) {
		memmove(drm->buffers + index + 1, drm->buffers + index,
			(drm->count++ - index) * sizeof(*buffer));
		drm->buffers[index] = *buffer;
	}
	pthread_mutex_unlock(&drm->lock);
	return ret;
}

static struct drm_buffer forget(struct drm *drm, uint64_t address)
{
	struct drm_buffer buffer;
	size_t index;

	pthread_mutex_lock(&drm->lock);
	index = drm_buffer_from(drm, address);
	buffer = drm->buffers[index];
	memmove(drm->buffers + index, drm->buffers + index + 1,
		(--drm->count - index) * sizeof(buffer));
	pthread_mutex_unlock(&drm->lock);
	return buffer;
}

static int add_buffer(struct drm *drm, uint64_t address, uint64_t bytes)
{
	struct drm_buffer buffer = { .address = address, .bytes = bytes };
	const struct drm_reservation *reservation;
	int ret;

	pthread_mutex_lock(&drm->lock);
	reservation = *find_reservation(drm, address);
	buffer.memfd = reservation->memfd;
	buffer.offset = address - reservation->address;
	pthread_mutex_unlock(&drm->lock);

	ret = drm_buffer_create(drm, &buffer);
	if (ret)
		return ret;
	ret = remember(drm, &buffer);
	if (ret)
		drm_buffer_destroy(drm, &buffer);
	return ret;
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
	int ret = 0;

	for (uint64_t done = 0; done < bytes;) {
		struct drm_buffer buffer = forget(state, address + done);

		ret = drm_buffer_destroy(state, &buffer) ?: ret;
		done += buffer.bytes;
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
	struct drm_buffer buffer;
	int ret;

	pthread_mutex_lock(&drm->lock);
	buffer = drm->buffers[drm_buffer_from(drm, address)];
	pthread_mutex_unlock(&drm->lock);
	if (drm->udmabuf < 0)
		return share_buffer(&buffer, address, bytes, range);

	ret = share_pages(drm, &buffer, address, bytes, range);
	if (ret)
		return ret;
	/* Reads from files and functions on streams write with no bracket. This one covers them. */
	if (!dma_buf_begin(range->fd, DRM_ACCESS) && !dma_buf_end(range->fd, DRM_ACCESS))
		return 0;
	close(range->fd);
	return -ENOTSUP; /* not -EIO, since the device is unharmed */
}
