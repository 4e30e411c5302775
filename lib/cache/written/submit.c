// SPDX-License-Identifier: MIT
/* Checking a put or a get, and tying each of its items to a page. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/clock.h"
#include "cache/written/ticket.h"

static int compare_spans(const void *left, const void *right)
{
	const struct vramp_span *a = left, *b = right;

	return compare_u64(a->page_offset, b->page_offset);
}

/* They mostly come in order, and no copy starts until all of a call's have been read. */
static void sort_spans(struct item *item)
{
	size_t sorted = 1;

	while (sorted < item->span_count &&
	       item->spans[sorted - 1].page_offset <= item->spans[sorted].page_offset)
		sorted++;
	if (sorted < item->span_count)
		qsort(item->spans, item->span_count, sizeof(*item->spans), compare_spans);
}

static int read_span(struct ticket *ticket, struct vramp_span *span)
{
	if (span->bytes > VRAMP_PAGE_MAX_BYTES ||
	    span->page_offset > VRAMP_PAGE_MAX_BYTES - span->bytes)
		return fail(E2BIG, "a span passes the largest size of a page, 512 GiB");
	if (span->tier == VRAMP_SPAN_DMA_BUF)
		return import_span(ticket, span);
	if (span->bytes && (!span->address || span->address > UINT64_MAX - span->bytes))
		return fail(EINVAL, "a span has the address 0x%" PRIx64, span->address);
	if (span->fd)
		return fail(EINVAL,
			    "a span has a descriptor, so its tier must be VRAMP_SPAN_DMA_BUF");
	return check_tier(span->tier);
}

/* Leaves out the empty ones. */
static int read_spans(struct item *item, const struct vramp_item *theirs, bool may_overlap)
{
	for (size_t i = 0; i < theirs->span_count; i++) {
		struct vramp_span *span = &item->spans[item->span_count];
		int ret =
			abi_read_element(span, sizeof(*span), theirs->spans, theirs->span_size, i);

		if (!ret)
			ret = read_span(item->ticket, span);
		if (ret)
			return ret;
		item->span_count += span->bytes > 0;
	}
	sort_spans(item);
	for (const struct vramp_span *at = item->spans; at < item->spans + item->span_count; at++) {
		if (at->page_offset < item->end && !may_overlap)
			return fail(EINVAL, "two spans overlap at byte %" PRIu64 " of the page",
				    at->page_offset);
		item->end = max_u64(item->end, at->page_offset + at->bytes);
		item->bytes += at->bytes;
	}
	return 0;
}

static int read_item(struct item *item, const struct vramp_item *theirs)
{
	bool is_put = item->ticket->direction == COPY_DOWNLOAD;
	int ret = theirs->span_count && !theirs->spans ? fail(EINVAL, "its spans are NULL")
						       : read_spans(item, theirs, !is_put);

	if (ret)
		return ret;
	item->key = theirs->key;
	item->page_bytes = theirs->page_bytes || !is_put ? theirs->page_bytes : item->end;
	if (is_put && !item->bytes)
		return fail(EINVAL, "it has no bytes to put");
	if (item->page_bytes > VRAMP_PAGE_MAX_BYTES)
		return fail(E2BIG, "a page has at most 512 GiB, not %" PRIu64 " bytes",
			    item->page_bytes);
	if (item->page_bytes && item->end > item->page_bytes)
		return fail(EINVAL, "its spans end at byte %" PRIu64 " of a page of %" PRIu64,
			    item->end, item->page_bytes);
	return 0;
}

static int count_spans(const struct vramp_item *items, size_t count, size_t item_size,
		       size_t *spans)
{
	if (count && !items)
		return fail(EINVAL, "the items are NULL");
	if (count > VRAMP_MAX_ITEMS)
		return fail(E2BIG, "a call takes at most %d items, not %zu", VRAMP_MAX_ITEMS,
			    count);
	*spans = 0;
	for (size_t i = 0; i < count; i++) {
		struct vramp_item item;
		int ret = abi_read_element(&item, sizeof(item), items, item_size, i);

		if (ret)
			return ret;
		if (item.span_count > VRAMP_MAX_SPANS - *spans)
			return fail(E2BIG, "a call takes at most %d spans", VRAMP_MAX_SPANS);
		*spans += item.span_count;
	}
	return 0;
}

