/* SPDX-License-Identifier: MIT */
/* A put or a get: its items, and how far each has come. */
#ifndef CACHE_WRITTEN_TICKET_H
#define CACHE_WRITTEN_TICKET_H

#include <vramp/transfer.h>

#include "cache/written/courier.h"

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

	enum item_stage stage;
	bool existed; /* a put that only makes its page kept */
	int status;
	uint32_t page; /* NO_PAGE unless it counts among the page's transfers */
	struct store_call *finding;
	struct written *stored; /* the page among whose `puts` it is */
	struct host_wait host_wait;
	char *host;
	uint64_t fence;
	int copy_status;
	bool import_failed; /* and that is the cause of `copy_status` */
	TAILQ_ENTRY(item) link;
};

struct ticket {
	uint64_t handle;
	enum direction direction; /* a put downloads */
	bool keep;
	bool active;
	struct vramp_device *device; /* of the caller's stream and spans, which may be a peer */
	struct event *event;	     /* on the caller's stream, until it has passed */
	uint64_t since, deadline;

	size_t first_waiting; /* no item before it is */
	size_t uncopied, unfinished;
	struct vramp_ticket_info info;
	char refusal[192]; /* why the driver refused the first copy that it did; the courier's own
			    */
	TAILQ_ENTRY(ticket) link;

	struct import *imports; /* the dma-bufs that spans lie in */
	size_t import_count, import_capacity;
	struct vramp_span *spans;
	size_t count;
	struct item items[];
};

/* The parts of a page that puts have taken on, in order, and how many bytes of them have landed. */
struct assembly {
	uint64_t promised, landed, bytes;
	size_t count;
	struct part {
		uint64_t start, end;
	} parts[];
};

/* ticket.c */
int tickets_init(struct tickets *tickets);
void tickets_destroy(struct tickets *tickets);
bool tickets_are_busy(const struct tickets *tickets);
/* Gives it a handle, and takes it on unless that fails. */
int ticket_open(struct vramp_cache *cache, struct ticket *ticket);
void ticket_free(struct ticket *ticket);
/* Tells the caller if the ticket has reached a new state. */
void ticket_update(struct vramp_cache *cache, struct ticket *ticket);
/* Its spans are no longer in use. */
void item_copied(struct vramp_cache *cache, struct item *item);
/* The same, and it ends once its page has been stored or refused. */
void item_await_store(struct vramp_cache *cache, struct item *item, struct written *written);
/* From any stage, but no copy of its is running. A failure has its message. */
void item_finish(struct vramp_cache *cache, struct item *item, int status);

/* submit.c */
void item_found(struct vramp_cache *cache, struct item *item, uint64_t bytes, int status);
/* -EEXIST */
int put_explain_existing(struct vramp_cache *cache, uint32_t page);
/* Whether puts that were submitted cover all of the page. */
bool put_will_complete(const struct written *written);

/* import.c. None needs the lock. */
/* Turns a span's offset and descriptor into a pointer and a descriptor of the ticket's own. */
int import_span(struct ticket *ticket, struct vramp_span *span);
void imports_close(struct ticket *ticket);
/* Whether no device's fence stands in the way of the ticket's copies. */
bool imports_are_idle(const struct ticket *ticket);
int imports_copy(const struct item *item);

/* carry.c */
bool tickets_wait_for_device(const struct tickets *tickets);
/* Whether one that was submitted before then still waits for its caller's stream. */
bool tickets_are_behind_streams(const struct tickets *tickets, uint64_t time);
bool tickets_advance(struct vramp_cache *cache);

#endif
