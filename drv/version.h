/* SPDX-License-Identifier: MIT */
/* Tells whether an open file whose size and modification time are as they were has been written. */
#ifndef DRV_VERSION_H
#define DRV_VERSION_H

#include <sys/stat.h>

struct version;

/* The descriptor and the path stay the caller's. `opened` is the file's status. */
int version_open(int fd, const char *path, const struct stat *opened, struct version **result);
void version_close(struct version *version);

/* -ESTALE, for good, once it has. `now` is its status since the last read ended. */
int version_check(struct version *version, const struct stat *now);

#endif