/* The caller frees the ticket, even after a failure. */
static int read_ticket(enum direction direction, const struct vramp_item *items, size_t count,
		       size_t item_size, struct ticket **result)
{
	struct ticket *ticket;
	size_t spans;
	int ret = count_spans(items, count, item_size, &spans);

	if (ret)
		return ret;
	ticket = *result = calloc(1, sizeof(*ticket) + count * sizeof(struct item));
	if (ticket)
		ticket->spans = malloc((spans + 1) * sizeof(*ticket->spans));
	if (!ticket || !ticket->spans)
		return fail_no_memory();
	ticket->direction = direction;
	ticket->count = count;
	spans = 0;
	for (size_t i = 0; i < count; i++) {
		struct item *item = &ticket->items[i];
		struct vramp_item theirs;

		*item = (struct item){ .ticket = ticket,
				       .spans = ticket->spans + spans,
				       .page = NO_PAGE };
		ret = abi_read_element(&theirs, sizeof(theirs), items, item_size, i);
		if (!ret)
			ret = read_item(item, &theirs);
		if (ret)
			return fail(-ret, "item %zu: %s", i, vramp_error_message());
		spans += item->span_count;
	}
	return 0;
}

static int attach(struct vramp_cache *cache, struct item *item, uint32_t page)
{
	struct page_extra *extra = page_extra(cache, page);

	if (!extra)
		return fail_no_memory();
	extra->transfers++;
	item->page = item->host_wait.page = page;
	item->stage = ITEM_WAITING;
	return 0;
}

bool put_will_complete(const struct written *written)
{
	return written->assembly && written->assembly->promised == written->assembly->bytes;
}

/* Merges the item's spans into the page's parts. Both are in order. */
static int add_parts(struct written *written, const struct item *item)
{
	const struct assembly none = { .bytes = item->page_bytes };
	const struct assembly *old = written->assembly ? written->assembly : &none;
	struct assembly *merged =
		malloc(sizeof(*merged) + (old->count + item->span_count) * sizeof(struct part));

	if (!merged)
		return fail_no_memory();
	*merged = (struct assembly){ old->promised + item->bytes, old->landed, old->bytes, 0 };
	for (size_t i = 0, j = 0; i < old->count || j < item->span_count;) {
		const struct vramp_span *span = &item->spans[j];
		struct part *last = merged->count ? &merged->parts[merged->count - 1] : NULL;
		struct part next;

		if (j == item->span_count ||
		    (i < old->count && old->parts[i].start < span->page_offset)) {
			next = old->parts[i++];
		} else {
			next = (struct part){ span->page_offset, span->page_offset + span->bytes };
			j++;
		}
		if (last && next.start < last->end) {
			free(merged);
			return fail(EEXIST, "byte %" PRIu64 " of the page has been put already",
				    next.start);
		}
		if (last && next.start == last->end)
			last->end = next.end;
		else
			merged->parts[merged->count++] = next;
	}
	free(written->assembly);
	written->assembly = merged;
	return 0;
}

int put_explain_existing(struct vramp_cache *cache, uint32_t page)
{
	char name[PAGE_NAME_MAX];

	return fail(EEXIST, "%s is there already, with %" PRIu64 " bytes",
		    explain_page(cache, page, name), page_bytes(cache, page));
}

/* -ENOENT, with no message, if the put is to make a new page in its place. */
static int meet_existing(struct vramp_cache *cache, const struct item *item,
			 struct written *written)
{
	bool keeps = item->ticket->keep && !written->keep;

	if (item->ticket->keep && written->keep && !written->storing &&
	    storage_may_be_torn(cache, written))
		return storage_keep(cache, written);
	if (!written_is_only_on_server(cache, written))
		return keeps ? written_keep(cache, written) : 0;
	if (written_drop_cold(cache, written))
		return -ENOENT;
	if (!keeps)
		return 0;
	/* No server keeps a page, so this one counts as evicted there. */
	written->stored = false;
	written_lose(cache, written);
	return -ENOENT;
}

