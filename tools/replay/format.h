/* SPDX-License-Identifier: MIT */
/* What a format of traces gives and is given. A new one is a file, and a line in reader.c. */
#ifndef TOOLS_REPLAY_FORMAT_H
#define TOOLS_REPLAY_FORMAT_H

#include "tools/input.h"
#include "tools/replay/numbering.h"
#include "tools/replay/reader.h"

struct reader {
	const struct reader_options *options;
	struct input input;
	bool sized; /* the format's to set, before its first request */

	struct numbering numbering;
	struct trace_summary *summary;
	struct vramp_request *batch;
	size_t batched;
	uint32_t last_page;
	batch_fn take;
	void *context;
};

struct format {
	const char *name;
	bool binary;
	/* Goes by input_peek(), and prints nothing. */
	bool (*recognise)(struct reader *reader);
	/* Calls reader_request() for each request, and returns an exit status. */
	int (*read)(struct reader *reader);
};

extern const struct format vramp_format;
extern const struct format oracle_general_format;
extern const struct format mooncake_format;
extern const struct format route_format;
extern const struct format csv_format;
extern const struct format ids_format;
extern const struct format names_format;

/* `chained`: the request before was for this page's parent. Returns an exit status. */
int reader_request(struct reader *reader, struct vramp_key key, uint64_t bytes, bool chained);
/* The next request for the key is for a new page. Returns an exit status. */
int reader_forget(struct reader *reader, struct vramp_key key);

/* Whether there are several requests, and each is for another page. */
bool reader_never_repeats(const struct reader *reader);

/* A key from a cell or a line, compared as text. Returns an exit status. */
int reader_text_key(struct reader *reader, uint64_t line, const char *text, struct vramp_key *key);

/* A page's size from text. Returns an exit status. */
int reader_size(struct reader *reader, uint64_t line, const char *what, const char *text,
		uint64_t *bytes);

/* csv.c */
bool is_key_heading(const char *text);

#endif
