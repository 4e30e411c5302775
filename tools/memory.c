// SPDX-License-Identifier: MIT
#include "tools/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/kernel_file.h"
#include "base/numbers.h"

static const struct hierarchy {
	const char *controllers; /* as /proc/self/cgroup lists them */
	const char *mount;
	const char *limits[2], *usage, *cached[2];
} hierarchies[] = {
	{ "::",
	  "/sys/fs/cgroup",
	  { "memory.max", "memory.high" },
	  "memory.current",
	  { "active_file ", "inactive_file " } },
	{ ":memory:",
	  "/sys/fs/cgroup/memory",
	  { "memory.limit_in_bytes" },
	  "memory.usage_in_bytes",
	  { "total_active_file ", "total_inactive_file " } },
};

/* A limit of "max" is no number. */
static uint64_t read_number(const char *folder, const char *name, const char *label,
			    uint64_t otherwise)
{
	double number = kernel_number(-1, label, "%s/%s", folder, name);

	return number < 0 ? otherwise : (uint64_t)number;
}

static uint64_t room_in_group(const struct hierarchy *hierarchy, const char *folder)
{
	uint64_t used = read_number(folder, hierarchy->usage, "", 0), limit = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(hierarchy->limits) && hierarchy->limits[i]; i++)
		limit = min_u64(limit, read_number(folder, hierarchy->limits[i], "", UINT64_MAX));
	for (size_t i = 0; i < ARRAY_SIZE(hierarchy->cached); i++)
		used -= min_u64(used, read_number(folder, "memory.stat", hierarchy->cached[i], 0));
	return limit - min_u64(limit, used);
}

/* Goes up to the mount itself, which is where a container finds its own limit. */
static uint64_t room_along(const struct hierarchy *hierarchy, const char *group)
{
	char folder[PATH_MAX], *slash;
	uint64_t room = UINT64_MAX;

	snprintf(folder, sizeof(folder), "%s%s/", hierarchy->mount, group);
	while ((slash = strrchr(folder + strlen(hierarchy->mount), '/'))) {
		*slash = '\0';
		room = min_u64(room, room_in_group(hierarchy, folder));
	}
	return room;
}

uint64_t memory_available(void)
{
	uint64_t room = read_number("/proc", "meminfo", "MemAvailable:", UINT64_MAX / KIB) * KIB;
	FILE *groups = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX / 2];

	if (!groups)
		return room;
	while (fgets(line, sizeof(line), groups)) {
		line[strcspn(line, "\n")] = '\0';
		for (size_t i = 0; i < ARRAY_SIZE(hierarchies); i++) {
			const struct hierarchy *hierarchy = &hierarchies[i];
			const char *found = strstr(line, hierarchy->controllers);

			if (found)
				room = min_u64(room,
					       room_along(hierarchy,
							  found + strlen(hierarchy->controllers)));
		}
	}
	fclose(groups);
	return room;
}
