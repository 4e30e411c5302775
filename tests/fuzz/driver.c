// SPDX-License-Identifier: MIT
#include "tests/fuzz/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vramp/file.h>

static const struct target {
	const char *name;
	bool (*run)(struct bytes input);
} targets[] = {
#define TARGET(name) { #name, fuzz_##name },
#include "tests/fuzz/targets.h"
}, *selected;

void select_target(const char *name)
{
	static struct vramp_file *held;

	/* Closing a process's last file takes the kernel milliseconds. */
	vramp_file_open("/proc/self/exe", &held);
	for (selected = targets; name && selected < targets + ARRAY_SIZE(targets); selected++) {
		if (!strcmp(selected->name, name))
			return;
	}
	fputs("name one of the targets:", stderr);
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
		fprintf(stderr, " %s", targets[i].name);
	fputc('\n', stderr);
	exit(2);
}

/* A leaked descriptor need not be the lowest, so this looks at several. */
static int last_of_the_next_descriptors(void)
{
	int fds[8];

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		fds[i] = dup(STDERR_FILENO);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		close(fds[i]);
	return fds[ARRAY_SIZE(fds) - 1];
}

bool run_target(struct bytes input)
{
	int before = last_of_the_next_descriptors();
	bool accepted = selected->run(input);

	require(last_of_the_next_descriptors() == before);
	return accepted;
}
