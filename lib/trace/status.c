// SPDX-License-Identifier: MIT
/* Reads the files that caches publish. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/status_file.h"

struct entry {
	char *path;
	char problem[128];
	enum vramp_status_state state;
	uint32_t pid;
	uint32_t uid;
	struct status_record record;
};

struct vramp_status {
	struct entry *entries;
	size_t count, capacity;
};

static int read_entry(int folder, const char *name, struct entry *entry)
{
	struct stat file;
	int fd = status_file_open(folder, name), ret;

	if (fd == -EACCES)
		return fail(EACCES, "it is another user's, and not of your group");
	if (fd < 0)
		return fail(-fd, "%s", fd == -EINVAL ? "it is not a regular file" : strerror(-fd));
	ret = status_file_read(fd, &entry->record);
	if (!ret)
		entry->state = status_file_state(fd, entry->record.updated_unix_ns, &entry->pid);
	/* A cache that closed meanwhile has dropped its locks too, and is not dead. */
	if (!ret && (fstat(fd, &file) || !file.st_nlink))
		ret = -ENOENT;
	else if (!ret)
		entry->uid = file.st_uid;
	close(fd);
	return ret;
}

static int add_entry(struct vramp_status *status, const char *path, int folder, const char *name)
{
	struct entry *entry;
	int ret = array_reserve(status->entries, status->capacity, status->count + 1);

	if (ret)
		return ret;
	entry = &status->entries[status->count];
	*entry = (struct entry){ .state = VRAMP_STATUS_UNREADABLE };
	ret = read_entry(folder, name, entry);
	if (ret == -ENOENT || ret == -ENODATA)
		return 0;
	if (ret)
		snprintf(entry->problem, sizeof(entry->problem), "%s", vramp_error_message());
	if (asprintf(&entry->path, "%s/%s", path, name) < 0)
		return fail_no_memory();
	status->count++;
	return 0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return compare_u64(a->record.opened_unix_ns, b->record.opened_unix_ns)
		       ?: strcmp(a->path, b->path);
}

static int read_folder(struct vramp_status *status, const char *path)
{
	DIR *folder = opendir(path);
	int ret = 0;

	if (!folder)
		return fail(errno, "cannot read the status folder '%s': %m", path);
	for (const struct dirent *entry; !ret && (entry = readdir(folder));) {
		if (!strncmp(entry->d_name, STATUS_PREFIX, strlen(STATUS_PREFIX)))
			ret = add_entry(status, path, dirfd(folder), entry->d_name);
	}
	closedir(folder);
	if (status->count)
		qsort(status->entries, status->count, sizeof(*status->entries), compare_entries);
	return ret;
}

int vramp_status_open(const char *folder, struct vramp_status **result, size_t *caches)
{
	struct vramp_status *status;
	int ret;

	if (!result || !caches)
		return fail(EINVAL, "the place for the status, or for its count, is NULL");
	*result = NULL;
	*caches = 0;
	status = calloc(1, sizeof(*status));
	if (!status)
		return fail_no_memory();
	ret = read_folder(status, folder ?: status_folder());
	if (ret) {
		vramp_status_close(status);
		return ret;
	}
	*result = status;
	*caches = status->count;
	return 0;
}

void vramp_status_close(struct vramp_status *status)
{
	if (!status)
		return;
	for (size_t i = 0; i < status->count; i++)
		free(status->entries[i].path);
	free(status->entries);
	free(status);
}

int vramp_status_cache(const struct vramp_status *status, size_t index,
		       struct vramp_status_cache *cache, struct vramp_stats *stats)
{
	const struct status_record *record;
	const struct entry *entry;
	struct vramp_status_cache ours;

	if (!status || index >= status->count)
		return fail(EINVAL, "the status is NULL, or has no cache %zu", index);
	entry = &status->entries[index];
	record = &entry->record;
	ours = (struct vramp_status_cache){
		.state = entry->state,
		.path = entry->path,
		.problem = entry->problem,
		.name = record->name,
		.program = record->program,
		.device = record->device,
		.device_description = record->device_description,
		.device_uuid = record->device_uuid,
		.id = strrchr(entry->path, '/') + 1 + strlen(STATUS_PREFIX),
		.pid = entry->pid,
		.own_pid = record->pid,
		.uid = entry->uid,
		.owners = record->owner_count,
		.opened_unix_ns = record->opened_unix_ns,
		.updated_unix_ns = record->updated_unix_ns,
		.recent = record->recent,
		.longest_wait_ns = record->longest_wait_ns,
		.oldest_lease_ns = record->oldest_lease_ns,
		.oldest_lease_owner = record->oldest_lease_owner,
	};
	return abi_write(cache, &ours, sizeof(ours))
		       ?: abi_write(stats, &record->stats, sizeof(*stats));
}

int vramp_status_owner(const struct vramp_status *status, size_t cache, size_t index,
		       struct vramp_status_owner *owner)
{
	if (!status || cache >= status->count || index >= status->entries[cache].record.owner_count)
		return fail(EINVAL, "the status is NULL, or has no owner %zu in cache %zu", index,
			    cache);
	return abi_write(owner, &status->entries[cache].record.owners[index], sizeof(*owner));
}
