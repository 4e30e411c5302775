/* SPDX-License-Identifier: MIT */
/* The exchanges that make up one operation on a page, each in turn. */
#ifndef STORE_REDIS_JOB_H
#define STORE_REDIS_JOB_H

#include "base/keys.h"
#include "store/redis/exchange.h"
#include "store/store.h"

/* What the jobs of a store share. */
struct job_setting {
	char prefix[PREFIX_MAX];
	uint64_t draft_ms; /* after which the server drops what a writer left unfinished */
	uint64_t next_stamp;
	struct key_table abandoned; /* the stamps of writes that were sent and never answered */
};

struct job {
	struct exchange exchange;  /* first, so that it leads to its job */
	struct store_op *op;	   /* NULL for a renewal */
	struct piece_header piece; /* that is being read or written */
	unsigned int restarts;
	bool draft_is_old;
	int (*conclude)(struct job *job);
	struct job_setting *setting;

	struct job *successor; /* for the same key */
	TAILQ_ENTRY(job) link;
	char name[]; /* the page's */
};

/* NULL if memory ran out. Clear its exchange, and then free() it. */
struct job *job_new(struct job_setting *setting, struct store_op *op);
#define JOB_SEND 1
/* At first, and after each answer. JOB_SEND if the exchange is to be sent, else the status. */
int job_continue(struct job *job);
/*
 * To be called four times in a draft's life. If the job's draft has waited for its next piece since
 * the last call, gives a job that keeps it from expiring.
 */
struct job *job_renewal(struct job *job);
/* No server has answered, and the job is given up. */
void job_abandon(struct job *job);

#endif
