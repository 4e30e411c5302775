/* SPDX-License-Identifier: MIT */
/* The Hugging Face cache: models--ORG--NAME/{refs/main, snapshots/REVISION/, blobs/}. */
#ifndef MODEL_HUB_H
#define MODEL_HUB_H

#include <stdbool.h>

/* Gives the cache's folder for a name that is not a path, or explains that there is neither. */
int hub_find(const char *name, char *folder);

bool hub_is_repository(const char *folder);

/* Gives the snapshot of the main branch or, without one, the only snapshot. */
int hub_snapshot(const char *folder, char *snapshot);

#endif
