/* SPDX-License-Identifier: MIT */
/* A file or pipe that is read once, front to back, after a look at its start. */
#ifndef TOOLS_INPUT_H
#define TOOLS_INPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tools/command.h"

#define INPUT_LINE_MAX (1 << 20)

struct input {
	const char *name; /* for messages */
	uint64_t line;	  /* the number of the line that input_line() last gave */
	bool failed;	  /* a message has been printed, and nothing more will be read */

	int fd;
	bool ended;
	char *buffer;
	size_t start, end; /* the bytes not yet given out; buffer[end] is NUL */
	uint64_t bytes_read, most_bytes;
	const char *what; /* has that limit */
};

/* "-" is standard input. Returns 0 or EXIT_FAILURE; call input_close() either way. */
int input_open(struct input *input, const char *path);
void input_close(struct input *input);

/*
 * Refuses a file of more bytes at once, and a pipe when that many have come. `what` is the format,
 * as in "a graph". Returns 0 or EXIT_FAILURE.
 */
int input_limit(struct input *input, uint64_t most_bytes, const char *what);

/* The unread start, without taking it: over INPUT_LINE_MAX bytes, or all there is, then a NUL. */
const char *input_peek(const struct input *input, size_t *bytes);

/* Skips a UTF-8 byte order mark. Refuses an empty file, UTF-16 and binary data. */
int input_expect_text(struct input *input);

/* The first byte that is not white space, or 0. */
char input_first_character(const struct input *input);

/* Returns fewer than `bytes` only at the end or on a failure. */
size_t input_read(struct input *input, void *to, size_t bytes);

/* All that is left of an input with a limit, to free(). NULL on a failure. */
void *input_read_rest(struct input *input, size_t *bytes);

/*
 * The next line without its LF, CRLF or CR. The caller may change it, until the next call.
 * NULL at the end, or on a failure.
 */
char *input_line(struct input *input, size_t *length);

/* Prints "NAME: line N: ...", marks the input as failed, and is EXIT_FAILURE. */
#define line_failure(input, line, ...) (input_complain(input, line, __VA_ARGS__), EXIT_FAILURE)
void input_complain(struct input *input, uint64_t line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
