// SPDX-License-Identifier: MIT
#include "tools/json.h"

#include <stdio.h>
#include <unistd.h>

#include "tools/command.h"
#include "tools/text.h"

#define QUOTED(text) #text
#define DIGITS_OF(macro) QUOTED(macro)

static void *allocate(size_t bytes)
{
	return must(malloc(bytes));
}

void json_setup(void)
{
	json_set_alloc_funcs(allocate, free);
}

json_t *json_text(const char *text)
{
	json_t *string = json_string(text);

	if (!string) {
		char *escaped = text_escape(text);

		string = json_string(escaped);
		free(escaped);
	}
	return string;
}

void json_put(json_t *object, const char *key, json_t *value)
{
	json_t *valid_key = json_text(key);

	json_object_set_new(object, json_string_value(valid_key), value);
	json_decref(valid_key);
}

json_t *json_u64(uint64_t value)
{
	return value > INT64_MAX ? json_null() : json_integer((json_int_t)value);
}

const char *json_fault(const json_error_t *error)
{
	return json_error_code(error) == json_error_stack_overflow
		       ? "nested deeper than the limit of " DIGITS_OF(JSON_PARSER_MAX_DEPTH)
		       : error->text;
}

int json_report(json_t *report)
{
	/* JSON may hold raw control characters above ASCII, which a terminal would obey. */
	int flags = JSON_INDENT(2) | JSON_REAL_PRECISION(9) |
		    (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0);

	if (!report)
		return failure("the report holds a value that JSON cannot express");
	json_dumpf(report, stdout, flags);
	putchar('\n');
	json_decref(report);
	return EXIT_SUCCESS;
}
