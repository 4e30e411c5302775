// SPDX-License-Identifier: MIT
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <vramp/common.h>

static _Thread_local char message[ERROR_MESSAGE_MAX];

const char *vramp_error_message(void)
{
	return message;
}

void error_set(const char *format, ...)
{
	char text[ERROR_MESSAGE_MAX];
	int saved_errno = errno;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	memcpy(message, text, strlen(text) + 1);
	errno = saved_errno;
}

void error_save(struct error *error, int code)
{
	error->code = code;
	memcpy(error->message, message, strlen(message) + 1);
}

int error_restore(const struct error *error)
{
	memcpy(message, error->message, strlen(error->message) + 1);
	return error->code;
}
