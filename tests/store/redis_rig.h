/* SPDX-License-Identifier: MIT */
/* Servers that a test starts for itself, on loopback ports that the kernel picks. */
#ifndef STORE_REDIS_RIG_H
#define STORE_REDIS_RIG_H

#include <hiredis.h>
#include <netinet/in.h>
#include <signal.h>
#include <unistd.h>

#include "tests/store/folder_rig.h"

#define SKIPPED 77
/* As doc/shared-store.md gives them. */
#define PIECE (4 * MIB - 128)
#define HEADER 40
/* Three pieces, the last of them short. */
#define LARGE (2 * PIECE + 1000)

struct server {
	pid_t pid;
	int port;
	int bus_port; /* if it is in a cluster */
	bool has_tls;
	int tls_port;	      /* beside the plain one */
	const char *settings; /* more lines for its file */
	char url[40];
	char folder[24];
	redisContext *admin;
};

/* Says why not. */
bool have_redis_server(void);

struct sockaddr_in loopback(int port);
/* A socket that is bound, and takes no connections unless it is made to listen. */
int bind_loopback(int *port);
/* -1 if it refuses. */
int connect_loopback(int port);

/* One that ran before gets its port back. */
void server_start(struct server *server, bool in_cluster);
void server_kill(struct server *server);
/* Once this returns, it answers nothing until SIGCONT. */
void process_stop(pid_t pid);

/* Starts them, and gives each an equal run of slots. With TLS, their bus has it too. */
void cluster_start(struct server *nodes, int count);

/* The reply, which is no error, is valid until the next call. */
const redisReply *ask(struct server *server, const char *format, ...);
/* A number that INFO gives after these words, or 0. */
long info_number(struct server *server, const char *section, const char *words);
/* The server's name for a page of NAMESPACE. Valid until the next call. */
const char *name_of(uint64_t number);

/* Replaces the cache with one that has room for LARGE pages, and is patient under any load. */
#define open_server(rig, url, ...)                                                                 \
	open_store(rig, .store = (url), .host_budget = 32 * MIB, .store_timeout_ms = 60000,        \
		   __VA_ARGS__)

/* Pages of one size, numbered from `first`, under one ticket. */
struct batch {
	uint64_t first, count, bytes;
	uint64_t ticket;
	char *memory;
	bool is_get;
	int32_t statuses[1024];
	char message[256];
};

void batch_put(struct rig *rig, struct batch *batch);
void batch_get(struct rig *rig, struct batch *batch);
/* Waits for it, checks the bytes of what was got, and counts the items that have this status. */
uint64_t batch_finish(struct rig *rig, struct batch *batch, int status);

/* For what a server does in its own time. */
#define await_server(condition)                                                                    \
	for (int tries = 0; !(condition); tries++, usleep(10000))                                  \
	assert_true(tries < 6000)

#endif
