/* SPDX-License-Identifier: MIT */
/* A put or a get: its items, and how far each has come. */
#ifndef CACHE_STATE_TICKET_H
#define CACHE_STATE_TICKET_H

#include <vramp/transfer.h>

#include "cache/state/fence.h"
#include "cache/state/written.h"
#include "drv/dma_buf.h"

enum item_stage {
	ITEM_FINDING, /* a server is being asked for the page */
	ITEM_WAITING, /* for the stream, and for the page's slot in the host tier */
	ITEM_COPYING,
	ITEM_STORING,
	ITEM_DONE,
};

struct item {
	struct ticket *ticket;
	struct vramp_key key;
	struct vramp_span *spans; /* in the order of the page */
	size_t span_count;
	uint64_t bytes; /* of the spans together */
	uint64_t end;	/* of the last in the page */
	uint64_t page_bytes;
	struct vramp_key parent;
	bool chained;

	enum item_stage stage;
	bool existed; /* a put that only makes its page kept */
	int status;
	uint32_t page; /* NO_PAGE unless it counts among the page's transfers */
	struct store_call *finding;
	struct written *stored;	   /* the page among whose `puts` it is */
	struct transfer *transfer; /* from its turn until its copy has ended */

	TAILQ_ENTRY(item) link;
	LIST_ENTRY(item) among_gets; /* of its page, unless `le_prev` is NULL */
};

/* A caller's dma-buf that spans lie in. */
struct import {
	int theirs; /* the descriptor as it was on submitting */
	struct dma_buf_view view;
};

struct ticket {
	uint64_t handle;
	enum direction direction; /* a put downloads */
	bool keep;
	bool active;
	bool tells_of_fault;	     /* its message, and not just of a page that was there */
	bool gathers;		     /* it waits for the gets of its pages' other parts */
	bool changed;		     /* since vramp_tickets_changed() gave it */
	bool is_on_peer;	     /* some span is */
	bool is_behind_stream;	     /* at the last look */
	struct vramp_device *device; /* of the caller's stream and spans, which may be a peer */
	struct fence after;	     /* the caller's stream */
	uint64_t since, deadline;
	uint64_t hold_ns;

	size_t first_waiting; /* no item before it is */
	size_t uncopied, unfinished;
	struct vramp_ticket_info info;
	TAILQ_ENTRY(ticket) link, among_changed;

	struct import *imports;
	size_t import_count, import_capacity;
	struct vramp_span *spans;
	size_t count;
	struct item items[];
};

struct tickets {
	struct key_table handles;
	struct ticket **by_id; /* NULL where an id is free */
	size_t capacity;
	uint64_t serial;
	TAILQ_HEAD(, ticket) active; /* with items that have yet to begin their copy */
	TAILQ_HEAD(, ticket) changed;
	uint64_t gather_until;
	uint64_t copying_bytes[2]; /* by direction */
	bool well_fed; /* at the last look, before more was queued, the link had plenty to do */
	int fd;
};

#endif
