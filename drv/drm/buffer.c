// SPDX-License-Identifier: MIT
/* One buffer of either kind. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/udmabuf.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xf86drm.h>

#include "drv/drm/drm.h"
#include "drv/mapping.h"

/* A dumb buffer is a picture. This is the one depth that every driver takes. */
#define DUMB_BITS 32
#define DUMB_ROW_BYTES 4096

/* Never -EIO, which would mean that the device is lost. */
static int refusal(const char *what, uint64_t bytes)
{
	if (errno == EMFILE || errno == ENFILE)
		return fail(EMFILE,
			    "%s failed: %m; each buffer takes a descriptor, so raise ulimit -n",
			    what);
	if (errno == ENOMEM || errno == ENOSPC)
		return fail(ENOMEM, "%s of %" PRIu64 " bytes failed: %m; lower the budget", what,
			    bytes);
	return fail(ENOTSUP, "%s failed: %m", what);
}

int drm_memfd_open(uint64_t bytes, int *memfd)
{
	struct rlimit limit;
	int ret;

	/* Passing it would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && bytes > limit.rlim_cur)
		return fail(ENOMEM, "an arena of %" PRIu64 " bytes is a file that passes ulimit -f",
			    bytes);
	*memfd = memfd_create("vramp-arena", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*memfd < 0)
		return refusal("making a memfd", bytes);
	/* udmabuf asks for the seal. Holes can still be punched. */
	if (!ftruncate(*memfd, (off_t)bytes) && !fcntl(*memfd, F_ADD_SEALS, F_SEAL_SHRINK))
		return 0;
	ret = refusal("sealing a memfd", bytes);
	close(*memfd);
	*memfd = -1;
	return ret;
}

int drm_udmabuf_create(const struct drm *drm, int memfd, uint64_t offset, uint64_t bytes, int *fd)
{
	struct udmabuf_create create = { (uint32_t)memfd, UDMABUF_FLAGS_CLOEXEC, offset, bytes };

	*fd = drmIoctl(drm->udmabuf, UDMABUF_CREATE, &create);
	return *fd < 0 ? refusal("making a udmabuf", bytes) : 0;
}

static int map_over(const struct drm_buffer *buffer, int protection, int flags, int fd,
		    uint64_t offset)
{
	void *start = pointer_to(buffer->address);

	if (mmap(start, buffer->bytes, protection, flags | MAP_FIXED, fd, (off_t)offset) != start)
		return refusal("mapping a buffer", buffer->bytes);
	madvise(start, buffer->bytes, MADV_DONTFORK);
	return 0;
}

static int create_udmabuf(const struct drm *drm, struct drm_buffer *buffer)
{
	int ret = drm_udmabuf_create(drm, buffer->memfd, buffer->offset, buffer->bytes,
				     &buffer->dma_buf);

	if (ret)
		return ret;
	if (drmPrimeFDToHandle(drm->node, buffer->dma_buf, &buffer->handle))
		return refusal("the driver's import of a udmabuf", buffer->bytes);
	/* The memfd, since O_DIRECT refuses a mapping of the dma-buf itself. */
	return map_over(buffer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, buffer->memfd,
			buffer->offset);
}

static int create_dumb(const struct drm *drm, struct drm_buffer *buffer)
{
	struct drm_mode_create_dumb create = {
		.height = (uint32_t)(buffer->bytes / DUMB_ROW_BYTES),
		.width = DUMB_ROW_BYTES * 8 / DUMB_BITS,
		.bpp = DUMB_BITS,
	};
	struct drm_mode_map_dumb map = { 0 };

	if (drmIoctl(drm->node, DRM_IOCTL_MODE_CREATE_DUMB, &create))
		return errno == EACCES
			       ? fail(ENOTSUP, "a render node makes none, so name the card node")
			       : refusal("making a dumb buffer", buffer->bytes);
	buffer->handle = map.handle = create.handle;
	if (drmPrimeHandleToFD(drm->node, create.handle, DRM_CLOEXEC | DRM_RDWR, &buffer->dma_buf))
		return refusal("the driver's export of a dumb buffer", buffer->bytes);
	if (drmIoctl(drm->node, DRM_IOCTL_MODE_MAP_DUMB, &map))
		return refusal("mapping a dumb buffer", buffer->bytes);
	return map_over(buffer, PROT_READ | PROT_WRITE, MAP_SHARED, drm->node, map.offset);
}

int drm_buffer_create(const struct drm *drm, struct drm_buffer *buffer)
{
	return drm->udmabuf < 0 ? create_dumb(drm, buffer) : create_udmabuf(drm, buffer);
}

int drm_buffer_destroy(const struct drm *drm, const struct drm_buffer *buffer)
{
	struct drm_gem_close handle = { .handle = buffer->handle };
	int ret = map_over(buffer, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (buffer->handle)
		drmIoctl(drm->node, DRM_IOCTL_GEM_CLOSE, &handle);
	if (buffer->dma_buf >= 0)
		close(buffer->dma_buf);
	if (buffer->memfd >= 0 &&
	    fallocate(buffer->memfd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      (off_t)buffer->offset, (off_t)buffer->bytes))
		return refusal("giving a buffer back", buffer->bytes);
	return ret;
}
