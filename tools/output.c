// SPDX-License-Identifier: MIT
#include "tools/output.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/command.h"

static int free_names(struct output *output, int status)
{
	if (status && output->partial)
		unlink(output->partial);
	free(output->partial);
	free(output->target);
	return status;
}

/* Its name ends otherwise than the target's, so that a collector of *.prom passes it over. */
static FILE *open_partial(struct output *output, mode_t mode)
{
	int fd;

	output->target = must(realpath(output->name, NULL) ?: strdup(output->name));
	output->partial = must_format("%s.partial-XXXXXX", output->target);
	fd = mkstemp(output->partial);
	return fd < 0 || fchmod(fd, mode) ? NULL : fdopen(fd, "w");
}

int output_open(struct output *output, const char *name)
{
	mode_t mask = umask(0);
	struct stat old;

	umask(mask);
	*output = (struct output){ .name = name, .file = stdout };
	if (!strcmp(name, "-"))
		return 0;
	if (stat(name, &old))
		output->file = open_partial(output, DEFFILEMODE & ~mask);
	else if (S_ISREG(old.st_mode))
		output->file = open_partial(output, old.st_mode & ACCESSPERMS);
	else
		output->file = fopen(name, "w");
	return output->file ? 0 : free_names(output, failure("cannot write %s: %m", name));
}

int output_close(struct output *output, int status)
{
	int failed;

	if (output->file == stdout)
		return status;
	failed = ferror(output->file);
	failed |= fclose(output->file);
	if (!status && (failed || (output->partial && rename(output->partial, output->target))))
		status = failure("cannot write %s: %m", output->name);
	return free_names(output, status);
}

int output_check_differs(const char *name, const char *input)
{
	struct stat ours, theirs;

	if (!strcmp(name, "-") || stat(name, &ours) ||
	    (strcmp(input, "-") ? stat(input, &theirs) : fstat(STDIN_FILENO, &theirs)))
		return 0;
	if (S_ISREG(ours.st_mode) && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)
		return usage_error("%s is the input: name another file for the output", name);
	return 0;
}
