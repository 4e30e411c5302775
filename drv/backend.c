// SPDX-License-Identifier: MIT
/* The slower paths that a back end may take: what forces each, and how it is told. */
#include "drv/backend.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static const struct slower_path {
	enum vramp_fallback fallback;
	uint32_t flag; /* forces it, as does the variable */
	const char *variable;
	const char *instead;
} slower_paths[] = {
	{ VRAMP_FALLBACK_NO_VMM, VRAMP_DEVICE_NO_VMM, "VRAMP_NO_VMM",
	  "makes its arena of plain allocations, which shrink only whole" },
	{ VRAMP_FALLBACK_NO_BATCH_COPY, VRAMP_DEVICE_NO_BATCH_COPY, "VRAMP_NO_BATCH_COPY",
	  "makes a driver call for each copy, which slows small pages" },
	{ VRAMP_FALLBACK_NO_SCATTER_KERNEL, VRAMP_DEVICE_NO_SCATTER_KERNEL,
	  "VRAMP_NO_SCATTER_KERNEL",
	  "copies small scattered pieces without its kernel, which is slower" },
	{ VRAMP_FALLBACK_NO_UDMABUF, 0, NULL,
	  "makes its arena of dumb buffers, which reads reach only by a copy" },
	{ VRAMP_FALLBACK_PAGEABLE, 0, NULL,
	  "copies from pageable memory, which is slower (lower the host budget)" },
};

static const struct slower_path *slower_path(enum vramp_fallback fallback)
{
	const struct slower_path *path = slower_paths;

	while (path->fallback != fallback)
		path++;
	return path;
}

int check_not_forced(uint32_t flags, enum vramp_fallback fallback)
{
	const struct slower_path *path = slower_path(fallback);
	const char *value = secure_getenv(path->variable);

	if (flags & path->flag)
		return fail(ENOTSUP, "VRAMP_DEVICE_%s is set", path->variable + strlen("VRAMP_"));
	if (value && *value && strcmp(value, "0") != 0)
		return fail(ENOTSUP, "%s is set in the environment", path->variable);
	return 0;
}

void log_fallback(const struct logger *logger, const char *name, enum vramp_fallback fallback)
{
	log_message(logger, VRAMP_LOG_WARNING, "%s %s: %s", name, slower_path(fallback)->instead,
		    vramp_error_message());
}
