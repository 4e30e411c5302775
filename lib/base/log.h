/* SPDX-License-Identifier: MIT */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <vramp/common.h>

struct logger {
	vramp_log_fn function; /* NULL is silent */
	void *context;
};

void log_message(const struct logger *logger, enum vramp_log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
