/* SPDX-License-Identifier: MIT */
/* A folder and a server for one run, which go with its process however that ends. */
#ifndef TOOLS_BENCH_KV_PLACES_H
#define TOOLS_BENCH_KV_PLACES_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct temporary_folder {
	char *path;
	FILE *remover; /* removes it when this pipe closes */
};

void temporary_folder_make(struct temporary_folder *folder, const char *parent);
/* Does nothing to one that is all zero. */
void temporary_folder_remove(struct temporary_folder *folder);

struct temporary_server {
	pid_t pid;
	FILE *log;
	char url[96];
};

/* On a loopback port, with a password. False if redis-server is missing or does not start. */
bool temporary_server_start(struct temporary_server *server);
void temporary_server_stop(struct temporary_server *server);

#endif
