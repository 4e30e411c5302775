/* SPDX-License-Identifier: MIT */
#ifndef DRM_DESCRIPTORS_H
#define DRM_DESCRIPTORS_H

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drv/dma_buf.h"

static inline int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static inline uint64_t descriptor_bytes(int fd)
{
	return (uint64_t)lseek(fd, 0, SEEK_END);
}

/* The fake driver's stand-in takes no bracket, so that its failure is no error here. */
static inline bool descriptor_has(int fd, uint64_t offset, const void *expected, uint64_t bytes)
{
	char *memory = mmap(NULL, offset + bytes, PROT_READ, MAP_SHARED, fd, 0);
	bool same;

	if (memory == MAP_FAILED)
		return false;
	dma_buf_begin(fd, DMA_BUF_SYNC_READ);
	same = !memcmp(memory + offset, expected, bytes);
	dma_buf_end(fd, DMA_BUF_SYNC_READ);
	munmap(memory, offset + bytes);
	return same;
}

#endif
