/* SPDX-License-Identifier: MIT */
/* What a subcommand is, and how it ends. Messages go to stderr, escaped as text.h does. */
#ifndef TOOLS_COMMAND_H
#define TOOLS_COMMAND_H

#include <stdarg.h>
#include <stdlib.h>

/* Beside EXIT_SUCCESS and EXIT_FAILURE. */
#define EXIT_USAGE 2

struct command {
	const char *name;
	const char *summary; /* one line for `vramp --help` */
	const char *help;    /* main() prints it for -h and --help, which run() never sees */
	/* argv[0] is the subcommand's name. Returns the exit status; main() checks stdout. */
	int (*run)(int argc, char **argv);
};

/* Names the running subcommand in messages. */
void command_enter(const struct command *command);

/* "vramp stream: ...", on one line. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
void suggest_help(void);

/* Each prints its message and is the exit status: `return failure("%s: %m", path)`. */
#define failure(...) (notice(__VA_ARGS__), EXIT_FAILURE)
#define library_failure() failure("%s", vramp_error_message())
#define usage_error(...) (notice(__VA_ARGS__), suggest_help(), EXIT_USAGE)

/* The usage error for getopt_long()'s '?' and ':'. The short options must start with ':'. */
int bad_option(int option, char **argv);

/* After the options: takes the only operand, or gives a usage error that asks for `what`. */
int one_operand(int argc, char **argv, const char *what, const char **operand);

/* Returns `pointer`, or exits with "out of memory" if it is NULL: `must(calloc(...))`. */
void *must(void *pointer) __attribute__((returns_nonnull));

/* asprintf() that exits likewise. The text is not escaped, and is the caller's to free. */
char *must_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *must_vformat(const char *format, va_list arguments)
	__attribute__((format(printf, 1, 0), returns_nonnull));

#endif
