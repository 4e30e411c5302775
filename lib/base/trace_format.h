/* SPDX-License-Identifier: MIT */
/* The trace file, as doc/man/vramp-trace.5.scd describes it: a header, then blocks of records. */
#ifndef BASE_TRACE_FORMAT_H
#define BASE_TRACE_FORMAT_H

#include <vramp/lease.h>
#include <vramp/trace.h>

#define TRACE_VERSION 1
#define TRACE_HEADER_BYTES 4096
#define TRACE_RING_MAX_BYTES (UINT64_C(16) << 30)
#define TRACE_LABEL_MAX 255
#define TRACE_OWNER_SLOTS 256 /* slot 0 is nobody */

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "traces are little-endian");

struct trace_header {
	char magic[8];
	uint32_t version;
	uint32_t pid;
	uint64_t block_bytes;
	uint64_t ring_blocks; /* 0 for a whole recording */
	uint64_t opened_unix_ns;
	uint64_t seed;
	uint32_t spared_pages;

	/* These change. */
	uint32_t page_ids; /* every page's id is below this */
	uint64_t blocks;   /* begun so far */
	uint64_t lost;
	uint32_t error; /* the errno that stopped the recording */
	uint32_t closed;

	char name[64];
	char device[64];
	char policy[32];
};

/* It takes the place of a block's first record. */
struct trace_block {
	uint64_t number; /* from 1; 0 while a ring's block is being reused */
	uint64_t used;	 /* bytes, with these; what lies beyond means nothing */
	uint64_t events_before;
	uint64_t reserved;
};

/* Beside enum vramp_trace_kind. The first two are followed by `a` bytes, padded to records. */
enum trace_note {
	TRACE_NOTE_PAGE = 128, /* a struct trace_page, then its label; b: the id is a new page's */
	TRACE_NOTE_OWNER,      /* its name */
	TRACE_NOTE_RESIDENT,   /* a ring's reminder that the page is at the address `a` */
};

struct trace_record {
	uint8_t kind;
	uint8_t tier : 1, flags : 7;
	uint8_t reason;
	uint8_t owner;
	uint32_t page;
	uint64_t time;
	uint64_t a;
	uint64_t b;
};

struct trace_page {
	struct vramp_key key;
	uint64_t bytes;
	uint64_t tier_bytes[2];
	uint64_t kind;
};

_Static_assert(sizeof(struct trace_header) == 240, "the layout is fixed");
_Static_assert(sizeof(struct trace_block) == 32 && sizeof(struct trace_record) == 32, "likewise");

#endif
