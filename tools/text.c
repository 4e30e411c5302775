// SPDX-License-Identifier: MIT
#include "tools/text.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "tools/command.h"

#define ESCAPE_LENGTH (sizeof("\\xff") - 1)

/* These count as printable, but turn the rest of the line around. */
static bool changes_direction(wchar_t c)
{
	return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

/* The bytes of the printable character that starts the text, or 0. */
static size_t printable_length(const char *text, size_t left)
{
	mbstate_t state = { 0 };
	wchar_t c;
	size_t length = mbrtowc(&c, text, left, &state);

	return length <= left && iswprint(c) && !changes_direction(c) ? length : 0;
}

char *text_escape(const char *text)
{
	const char *end = text + strlen(text);
	char *escaped = must(malloc((end - text) * ESCAPE_LENGTH + 1));
	char *out = escaped;

	while (text < end) {
		size_t length = printable_length(text, end - text);

		if (length) {
			out = mempcpy(out, text, length);
			text += length;
		} else {
			out += snprintf(out, ESCAPE_LENGTH + 1, "\\x%02x", (unsigned char)*text++);
		}
	}
	*out = '\0';
	return escaped;
}

char *text_vformat(const char *format, va_list arguments)
{
	char *text = must_vformat(format, arguments), *escaped = text_escape(text);

	free(text);
	return escaped;
}

void print_line(const char *format, ...)
{
	va_list arguments;
	char *line;

	va_start(arguments, format);
	line = text_vformat(format, arguments);
	va_end(arguments);
	puts(line);
	free(line);
}
