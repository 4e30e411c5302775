// SPDX-License-Identifier: MIT
#include "tools/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/units.h"

/* The longest line, and its CRLF. */
#define BUFFER_BYTES (INPUT_LINE_MAX + 2)
#define SNIFFED_BYTES 512

static void check_size(struct input *input, uint64_t bytes)
{
	if (bytes <= input->most_bytes || input->failed)
		return;
	notice("%s is over the limit of %s for %s", input->name,
	       format_size(input->most_bytes).text, input->what);
	input->failed = true;
}

static void refill(struct input *input)
{
	input->end -= input->start;
	memmove(input->buffer, input->buffer + input->start, input->end);
	input->start = 0;
	while (!input->ended && input->end < BUFFER_BYTES) {
		ssize_t got =
			read(input->fd, input->buffer + input->end, BUFFER_BYTES - input->end);

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0) {
			notice("cannot read %s: %m", input->name);
			input->failed = true;
		}
		input->ended = got <= 0;
		input->end += input->ended ? 0 : got;
		input->bytes_read += input->ended ? 0 : got;
	}
	check_size(input, input->bytes_read);
	input->buffer[input->end] = '\0';
}

int input_open(struct input *input, const char *path)
{
	bool standard = !strcmp(path, "-");

	*input = (struct input){
		.name = standard ? "standard input" : path,
		.buffer = must(malloc(BUFFER_BYTES + 1)),
		.most_bytes = UINT64_MAX,
	};
	input->fd = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (input->fd < 0)
		return failure("cannot open %s: %m", input->name);
	refill(input);
	return input->failed ? EXIT_FAILURE : 0;
}

void input_close(struct input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	free(input->buffer);
}

int input_limit(struct input *input, uint64_t most_bytes, const char *what)
{
	struct stat file;

	input->most_bytes = most_bytes;
	input->what = what;
	if (!fstat(input->fd, &file) && S_ISREG(file.st_mode))
		check_size(input, file.st_size);
	return input->failed ? EXIT_FAILURE : 0;
}

const char *input_peek(const struct input *input, size_t *bytes)
{
	*bytes = input->end - input->start;
	return input->buffer + input->start;
}

int input_expect_text(struct input *input)
{
	size_t bytes;
	const char *text = input_peek(input, &bytes);

	if (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2))
		return failure("%s is UTF-16: save it as UTF-8, or convert it with "
			       "iconv -f UTF-16 -t UTF-8",
			       input->name);
	if (memchr(text, '\0', min_u64(bytes, SNIFFED_BYTES)))
		return failure("%s is not UTF-8 text: it may be compressed, a workbook or UTF-16",
			       input->name);
	if (!strncmp(text, "\xef\xbb\xbf", 3))
		input->start += 3;
	if (input->start == input->end)
		return failure("%s is empty", input->name);
	return 0;
}

char input_first_character(const struct input *input)
{
	const char *text = input->buffer + input->start;

	return text[strspn(text, " \t\r\n")];
}

size_t input_read(struct input *input, void *to, size_t bytes)
{
	size_t done = 0;

	while (done < bytes && !input->failed && !(input->ended && input->start == input->end)) {
		size_t piece;

		if (input->start == input->end)
			refill(input);
		piece = min_u64(bytes - done, input->end - input->start);
		memcpy((char *)to + done, input->buffer + input->start, piece);
		input->start += piece;
		done += piece;
	}
	return done;
}

void *input_read_rest(struct input *input, size_t *bytes)
{
	char *data = NULL;
	size_t capacity = 0;

	for (*bytes = 0; *bytes == capacity && !input->failed;) {
		capacity = min_u64(2 * capacity + MIB, input->most_bytes + 1);
		data = must(realloc(data, capacity));
		*bytes += input_read(input, data + *bytes, capacity - *bytes);
	}
	if (!input->failed)
		return data;
	free(data);
	return NULL;
}

char *input_line(struct input *input, size_t *length)
{
	char *line = input->buffer + input->start;
	size_t bytes = strcspn(line, "\r\n");

	/* The byte after a CR must be in view as well. */
	if (input->start + bytes + 1 >= input->end && !input->ended) {
		refill(input);
		line = input->buffer;
		bytes = strcspn(line, "\r\n");
	}
	if (input->failed || input->start == input->end)
		return NULL;
	input->line++;
	input->start += bytes;
	if (bytes > INPUT_LINE_MAX)
		input_complain(input, input->line, "longer than the limit of %d bytes",
			       INPUT_LINE_MAX);
	else if (line[bytes])
		input->start += line[bytes] == '\r' && line[bytes + 1] == '\n' ? 2 : 1;
	else if (input->start < input->end)
		input_complain(input, input->line, "holds a NUL byte, so this is not text");
	line[bytes] = '\0';
	*length = bytes;
	return input->failed ? NULL : line;
}

void input_complain(struct input *input, uint64_t line, const char *format, ...)
{
	char message[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	notice("%s: line %" PRIu64 ": %s", input->name, line, message);
	input->failed = true;
}
