/* SPDX-License-Identifier: MIT */
/* The CPU's access to a dma-buf, whoever made it. */
#ifndef DRV_DMA_BUF_H
#define DRV_DMA_BUF_H

#include <linux/dma-buf.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * The bracket around an access: DMA_BUF_SYNC_READ, _WRITE or _RW. Beginning blocks for the fences
 * that devices have attached.
 */
int dma_buf_begin(int fd, uint64_t access);
int dma_buf_end(int fd, uint64_t access);

/* Whether dma_buf_begin() has no fence to wait for. */
bool dma_buf_is_idle(int fd, bool writes);

/* A caller's dma-buf, mapped whole. */
struct dma_buf_view {
	int fd; /* our own duplicate */
	char *memory;
	uint64_t bytes;
};

int dma_buf_view_open(struct dma_buf_view *view, int fd, bool writes);
void dma_buf_view_close(struct dma_buf_view *view);

#endif
