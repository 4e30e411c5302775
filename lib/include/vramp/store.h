/* SPDX-License-Identifier: MIT */
/*
 * Looking into a folder store, and emptying it. Neither needs a namespace or a device. Looking
 * changes nothing, and may run beside the caches that write the store.
 */
#ifndef VRAMP_STORE_H
#define VRAMP_STORE_H

#include <vramp/common.h>

/*
 * Durably drops every page, kept ones too, and leaves the namespace and the budget. It blocks.
 * -EBUSY: a cache has the store open. -ETIMEDOUT: one was stopped while it changed the index. Or an
 * error of vramp_store_open().
 */
VRAMP_API int vramp_store_clear(const char *path);

/* The pages that a store had when this was opened. */
struct vramp_store;

/*
 * Reads the index, so it blocks. -ENOENT: there is no store there. -ENOTSUP: its format is newer
 * than this library. -EBADMSG: its header is damaged.
 */
VRAMP_API int vramp_store_open(const char *path, struct vramp_store **store);
VRAMP_API void vramp_store_close(struct vramp_store *store);

struct vramp_store_info {
	uint32_t size;
	uint32_t version;	     /* of its format */
	const char *store_namespace; /* valid until the store is closed */
	uint64_t budget_bytes;
	uint64_t file_bytes; /* of all its files */
	uint64_t pages;
	uint64_t page_bytes;
	uint64_t damaged_records; /* of pages that can no longer be named, and are not counted */
	uint32_t has_writer;
	uint32_t reserved;
	uint64_t kept_pages; /* of `pages`, as kept_bytes are of page_bytes */
	uint64_t kept_bytes;
};

VRAMP_API int vramp_store_info(const struct vramp_store *store, struct vramp_store_info *info);

struct vramp_store_page {
	uint32_t size;
	uint32_t runs; /* of blocks, that it lies in */
	struct vramp_key key;
	uint64_t bytes;
	uint32_t kept;
	uint32_t reserved;
};

/* Pages count from 0, in the order in which they were written. */
VRAMP_API int vramp_store_page(const struct vramp_store *store, uint64_t index,
			       struct vramp_store_page *page);

/*
 * Reads a page from the disk and compares its checksum, so it blocks. -EBADMSG: it is corrupt.
 * -ENODATA: a power loss tore it, so a cache takes it for absent. -ENOENT: a writer has removed it
 * since the opening. Or an error of pread(2).
 */
VRAMP_API int vramp_store_check(const struct vramp_store *store, uint64_t index);

#endif
