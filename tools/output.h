/* SPDX-License-Identifier: MIT */
/* A file that appears whole or not at all. Functions that return int give an exit status. */
#ifndef TOOLS_OUTPUT_H
#define TOOLS_OUTPUT_H

#include <stdio.h>

struct output {
	FILE *file;
	const char *name;
	char *target;  /* `name`, with links followed */
	char *partial; /* NULL where it is written in place */
};

/* "-" is standard output. A pipe or a device is written in place. */
int output_open(struct output *output, const char *name);
/* After a successful open. Keeps the file only if `status` is 0. */
int output_close(struct output *output, int status);

/* Refuses to replace the file that the output is made from, which may be "-". */
int output_check_differs(const char *name, const char *input);

#endif
