/* SPDX-License-Identifier: MIT */
/* The calling thread's error message. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <errno.h>

#define ERROR_MESSAGE_MAX 1024

/* Keeps errno. The arguments may include vramp_error_message(), to add context to it. */
void error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* `return fail(EINVAL, "why")`. A macro, so that analysers see that the result is negative. */
#define fail(code, ...) (error_set(__VA_ARGS__), -(code))
#define fail_no_memory() fail(ENOMEM, "out of memory")

/* A failure on its way to another thread. */
struct error {
	int code; /* 0 or a negative errno */
	char message[ERROR_MESSAGE_MAX];
};

void error_save(struct error *error, int code);
/* Makes it this thread's error and returns its code. */
int error_restore(const struct error *error);

#endif
