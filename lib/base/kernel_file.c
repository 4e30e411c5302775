// SPDX-License-Identifier: MIT
#include "base/kernel_file.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double kernel_number(double otherwise, const char *label, const char *path_format, ...)
{
	char path[PATH_MAX], line[256], *end;
	va_list arguments;
	FILE *file;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	file = fopen(path, "re");
	if (!file)
		return otherwise;
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, label, strlen(label))) {
			double number = strtod(line + strlen(label), &end);

			otherwise = end > line + strlen(label) ? number : otherwise;
			break;
		}
	}
	fclose(file);
	return otherwise;
}
