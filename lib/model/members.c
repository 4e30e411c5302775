// SPDX-License-Identifier: MIT
#include "model/members.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/numbers.h"
#include "model/model.h"

#define MAX_DEPTH 32
#define SPAN_MAX_BYTES 65536
#define BOM "\xef\xbb\xbf"

int json_source_read(struct json_source *source, uint64_t bytes)
{
	uint64_t left = vramp_file_bytes(source->file) - source->offset;
	int ret;

	if (bytes > HEADER_MAX_BYTES)
		return fail_file(E2BIG, source->file,
				 "the %s is too large: %" PRIu64
				 " bytes, where the limit is %d" DOWNLOAD_AGAIN,
				 source->noun, bytes, HEADER_MAX_BYTES);
	if (bytes > left)
		return fail_file(EBADMSG, source->file,
				 "is truncated: its %s has %" PRIu64 " bytes, but only %" PRIu64
				 " follow" DOWNLOAD_AGAIN,
				 source->noun, bytes, left);
	source->text = array_alloc(bytes + 1, 1);
	if (!source->text)
		return fail_no_memory();
	source->text[bytes] = '\0';
	source->whole = (struct json_span){ .start = source->text, .end = source->text + bytes };
	ret = vramp_file_read(source->file, source->text, source->offset, bytes);
	/* Only a file of its own may start with a byte order mark. */
	if (!ret && !source->offset)
		source->whole.start = skip_bom(source->text);
	return ret;
}

const char *skip_bom(const char *text)
{
	return strncmp(text, BOM, strlen(BOM)) ? text : text + strlen(BOM);
}

static uint64_t position(const struct json_source *source, const char *at)
{
	return source->offset + (at - source->text);
}

static int fail_syntax(const struct json_source *source, const char *at, const char *why)
{
	return fail_file(EBADMSG, source->file,
			 "the %s is not valid JSON at byte %" PRIu64 ": %s" DOWNLOAD_AGAIN,
			 source->noun, position(source, at), why);
}

static void skip_space(struct members *members)
{
	members->left.start += min_u64(strspn(members->left.start, JSON_SPACE),
				       members->left.end - members->left.start);
}

static bool take(struct members *members, char wanted)
{
	skip_space(members);
	if (members->left.start == members->left.end || *members->left.start != wanted)
		return false;
	members->left.start++;
	return true;
}

/* From just inside a string to just past it, or to `end` if it never closes. */
static const char *skip_string(const char *at, const char *end)
{
	while (at < end) {
		char c = *at++;

		if (c == '"')
			break;
		if (c == '\\' && at < end)
			at++;
	}
	return at;
}

/* Takes everything up to the comma or bracket that ends a member's value. */
static int take_value(struct members *members, struct json_span *span)
{
	const char *at = members->left.start, *end = members->left.end;
	size_t values = 1;
	int depth = 0;

	while (at < end) {
		char c = *at++;

		if (c == '"') {
			at = skip_string(at, end);
		} else if (c == '{' || c == '[') {
			values++;
			if (++depth > MAX_DEPTH)
				return fail_file(E2BIG, members->source->file,
						 "the %s is nested too deeply: more than %d levels "
						 "at byte %" PRIu64,
						 members->source->noun, MAX_DEPTH,
						 position(members->source, at - 1));
		} else if (c == ',' || c == '}' || c == ']') {
			if (!depth) {
				*span = (struct json_span){ members->left.start, at - 1, values };
				members->left.start = at - 1;
				return 0;
			}
			values += c == ',';
			depth -= c != ',';
		}
	}
	return fail_syntax(members->source, end, "it ends too soon");
}

int members_next(struct members *members, struct member *member)
{
	const struct json_source *source = members->source;
	bool first = !members->started;

	members->started = true;
	if (first && !take(members, '{'))
		return fail_syntax(source, members->left.start, "an object is expected");
	if (take(members, '}')) {
		skip_space(members);
		if (members->left.start != members->left.end)
			return fail_syntax(source, members->left.start,
					   "text follows the closing brace");
		return 0;
	}
	if (!first && !take(members, ','))
		return fail_syntax(source, members->left.start, "',' or '}' is expected");
	if (!take(members, '"'))
		return fail_syntax(source, members->left.start,
				   "a name in double quotes is expected");
	member->key.start = members->left.start - 1;
	member->key.end = members->left.start = skip_string(members->left.start, members->left.end);
	if (!take(members, ':'))
		return fail_syntax(source, members->left.start, "':' is expected");
	return take_value(members, &member->value) ?: 1;
}

bool member_is(const struct member *member, const char *quoted)
{
	size_t length = member->key.end - member->key.start;

	return length == strlen(quoted) && !memcmp(member->key.start, quoted, length);
}

int span_parse(const struct json_source *source, const struct json_span *span, json_t **parsed)
{
	size_t length = span->end - span->start;
	json_error_t error;

	if (length > SPAN_MAX_BYTES)
		return fail_file(E2BIG, source->file,
				 "the %s's entry at byte %" PRIu64
				 " is too large: %zu bytes, where the limit is %d",
				 source->noun, position(source, span->start), length,
				 SPAN_MAX_BYTES);
	errno = 0;
	*parsed = json_loadb(span->start, length, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
	if (*parsed)
		return 0;
	/* Jansson reports most allocations that fail as errors of syntax. */
	if (errno == ENOMEM)
		return fail_no_memory();
	if (json_error_code(&error) == json_error_null_character)
		return fail_file(ENOTSUP, source->file,
				 "a name in the %s has a NUL character, at byte %" PRIu64
				 ": rename it",
				 source->noun, position(source, span->start + error.position));
	return fail_syntax(source, span->start + error.position, error.text);
}

int members_find(const struct json_source *source, const char *quoted, struct json_span *value)
{
	struct members members = { .source = source, .left = source->whole };
	struct member member;
	int ret, found = 0;

	while ((ret = members_next(&members, &member)) > 0) {
		if (member_is(&member, quoted)) {
			*value = member.value;
			found++;
		}
	}
	return ret ?: found;
}

int members_visit(const struct json_source *source, struct json_span object, const char *skipped,
		  int (*visit)(void *context, const char *key, const json_t *value), void *context)
{
	struct members members = { .source = source, .left = object };
	struct member member;
	int ret;

	while ((ret = members_next(&members, &member)) > 0) {
		json_t *key = NULL, *value = NULL;

		if (skipped && member_is(&member, skipped))
			continue;
		ret = span_parse(source, &member.key, &key)
			      ?: span_parse(source, &member.value, &value);
		if (!ret)
			ret = visit(context, json_string_value(key), value);
		json_decref(key);
		json_decref(value);
		if (ret)
			break;
	}
	return ret;
}
