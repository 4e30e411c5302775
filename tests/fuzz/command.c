// SPDX-License-Identifier: MIT
#include "tests/fuzz/command.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/driver.h"

static struct capture {
	char *text;
	size_t bytes;
	FILE *original;
} output, messages;

static json_t *report;

/* The sanitizers write to the descriptors, which stay as they are. */
static void capture(struct capture *capture, FILE **stream)
{
	free(capture->text);
	capture->original = *stream;
	*stream = open_memstream(&capture->text, &capture->bytes);
}

static void release(struct capture *capture, FILE **stream)
{
	fclose(*stream);
	*stream = capture->original;
}

static bool is_printable(const struct capture *capture)
{
	static const char controls[] = "\1\2\3\4\5\6\a\b\v\f\r\16\17\20\21\22\23\24\25\26\27\30\31"
				       "\32\33\34\35\36\37";

	return strcspn(capture->text, controls) == capture->bytes;
}

bool vramp(const char *format, ...)
{
	char line[256], *rest = line, *argv[32] = { "vramp" };
	int argc = 1, status;
	va_list arguments;
	bool json;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	json = strstr(line, "--json");
	while (rest && argc < (int)ARRAY_SIZE(argv) - 1) {
		argv[argc] = strsep(&rest, " ");
		argc += *argv[argc] != '\0';
	}
	argv[argc] = NULL;

	optind = 0;
	capture(&output, &stdout);
	capture(&messages, &stderr);
	status = command_main(argc, argv);
	release(&output, &stdout);
	release(&messages, &stderr);

	require(status >= 0 && status <= 2);
	require(!status || messages.bytes);
	require(is_printable(&output) && is_printable(&messages));
	json_decref(report);
	report = json ? json_loadb(output.text, output.bytes, JSON_REJECT_DUPLICATES, NULL) : NULL;
	require(!json || (status && !output.bytes) || json_is_object(report));
	return !status;
}

const char *vramp_output(void)
{
	return output.text ?: "";
}

const char *vramp_messages(void)
{
	return messages.text ?: "";
}

const json_t *vramp_report(void)
{
	return report;
}

uint64_t number_at(const json_t *object, const char *name)
{
	const json_t *number = json_object_get(object, name);

	require(json_is_null(number) ||
		(json_is_integer(number) && json_integer_value(number) >= 0));
	return json_is_null(number) ? UINT64_MAX : (uint64_t)json_integer_value(number);
}
