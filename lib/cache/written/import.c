// SPDX-License-Identifier: MIT
/* The spans of a put or a get that lie in the caller's dma-bufs. The CPU copies them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "cache/written/ticket.h"
#include "drv/dma_buf.h"

struct import {
	int theirs; /* the descriptor as it was on submitting */
	struct dma_buf_view view;
};

static bool writes_spans(const struct ticket *ticket)
{
	return ticket->direction == COPY_UPLOAD;
}

static int find_view(struct ticket *ticket, int fd, const struct dma_buf_view **view)
{
	size_t i = 0;

	while (i < ticket->import_count && ticket->imports[i].theirs != fd)
		i++;
	if (i == ticket->import_count) {
		int ret = array_reserve(ticket->imports, ticket->import_capacity, i + 1);

		if (!ret)
			ret = dma_buf_view_open(&ticket->imports[i].view, fd, writes_spans(ticket));
		if (ret)
			return ret;
		ticket->imports[ticket->import_count++].theirs = fd;
	}
	*view = &ticket->imports[i].view;
	return 0;
}

int import_span(struct ticket *ticket, struct vramp_span *span)
{
	const struct dma_buf_view *view;
	int ret = find_view(ticket, span->fd, &view);

	if (ret)
		return ret;
	if (span->address > view->bytes || span->bytes > view->bytes - span->address)
		return fail(EINVAL,
			    "a span of %" PRIu64 " bytes at %" PRIu64
			    " passes the end of dma-buf %d, which has %" PRIu64,
			    span->bytes, span->address, span->fd, view->bytes);
	span->address += (uintptr_t)view->memory;
	span->fd = view->fd;
	return 0;
}

void imports_close(struct ticket *ticket)
{
	for (size_t i = 0; i < ticket->import_count; i++)
		dma_buf_view_close(&ticket->imports[i].view);
	free(ticket->imports);
}

bool imports_are_idle(const struct ticket *ticket)
{
	for (size_t i = 0; i < ticket->import_count; i++) {
		if (!dma_buf_is_idle(ticket->imports[i].view.fd, writes_spans(ticket)))
			return false;
	}
	return true;
}

/* Neighbours in one dma-buf share a bracket. */
int imports_copy(const struct item *item)
{
	bool writes = writes_spans(item->ticket);
	/* A write to a part must keep the rest, so it reads too. */
	uint64_t access = writes ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ;
	int open = -1, ret = 0;

	for (size_t i = 0; i < item->span_count; i++) {
		const struct vramp_span *span = &item->spans[i];
		char *ours = item->host + span->page_offset, *theirs = host_pointer(span->address);

		if (span->tier != VRAMP_SPAN_DMA_BUF)
			continue;
		if (span->fd != open && open >= 0)
			ret = dma_buf_end(open, access);
		if (span->fd != open && !ret)
			ret = dma_buf_begin(span->fd, access);
		if (ret)
			return ret;
		open = span->fd;
		memcpy(writes ? theirs : ours, writes ? ours : theirs, span->bytes);
	}
	return open < 0 ? 0 : dma_buf_end(open, access);
}
