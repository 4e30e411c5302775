// SPDX-License-Identifier: MIT
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"

void log_message(const struct logger *logger, enum vramp_log_level level, const char *format, ...)
{
	char text[ERROR_MESSAGE_MAX];
	va_list arguments;

	if (!logger->function)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	logger->function(logger->context, level, text);
}
