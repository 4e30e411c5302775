// SPDX-License-Identifier: MIT
#include "tools/command.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tools/text.h"

static char program[32] = "vramp";

void command_enter(const struct command *command)
{
	snprintf(program, sizeof(program), "vramp %s", command->name);
}

void notice(const char *format, ...)
{
	va_list arguments;
	char *message;

	va_start(arguments, format);
	message = text_vformat(format, arguments);
	va_end(arguments);
	fprintf(stderr, "%s: %s\n", program, message);
	free(message);
}

void suggest_help(void)
{
	fprintf(stderr, "Try '%s --help'.\n", program);
}

int bad_option(int option, char **argv)
{
	const char *word = argv[optind - 1];

	if (option == ':')
		return usage_error("%s needs a value", word);
	if (optopt && strncmp(word, "--", 2) != 0)
		return usage_error("unknown option '-%c'", optopt);
	return usage_error("unknown option '%s'", word);
}

int one_operand(int argc, char **argv, const char *what, const char **operand)
{
	if (optind >= argc)
		return usage_error("%s is missing", what);
	if (optind + 1 < argc)
		return usage_error("one %s is expected, but '%s' follows '%s'", what,
				   argv[optind + 1], argv[optind]);
	*operand = argv[optind];
	return 0;
}

void *must(void *pointer)
{
	if (!pointer) {
		fprintf(stderr, "%s: out of memory\n", program);
		exit(EXIT_FAILURE);
	}
	return pointer;
}

char *must_vformat(const char *format, va_list arguments)
{
	char *text;

	return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *must_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = must_vformat(format, arguments);
	va_end(arguments);
	return text;
}