static int find_page_to_put(struct vramp_cache *cache, const struct item *item,
			    struct written **written)
{
	uint32_t page;
	int ret = written_find(cache, item->key, &page);

	*written = ret ? NULL : written_of(cache, page);
	if (*written)
		ret = meet_existing(cache, item, *written);
	if (ret == -ENOENT || ret == -EAGAIN) {
		*written = NULL;
		return written_new_transient(cache, item->key, item->page_bytes, item->ticket->keep,
					     written);
	}
	if (ret)
		return ret;
	if (*written && (*written)->assembly && page_bytes(cache, page) == item->page_bytes)
		return 0;
	return put_explain_existing(cache, page);
}

/* So that a ticket that is done has made its pages kept in the folder too, whatever follows. */
static bool await_keeping(struct vramp_cache *cache, struct item *item, struct written *written)
{
	bool is_final;

	if (!item->ticket->keep || !written || cache->courier->shared)
		return false;
	is_final = written->sealed && (written->has_bytes || put_will_complete(written));
	if (!written->storing && !written->stored_discardable &&
	    !(is_final && storage_takes(cache, written)))
		return false;
	item->existed = true;
	item->stage = ITEM_WAITING;
	item_await_store(cache, item, written);
	if (written->has_bytes)
		storage_offer(cache, written);
	return true;
}

static int begin_put(struct vramp_cache *cache, struct item *item)
{
	struct written *written;
	int ret = find_page_to_put(cache, item, &written);

	if (!ret) {
		ret = add_parts(written, item);
		/* A part that is only put twice harms nothing, and nor does a whole page. */
		if (ret && ret != -EEXIST && !put_will_complete(written))
			written_lose(cache, written);
	}
	if (ret == -EEXIST && await_keeping(cache, item, written))
		return 0;
	return ret ? ret : attach(cache, item, written->page);
}

static int begin_get_of(struct vramp_cache *cache, struct item *item, uint32_t page)
{
	const struct written *written = written_of(cache, page);
	uint64_t bytes = page_bytes(cache, page);
	char name[PAGE_NAME_MAX];

	if (item->end > bytes || (item->page_bytes && item->page_bytes != bytes))
		return fail(ERANGE, "%s has %" PRIu64 " bytes, not %" PRIu64,
			    explain_page(cache, page, name), bytes,
			    item->page_bytes ? item->page_bytes : item->end);
	if (written && !written->has_bytes && !written->writing && !put_will_complete(written))
		return written_check_bytes(cache, written);
	if (item->bytes)
		return attach(cache, item, page);
	item_finish(cache, item, 0);
	return 0;
}

static int begin_get(struct vramp_cache *cache, struct item *item)
{
	uint32_t page;
	int ret = written_find(cache, item->key, &page);

	/* With no bytes to read, nothing else would find out that the server has evicted it. */
	if (ret == -EAGAIN ||
	    (!ret && !item->bytes && written_is_only_on_server(cache, written_of(cache, page))))
		return storage_find(cache, item, item->key, &item->finding);
	if (ret == -ENOENT)
		return explain_unknown(item->key);
	return ret ? ret : begin_get_of(cache, item, page);
}

void item_found(struct vramp_cache *cache, struct item *item, uint64_t bytes, int status)
{
	uint32_t page = keys_find(&cache->keys, item->key);
	struct written *written = page == NO_ID ? NULL : written_of(cache, page);
	int ret = 0;

	item->finding = NULL;
	if (written && written_is_only_on_server(cache, written)) {
		ret = status;
		if (status == -ENOENT || status == -EBADMSG ||
		    (!status && bytes != page_bytes(cache, page))) {
			written->stored = false;
			written_note_gone(cache, page, TIER_COUNT);
			page = NO_ID;
		}
	}
	if (page == NO_ID)
		ret = status ? status
			     : written_adopt(cache, item->key,
					     (struct store_page){ .bytes = bytes }, &page);
	if (!ret)
		ret = begin_get_of(cache, item, page);
	if (ret)
		item_finish(cache, item, ret);
}

