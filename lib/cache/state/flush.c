// SPDX-License-Identifier: MIT
/* Which pages a flush, or closing, still waits for, and what it will have to tell. */
#include "cache/observe/observe.h"

static bool belongs_in_folder(const struct vramp_cache *cache, const struct written *written)
{
	return written->keep && cache->store.handle && !cache->store.shared;
}

bool flush_is_due(const struct vramp_cache *cache, const struct written *written)
{
	if (!written || !(written_has_bytes(written) || put_will_complete(written)))
		return false;
	if (!belongs_in_folder(cache, written) && (written->writers || cache->closing))
		return false;
	return written_is_for_store(cache, written) || written->stored == STORED_UNKEPT;
}

/* `lost` is a page's name, or NULL. */
static void add_to_report(struct flush_report *report, int status, const char *lost)
{
	if (!report->failure.code)
		error_save(&report->failure, status);
	if (lost)
		page_names_add(&report->lost, lost);
}

void flush_note_failure(struct flushes *flushes, int status, const char *lost)
{
	struct flush_report *waiting;

	if (LIST_EMPTY(&flushes->waiting))
		add_to_report(&flushes->untold, status, lost);
	LIST_FOREACH(waiting, &flushes->waiting, link)
		add_to_report(waiting, status, lost);
}

void flush_conclude(struct vramp_cache *cache, struct written *written, int status)
{
	struct flushes *flushes = &cache->store.flushes;
	bool matters =
		cache->closing ? belongs_in_folder(cache, written) : !LIST_EMPTY(&flushes->waiting);

	if (!written->flush)
		return;
	flushes->overtaken -= written->flush == FLUSH_OVERTAKEN;
	written->flush = FLUSH_NONE;
	flushes->rounds += !--flushes->due;
	if (status && status != -ECANCELED && matters)
		flush_note_failure(flushes, status, NULL);
}

void flush_note_writer(struct vramp_cache *cache, struct written *written)
{
	if (!belongs_in_folder(cache, written))
		flush_conclude(cache, written, 0);
	if (!written->flush)
		return;
	cache->store.flushes.overtaken += written->flush == FLUSH_DUE;
	written->flush = FLUSH_OVERTAKEN;
}

/*
 * A page that is written in every step would never be stored. Its writers go on until only such
 * pages are left, so they do not wait for all of a long flush.
 */
bool flush_holds_back(const struct vramp_cache *cache, const struct written *written)
{
	const struct flushes *flushes = &cache->store.flushes;

	return written->flush && flushes->overtaken == flushes->due &&
	       !LIST_EMPTY(&flushes->waiting);
}

/* Closing is the last chance to tell of a page, and a message holds only a few. */
static const char *name_missing(struct vramp_cache *cache, const struct written *written,
				char name[PAGE_NAME_MAX])
{
	explain_page(cache, written->page, name);
	if (cache->closing)
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s was not stored before closing",
			    name);
	return name;
}

void flush_note_loss(struct vramp_cache *cache, struct written *written, int status)
{
	char name[PAGE_NAME_MAX];

	if (belongs_in_folder(cache, written) && written->state != WRITTEN_LOST)
		flush_note_failure(&cache->store.flushes, status,
				   name_missing(cache, written, name));
	flush_conclude(cache, written, status);
}

void flush_explain_missing(struct vramp_cache *cache, const struct flush_report *report)
{
	struct page_names names = report->lost;
	char name[PAGE_NAME_MAX];

	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		if (flush_is_due(cache, written_of(cache, page)))
			page_names_add(&names, name_missing(cache, written_of(cache, page), name));
	}
	page_names_explain(&names, "not stored");
}
