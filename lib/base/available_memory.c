// SPDX-License-Identifier: MIT
/* The host memory that is left to this process: by the system, its cgroups and its own limits. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <vramp/common.h>

#include "base/kernel_file.h"
#include "base/numbers.h"

static const struct hierarchy {
	const char *type;	/* of its file system */
	const char *controller; /* version 2 names none */
	const char *usual_mount;
	const char *limits[2], *usage, *cached[2];
} hierarchies[] = {
	{ "cgroup2",
	  NULL,
	  "/sys/fs/cgroup",
	  { "memory.max", "memory.high" },
	  "memory.current",
	  { "active_file ", "inactive_file " } },
	{ "cgroup",
	  "memory",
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
	/* Version 1 also gives the least limit of the ancestors, which a container cannot see. */
	limit = min_u64(limit, read_number(folder, "memory.stat", "hierarchical_memory_limit ",
					   UINT64_MAX));
	for (size_t i = 0; i < ARRAY_SIZE(hierarchy->cached); i++)
		used -= min_u64(used, read_number(folder, "memory.stat", hierarchy->cached[i], 0));
	return limit - min_u64(limit, used);
}

/* Goes up to the mount itself, which is where a container finds its own limit. */
static uint64_t room_along(const struct hierarchy *hierarchy, const char *mount, const char *group)
{
	char folder[PATH_MAX], *slash;
	uint64_t room = UINT64_MAX;

	if (snprintf(folder, sizeof(folder), "%s%s/", mount, group) >= (int)sizeof(folder))
		return room;
	while ((slash = strrchr(folder + strlen(mount), '/'))) {
		*slash = '\0';
		room = min_u64(room, room_in_group(hierarchy, folder));
	}
	return room;
}

/* Version 1 may mount several controllers as one hierarchy: "cpu,memory". */
static bool lists(const char *list, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = list; (at = strstr(at, name)); at++)
		if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
			return true;
	return false;
}

/* mountinfo writes white space and backslashes in octal. */
static void unescape(char *path)
{
	for (char *at = path; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
		*at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
		memmove(at + 1, at + 4, strlen(at + 4) + 1);
	}
}

/*
 * Whether this line of mountinfo shows the group. A mount may have any group as its root, as in a
 * container with no cgroup namespace, and may lie hidden under a later mount.
 */
static bool room_in_mount(const struct hierarchy *hierarchy, const char *group, char *line,
			  uint64_t *room)
{
	char *tail = strstr(line, " - "), *root = NULL, *mount, folder[PATH_MAX];
	const char *type;
	size_t skipped;

	if (!tail)
		return false;
	tail += strlen(" - ");
	type = strsep(&tail, " ");
	strsep(&tail, " "); /* the source, before the options */
	if (!tail || strcmp(type, hierarchy->type) != 0 ||
	    (hierarchy->controller && !lists(tail, hierarchy->controller)))
		return false;
	for (int field = 0; field < 4; field++)
		root = strsep(&line, " ");
	mount = strsep(&line, " ");
	if (!root || !mount)
		return false;
	unescape(root);
	unescape(mount);
	skipped = strcmp(root, "/") ? strlen(root) : 0;
	if (strncmp(group, root, skipped) != 0 || (group[skipped] && group[skipped] != '/'))
		return false;
	snprintf(folder, sizeof(folder), "%s%s", mount, group + skipped);
	if (access(folder, F_OK))
		return false;
	*room = min_u64(*room, room_along(hierarchy, mount, group + skipped));
	return true;
}

static bool next_line(FILE *file, char **line, size_t *capacity)
{
	if (!file || getline(line, capacity, file) < 0)
		return false;
	(*line)[strcspn(*line, "\n")] = '\0';
	return true;
}

static uint64_t room_in_hierarchy(const struct hierarchy *hierarchy, const char *group)
{
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	uint64_t room = UINT64_MAX;
	size_t capacity = 0;
	bool shown = false;
	char *line = NULL;

	while (next_line(mounts, &line, &capacity))
		shown |= room_in_mount(hierarchy, group, line, &room);
	free(line);
	if (mounts)
		fclose(mounts);
	return shown ? room : room_along(hierarchy, hierarchy->usual_mount, group);
}

/* These count what is mapped, whether or not it has been touched. */
static uint64_t room_under(int resource, const char *usage)
{
	struct rlimit limit;
	uint64_t bytes;

	if (getrlimit(resource, &limit))
		return UINT64_MAX;
	/* The kernel takes a soft limit of 0 on data to mean the hard one. */
	bytes = resource == RLIMIT_DATA && !limit.rlim_cur ? limit.rlim_max : limit.rlim_cur;
	if (bytes == RLIM_INFINITY)
		return UINT64_MAX;
	return bytes - min_u64(bytes, read_number("/proc/self", "status", usage, 0) * KIB);
}

uint64_t vramp_available_memory(void)
{
	uint64_t kibibytes = read_number("/proc", "meminfo", "MemAvailable:", UINT64_MAX);
	uint64_t room = kibibytes == UINT64_MAX ? VRAMP_NO_LIMIT : kibibytes * KIB;
	FILE *groups = fopen("/proc/self/cgroup", "re");
	size_t capacity = 0;
	char *line = NULL;

	while (next_line(groups, &line, &capacity)) {
		char *group = line;
		const char *controllers;

		strsep(&group, ":"); /* the hierarchy's number */
		controllers = strsep(&group, ":");
		for (size_t i = 0; group && i < ARRAY_SIZE(hierarchies); i++) {
			const char *controller = hierarchies[i].controller;

			if (controller ? lists(controllers, controller) : !*controllers)
				room = min_u64(room, room_in_hierarchy(&hierarchies[i], group));
		}
	}
	free(line);
	if (groups)
		fclose(groups);
	room = min_u64(room, room_under(RLIMIT_DATA, "VmData:"));
	return min_u64(room, room_under(RLIMIT_AS, "VmSize:"));
}
