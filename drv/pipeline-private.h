/* SPDX-License-Identifier: MIT */
/*
 * pipeline.c has the owner's calls, worker.c the thread that answers them, and flow.c what that
 * thread does with pieces: cut -> read -> arranged -> uploaded -> free.
 */
#ifndef DRV_PIPELINE_PRIVATE_H
#define DRV_PIPELINE_PRIVATE_H

#include "base/thread.h"
#include "drv/piece.h"
#include "drv/staging.h"
#include "drv/thread_pool.h"

#define PIECE_COUNT READER_DEPTH

_Static_assert(PIPELINE_MAX_STRETCHES <= MAX_FIXED_BUFFERS, "a stretch is one fixed buffer");

/* Loads in order of arrival, any of which may leave. All zero is empty. */
struct load_queue {
	struct load *first;
	struct load *last;
};

static inline void load_queue_append(struct load_queue *queue, struct load *load)
{
	load->next = NULL;
	load->previous = queue->last;
	*(queue->last ? &queue->last->next : &queue->first) = load;
	queue->last = load;
}

static inline void load_queue_remove(struct load_queue *queue, struct load *load)
{
	*(load->previous ? &load->previous->next : &queue->first) = load->next;
	*(load->next ? &load->next->previous : &queue->last) = load->previous;
}

struct pipeline {
	struct pipeline_options options;
	struct logger logger;
	struct copy_stream *uploads;
	int bell; /* an eventfd that wakes the worker */
	pthread_t worker;
	struct fallbacks fallbacks;
	_Atomic uint64_t bytes_read;
	_Atomic uint64_t bytes_read_direct;

	pthread_mutex_t lock;	      /* guards this paragraph, and the loads' own fields */
	pthread_cond_t changed;	      /* for those who wait for the worker */
	struct load_queue waiting[2]; /* by urgency */
	struct load_queue finished;
	bool news; /* there has been a call since the worker last looked */
	bool asleep;
	bool lingers;  /* it looks again so soon that a prefetch need not wake it */
	bool promoted; /* a load, since the worker last sorted the pieces */
	bool calling_back;
	bool closing;
	bool abandoned; /* closing timed out */
	bool stopped;
	bool reclaiming;
	struct iovec stretches[PIPELINE_MAX_STRETCHES]; /* each stays as it is while lent */
	unsigned int stretch_count;

	/* The worker's own. */
	uint64_t last_progress;
	struct reader reader;
	struct thread_pool *arrangers;
	char *ordinary_memory; /* that staging, and then each piece's edges */
	bool awaits_fence;     /* the next load does */
	struct staging ordinary;
	struct staging lent;
	unsigned int stretches_offered; /* to the reader, for registration */
	struct job_queue landed;	/* pieces that have just become ready for upload */
	struct job_queue ready[2];  /* by urgency: those that are not urgent wait for the link */
	struct job_queue uploading; /* pieces whose staging waits for their fence */
	struct piece *spare_pieces[PIECE_COUNT];
	size_t spare_count;
	size_t busy_count; /* with `spare_count`, how many of `pieces` have ever been used */
	/* Of the pieces that are cut and have not landed: by urgency, then by use of staging. */
	uint64_t filling_bytes[2][2];
	/* Most of these two is never touched, and so takes no memory. */
	struct copy copies[PIECE_COUNT * PIECE_MAX_PARTS];
	struct piece pieces[PIECE_COUNT];
};

/* Cuts no more of the load, and finishes it once its parts have ended. Needs the lock. */
void load_stop(struct pipeline *pipeline, struct load *load);

int flow_open(struct pipeline *pipeline);
/* It is idle, or never opened. */
void flow_close(struct pipeline *pipeline);
/* Frees the staging of uploads that have ended. True while lent memory has yet to go back. */
bool flow_retire(struct pipeline *pipeline);
/* Starts pieces. True if some load has to wait for room. */
bool flow_start(struct pipeline *pipeline);
/* Takes in the pieces that have landed. True if any has; `again` is as for reader_advance(). */
bool flow_land(struct pipeline *pipeline, bool *again);
/* Uploads what may go now, which unless `paced` is all that is ready. True if anything went. */
bool flow_upload(struct pipeline *pipeline, bool paced);

void *worker_run(void *pipeline);
/* The owner's logger, for as long as the owner is there. `context` is the pipeline. */
void worker_log(void *context, enum vramp_log_level level, const char *message);

#endif