static int begin(struct vramp_cache *cache, struct ticket *ticket,
		 const struct vramp_transfer_options *options)
{
	enum stream_kind kind;
	int ret = device_stream_check(ticket->device, options->stream, &kind);

	if (!ret)
		ret = courier_start(cache);
	if (!ret && kind != STREAM_CALLER)
		ret = event_record(ticket->device, options->stream, &ticket->event);
	if (ret)
		return ret;
	ret = ticket_open(cache, ticket);
	if (ret && ticket->event)
		event_recycle(ticket->device, ticket->event);
	if (ret)
		return ret;

	ticket->keep = !(options->flags & VRAMP_PAGE_DISCARDABLE);
	ticket->since = clock_now();
	ticket->deadline = cache_deadline(cache, options->timeout_ms);
	written_sweep(cache);
	for (struct item *item = ticket->items; item < ticket->items + ticket->count; item++) {
		ret = ticket->direction == COPY_DOWNLOAD ? begin_put(cache, item)
							 : begin_get(cache, item);
		if (ret)
			item_finish(cache, item, ret);
	}
	ticket_update(cache, ticket);
	courier_kick(cache);
	return 0;
}

/* Without the lock. Stream 0 is a stream of every GPU, so only the spans say whose is meant. */
static int find_device(struct vramp_cache *cache, struct ticket *ticket, uint64_t stream)
{
	struct vramp_device *found = NULL, *holder;
	int ret = cache ? device_check(cache->device) : fail(EINVAL, "the cache is NULL");

	for (const struct item *item = ticket->items; item < ticket->items + ticket->count;
	     item++) {
		for (size_t i = 0; !ret && i < item->span_count; i++) {
			if (item->spans[i].tier != VRAMP_TIER_DEVICE)
				continue;
			ret = device_holding(cache->device, item->spans[i].address, &holder);
			if (!ret && found && holder != found && stream != VRAMP_NO_STREAM)
				ret = fail(EINVAL,
					   "the spans lie on more than one GPU, and a stream "
					   "orders only one: make a call for each");
			found = holder;
		}
	}
	if (!ret)
		ticket->device = found && stream != VRAMP_NO_STREAM ? found : cache->device;
	return ret;
}

static int submit(struct vramp_cache *cache, enum direction direction,
		  const struct vramp_item *items, size_t count, size_t item_size,
		  const struct vramp_transfer_options *user_options, uint64_t *handle)
{
	struct vramp_transfer_options options;
	struct ticket *ticket = NULL;
	int ret;

	if (!handle)
		return fail(EINVAL, "the place for the ticket is NULL");
	*handle = 0;
	ret = abi_read(&options, sizeof(options), user_options);
	if (!ret)
		ret = abi_check_flags(options.flags,
				      direction == COPY_DOWNLOAD ? VRAMP_PAGE_DISCARDABLE : 0);
	if (!ret)
		ret = abi_check_flags(options.reserved, 0);
	if (!ret && options.timeout_ms == VRAMP_NO_WAIT)
		ret = fail(EINVAL, "submitting never waits, and the items need some time");
	if (!ret)
		ret = read_ticket(direction, items, count, item_size, &ticket);
	if (!ret)
		ret = find_device(cache, ticket, options.stream);
	if (!ret)
		ret = cache_enter(cache);
	if (!ret) {
		ret = begin(cache, ticket, &options);
		*handle = ticket->handle;
		cache_leave(cache, 0);
	}
	if (ret)
		ticket_free(ticket);
	return ret;
}

int vramp_put(struct vramp_cache *cache, const struct vramp_item *items, size_t count,
	      size_t item_size, const struct vramp_transfer_options *options, uint64_t *ticket)
{
	return submit(cache, COPY_DOWNLOAD, items, count, item_size, options, ticket);
}

int vramp_get(struct vramp_cache *cache, const struct vramp_item *items, size_t count,
	      size_t item_size, const struct vramp_transfer_options *options, uint64_t *ticket)
{
	return submit(cache, COPY_UPLOAD, items, count, item_size, options, ticket);
}
