// SPDX-License-Identifier: MIT
#include "drv/dma_buf.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"

static int synchronise(int fd, uint64_t flags)
{
	struct dma_buf_sync sync = { flags };

	while (ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync)) {
		if (errno != EINTR && errno != EAGAIN)
			return fail(EIO, "a dma-buf cannot be synchronised with the CPU: %m");
	}
	return 0;
}

int dma_buf_begin(int fd, uint64_t access)
{
	return synchronise(fd, DMA_BUF_SYNC_START | access);
}

int dma_buf_end(int fd, uint64_t access)
{
	return synchronise(fd, DMA_BUF_SYNC_END | access);
}

bool dma_buf_is_idle(int fd, bool writes)
{
	struct pollfd wanted = { .fd = fd, .events = writes ? POLLOUT : POLLIN };

	return poll(&wanted, 1, 0) > 0;
}

static int explain_unmappable(int fd)
{
	if (errno == EACCES || errno == EPERM)
		return fail(EACCES, "dma-buf %d is read-only: export it with O_RDWR or DRM_RDWR",
			    fd);
	if (errno == ENOMEM)
		return fail(ENOMEM, "there are no addresses for dma-buf %d: check ulimit -v", fd);
	return fail(ENOTSUP,
		    "the driver of dma-buf %d does not let the CPU map it (%m): name a GPU's own "
		    "memory by its address, in a device span",
		    fd);
}

int dma_buf_view_open(struct dma_buf_view *view, int fd, bool writes)
{
	struct statfs system;
	struct stat status;
	int ret;

	if (fstatfs(fd, &system) || fstat(fd, &status))
		return fail(EBADF, "%d is not an open descriptor", fd);
	if (system.f_type != DMA_BUF_MAGIC)
		return fail(EINVAL, "descriptor %d is not a dma-buf", fd);
	view->bytes = (uint64_t)status.st_size;
	view->memory =
		mmap(NULL, view->bytes, PROT_READ | (writes ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
	if (view->memory == MAP_FAILED)
		return explain_unmappable(fd);
	view->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (view->fd >= 0)
		return 0;
	ret = fail(EMFILE, "cannot keep dma-buf %d: %m; check ulimit -n", fd);
	munmap(view->memory, view->bytes);
	return ret;
}

void dma_buf_view_close(struct dma_buf_view *view)
{
	munmap(view->memory, view->bytes);
	close(view->fd);
}
