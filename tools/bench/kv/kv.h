/* SPDX-License-Identifier: MIT */
/* The parts of the kv benchmark. Each adds its results. */
#ifndef TOOLS_BENCH_KV_KV_H
#define TOOLS_BENCH_KV_KV_H

#include "tools/bench/link.h"

#define KV_NAMESPACE "vramp bench kv"

void kv_traffic(struct bench *bench, const char *store);

/* These make their own stores inside `folder`, and remove them. */
void kv_folder(struct bench *bench, struct link *link, const char *folder);
void kv_reopen(struct bench *bench, const char *folder);
/* With no URL it starts a server for itself. */
void kv_server(struct bench *bench, struct link *link, const char *url);

/* A rate that has yet to be measured, as has its ceiling. */
struct result *kv_rate(struct bench *bench, const char *name, const char *ceiling, double goal);
/* Keeps the best of each. */
void kv_note_round(struct result *result, double rate, double ceiling);

#endif
