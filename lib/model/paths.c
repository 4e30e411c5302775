// SPDX-License-Identifier: MIT
#include "model/paths.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

#define OF "-of-"
#define PART_MIN_DIGITS 3
#define PART_MAX_DIGITS 6

int path_format(char *path, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(path, PATH_MAX, format, arguments);
	va_end(arguments);
	if (length < 0 || length >= PATH_MAX)
		return fail(ENAMETOOLONG, "%.200s...: the path is too long", path);
	return 0;
}

int path_join(char *path, const char *folder, const char *name)
{
	return path_format(path, "%s%s%s", folder, path_ends_with(folder, "/") ? "" : "/", name);
}

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool path_ends_with(const char *path, const char *end)
{
	size_t length = strlen(path), end_length = strlen(end);

	return length >= end_length && !strcasecmp(path + length - end_length, end);
}

bool path_is_folder(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool path_is_file(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode);
}

bool path_leaves_folder(const char *name)
{
	return *name == '/' || !strcmp(name, "..") || !strncmp(name, "../", 3) ||
	       strstr(name, "/../") || path_ends_with(name, "/..");
}

int fail_missing(const char *path, const char *referrer)
{
	char target[256];
	ssize_t length = readlink(path, target, sizeof(target));

	if (length >= 0)
		return fail(ENOENT,
			    "%s: is a dangling symbolic link to %.*s; download the model again, or "
			    "copy it with 'cp -rL', which follows links",
			    path, (int)length, target);
	if (referrer)
		return fail(ENOENT, "%s: this shard is missing, and %s needs it; download it", path,
			    path_base(referrer));
	return fail(ENOENT, "%s: no such file or directory", path);
}

bool part_name_parse(const char *path, struct part_name *name)
{
	const char *base = path_base(path);

	for (const char *of = strstr(base, OF); of; of = strstr(of + 1, OF)) {
		size_t count_digits = strspn(of + strlen(OF), "0123456789");
		const char *number = of;

		while (number > base && isdigit((unsigned char)number[-1]))
			number--;
		if (of - number < PART_MIN_DIGITS || of - number > PART_MAX_DIGITS ||
		    count_digits < PART_MIN_DIGITS || count_digits > PART_MAX_DIGITS)
			continue;
		name->path = path;
		name->digits_start = (int)(number - path);
		name->digits = (int)(of - number);
		name->number = strtoul(number, NULL, 10);
		name->count = strtoul(of + strlen(OF), NULL, 10);
		return true;
	}
	return false;
}

int part_path(char *path, const struct part_name *name, unsigned int number)
{
	return path_format(path, "%.*s%0*u%s", name->digits_start, name->path, name->digits, number,
			   name->path + name->digits_start + name->digits);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

int listing_read(const char *folder, struct listing *listing)
{
	listing->count = scandir(folder, &listing->entries, is_visible, versionsort);
	return listing->count < 0 ? fail(errno, "cannot list %s: %m", folder) : 0;
}

void listing_free(struct listing *listing)
{
	for (int i = 0; i < listing->count; i++)
		free(listing->entries[i]);
	free(listing->entries);
}
