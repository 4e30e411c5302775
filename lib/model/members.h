/* SPDX-License-Identifier: MIT */
/*
 * Cuts a JSON object into its members, for jansson to parse one at a time. Parsed whole, a header
 * takes ten times its size in memory, and a hostile one takes gigabytes and many seconds.
 */
#ifndef MODEL_MEMBERS_H
#define MODEL_MEMBERS_H

#include <jansson.h>
#include <stdbool.h>
#include <vramp/file.h>

#define JSON_SPACE " \t\r\n"

struct json_span {
	const char *start, *end;
	size_t values; /* roughly how many jansson would allocate */
};

struct json_source {
	struct vramp_file *file;
	const char *noun; /* such as "header" */
	uint64_t offset;  /* of the text in the file */
	char *text;	  /* ends with a NUL; the owner frees it */
	struct json_span whole;
};

struct member {
	struct json_span key, value;
};

/* -E2BIG past HEADER_MAX_BYTES. -EBADMSG past the file's end. */
int json_source_read(struct json_source *source, uint64_t bytes);

const char *skip_bom(const char *text);

/* At first `left` is a span that must hold one object, and nothing else. */
struct members {
	const struct json_source *source;
	struct json_span left;
	bool started;
};

/* Returns 1 and the next member, or 0 after the last. Only its nesting has been checked. */
int members_next(struct members *members, struct member *member);

/* For a key that is written without escapes. `quoted` has its quotes. */
bool member_is(const struct member *member, const char *quoted);

/* Returns how many members of the whole text have that key, and gives the value of the last. */
int members_find(const struct json_source *source, const char *quoted, struct json_span *value);

int span_parse(const struct json_source *source, const struct json_span *span, json_t **parsed);

/* Parses each member, but for those of the key `skipped`, and stops at the first failure. */
int members_visit(const struct json_source *source, struct json_span object, const char *skipped,
		  int (*visit)(void *context, const char *key, const json_t *value), void *context);

#endif
