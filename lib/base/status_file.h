/* SPDX-License-Identifier: MIT */
/* The file in which a cache tells other processes how it is doing. */
#ifndef BASE_STATUS_FILE_H
#define BASE_STATUS_FILE_H

#include <limits.h>
#include <vramp/status.h>

#include "base/clock.h"

#define STATUS_PREFIX "vramp-status-"
#define STATUS_MAGIC "\x89VRAMPS\n"
#define STATUS_VERSION 1
#define STATUS_INTERVAL (250 * MILLISECOND)

/* One write of less than a page, which a kill cannot tear. A reader may, and then reads again. */
struct status_record {
	char magic[8];
	uint32_t version;
	uint32_t bytes;	   /* with `stats`, which grows from release to release */
	uint64_t checksum; /* of what follows */
	char name[64];
	char program[32];
	char device[64];
	char device_description[128];
	char device_uuid[48];
	uint32_t pid;
	uint32_t owner_count;
	uint64_t opened_unix_ns;
	uint64_t updated_unix_ns;
	struct vramp_status_recent recent;
	uint64_t longest_wait_ns;
	uint64_t oldest_lease_ns;
	char oldest_lease_owner[VRAMP_OWNER_MAX + 1];
	struct vramp_status_owner owners[VRAMP_STATUS_MAX_OWNERS];
	struct vramp_stats stats;
};

#define STATUS_MOST_BYTES 4096
_Static_assert(sizeof(struct status_record) <= STATUS_MOST_BYTES, "it fits a page");

/* Empty where the environment turns publishing off. */
const char *status_folder(void);

struct status_file {
	int folder; /* so that the process may change its directory */
	int fd;
	char name[NAME_MAX + 1];
};

/* Also removes the user's files of long-dead caches. */
int status_file_create(struct status_file *file);
/* Sets the record's first four fields and its time. */
int status_file_write(struct status_file *file, struct status_record *record);
void status_file_remove(const struct status_file *file);

/* Opens a regular file for reading, or gives a negative errno and no message. */
int status_file_open(int folder, const char *name);
/* -ENODATA, with no message: it has yet to be written. */
int status_file_read(int fd, struct status_record *record);
/* `pid` is the writer's, in this process's namespace, or 0. */
enum vramp_status_state status_file_state(int fd, uint64_t updated_unix_ns, uint32_t *pid);

#endif
