// SPDX-License-Identifier: MIT
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vramp/model.h>

#include "tests/fuzz/command.h"

#define SEPARATOR "\n--next file--\n"

static char stale_message[128];

void broken(const char *file, int line, const char *condition)
{
	fprintf(stderr,
		"%s:%d: not true: %s\nthe library's last message: %s\n"
		"the command's last output:\n%.4000s\n%.4000s\n",
		file, line, condition, vramp_error_message(), vramp_output(), vramp_messages());
	abort();
}

struct bytes next_file(struct bytes *input)
{
	const uint8_t *end = memmem(input->data, input->size, SEPARATOR, strlen(SEPARATOR));
	struct bytes file = { input->data, end ? (size_t)(end - input->data) : input->size };
	size_t taken = file.size + (end ? strlen(SEPARATOR) : 0);

	*input = (struct bytes){ input->data + taken, input->size - taken };
	return file;
}

/* A new file each time, since ext4 flushes one that is emptied and written again. */
void write_file(const char *path, struct bytes content)
{
	int fd;

	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	require(fd >= 0);
	require(write(fd, content.data, content.size) == (ssize_t)content.size);
	close(fd);
}

/* The message cannot be cleared, so this leaves a known one. */
void forget_message(void)
{
	vramp_model_info(NULL, NULL);
	snprintf(stale_message, sizeof(stale_message), "%s", vramp_error_message());
}

bool is_success(int ret)
{
	require(ret <= 0 && ret != -ENOMEM);
	require(!ret || (*vramp_error_message() && strcmp(vramp_error_message(), stale_message)));
	return !ret;
}
