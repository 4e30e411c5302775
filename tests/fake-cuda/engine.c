// SPDX-License-Identifier: MIT
/* Runs each stream on a thread, as late as it may, and keeps the model's clock. */
#include <sys/prctl.h>

#include "base/thread.h"
#include "tests/fake-cuda/fake.h"
#include "tests/support/random.h"

/* A thread that asks this often, and queues nothing in between, is waiting. */
#define POLLS_IN_A_WAIT 4

static CUstream graveyard;
static unsigned int running; /* copies and kernels */

struct mark mark_of(CUstream stream)
{
	return (struct mark){ stream, stream->queued, stream->ns };
}

static bool has_run(struct mark mark)
{
	return !mark.stream || mark.stream->done >= mark.number;
}

static void demand(struct mark mark)
{
	if (!mark.stream || mark.stream->demanded >= mark.number)
		return;
	mark.stream->demanded = mark.number;
	pthread_cond_signal(&mark.stream->wake);
}

static bool is_held(CUstream stream)
{
	const struct work *work = stream->first;

	if (work->kind == WORK_DROPPED)
		return false;
	if (fake.sticky)
		return true;
	return !stream->context->closing &&
	       (stream->held || (work->copies && fake.held_copies >> work->direction & 1));
}

static void release_pieces(struct work *work)
{
	for (size_t i = 0; i < 2 * work->piece_count; i++) {
		struct block *block = work->pieces[i / 2].blocks[i % 2];

		if (block)
			block->users--;
	}
	free(work->pieces);
	work->pieces = NULL;
	work->piece_count = 0;
}

static void run_copy(const struct work *work)
{
	running++;
	pthread_mutex_unlock(&fake.lock);
	for (size_t i = 0; i < work->piece_count; i++)
		memcpy(work->pieces[i].target, work->pieces[i].source, work->pieces[i].bytes);
	pthread_mutex_lock(&fake.lock);
	running--;
}

static uint64_t run_kernel(const struct work *work, uint64_t start)
{
	uint64_t end;

	running++;
	end = launch_run(work->owned, start);
	running--;
	return end;
}

void host_function_wait(CUcontext context)
{
	while (context->in_host_function && !fake.sticky)
		pthread_cond_wait(&fake.progress, &fake.lock);
}

/* Gives the time that it took. */
static uint64_t run_call(CUcontext context, const struct work *work)
{
	uint64_t began = clock_now();

	context->in_host_function = true;
	pthread_mutex_unlock(&fake.lock);
	this_thread.in_host_function = true;
	work->function(work->argument);
	this_thread.in_host_function = false;
	pthread_mutex_lock(&fake.lock);
	context->in_host_function = false;
	return clock_now() - began;
}

static void run_first(CUstream stream)
{
	struct work *work = stream->first;
	uint64_t start = timeline_start(stream, work), end = start;

	if (work->kind == WORK_COPY) {
		end = timeline_use_link(stream->context, work->direction, start, work->real_ns);
		run_copy(work);
	} else if (work->kind == WORK_KERNEL) {
		end = run_kernel(work, start);
	} else if (work->kind == WORK_CALL) {
		end += run_call(stream->context, work);
	} else if (work->kind == WORK_WAIT) {
		end += work->real_ns;
	}
	timeline_finish(stream, end);
	stream->first = work->next;
	stream->done = work->number;
	fake.stats.queued -= work->kind != WORK_DROPPED;
	release_pieces(work);
	free(work->owned);
	free(work);
	pthread_cond_broadcast(&fake.progress);
}

static void bury(CUstream stream)
{
	CUstream *link = &fake.streams;

	while (*link != stream)
		link = &(*link)->next;
	*link = stream->next;
	stream->next = graveyard;
	graveyard = stream;
}

static void *run_stream(void *argument)
{
	CUstream stream = argument;

	prctl(PR_SET_TIMERSLACK, 1);
	pthread_mutex_lock(&fake.lock);
	while (stream->first || stream->magic) {
		struct work *work = stream->first;

		if (!work || is_held(stream)) {
			pthread_cond_wait(&stream->wake, &fake.lock);
		} else if (work->number > stream->demanded && clock_now() < work->impatient_at) {
			clock_wait(&stream->wake, &fake.lock, work->impatient_at);
		} else if (work->kind == WORK_WAIT && !has_run(work->awaited)) {
			demand(work->awaited);
			pthread_cond_wait(&fake.progress, &fake.lock);
		} else if (work->kind == WORK_CALL && stream->context->in_host_function) {
			pthread_cond_wait(&fake.progress, &fake.lock);
		} else {
			run_first(stream);
		}
	}
	bury(stream);
	pthread_mutex_unlock(&fake.lock);
	return NULL;
}

void engine_start(CUstream stream)
{
	pthread_t thread;

	pthread_cond_init(&stream->wake, NULL);
	stream->next = fake.streams;
	fake.streams = stream;
	if (thread_start(&thread, "fake-cuda", run_stream, stream))
		violation("cannot start a stream's thread");
	pthread_detach(thread);
}

static void advance_model(CUstream stream, const struct work *work, uint64_t ns)
{
	uint64_t start = max_u64(max_u64(stream->ns, fake.host_ns), work->awaited.ns);

	if (work->copies) {
		uint64_t *link = &stream->context->link_ns[work->direction];

		start = max_u64(start, *link);
		*link = start + ns;
		fake.stats.upload_ns += work->direction == UPLOAD ? ns : 0;
	}
	stream->ns = start + ns;
	fake.stats.model_ns = max_u64(fake.stats.model_ns, stream->ns);
}

void engine_submit(CUstream stream, struct work *work, uint64_t ns)
{
	uint64_t order = fake.config.order;

	advance_model(stream, work, ns);
	work->number = ++stream->queued;
	work->queued_at = clock_now();
	work->impatient_at = order == FAKE_CUDA_LAZY
				     ? UINT64_MAX
				     : work->queued_at + fake.config.patience_ms * MILLISECOND;
	if (stream->first) {
		stream->last->next = work;
	} else {
		stream->first = work;
		pthread_cond_signal(&stream->wake);
	}
	stream->last = work;
	fake.stats.queued++;
	if (order == FAKE_CUDA_EAGER ||
	    (order == FAKE_CUDA_SEEDED && !random_below(&fake.random, 4)))
		demand(mark_of(stream));
}

void engine_compute(CUstream stream, uint64_t ns)
{
	struct work *work = must_allocate(1, sizeof(*work));

	work->kind = WORK_WAIT; /* for nothing */
	work->real_ns = fake.config.real_link ? ns : 0;
	engine_submit(stream, work, ns - work->real_ns);
}

void engine_follow(CUstream stream, struct mark mark)
{
	struct work *work;

	if (has_run(mark) && mark.ns <= stream->ns)
		return;
	work = must_allocate(1, sizeof(*work));
	work->kind = WORK_WAIT;
	work->awaited = mark;
	engine_submit(stream, work, 0);
}

void engine_wake(void)
{
	for (CUstream stream = fake.streams; stream; stream = stream->next)
		pthread_cond_signal(&stream->wake);
	pthread_cond_broadcast(&fake.progress);
}

void engine_crash(CUresult error)
{
	fake.sticky = error;
	while (running)
		pthread_cond_wait(&fake.progress, &fake.lock);
	for (CUstream stream = fake.streams; stream; stream = stream->next) {
		for (struct work *work = stream->first; work; work = work->next) {
			release_pieces(work);
			fake.stats.queued -= work->kind != WORK_DROPPED;
			work->kind = WORK_DROPPED;
		}
		demand(mark_of(stream));
	}
	engine_wake();
}

static bool is_stuck(CUstream stream)
{
	while (stream->first && !is_held(stream)) {
		if (stream->first->kind != WORK_WAIT || has_run(stream->first->awaited))
			return false;
		stream = stream->first->awaited.stream;
	}
	return true;
}

void engine_run(void)
{
	for (;;) {
		bool busy = running;

		for (CUstream stream = fake.streams; stream; stream = stream->next) {
			demand(mark_of(stream));
			busy |= !is_stuck(stream);
		}
		if (!busy)
			return;
		pthread_cond_wait(&fake.progress, &fake.lock);
	}
}

CUresult mark_poll(struct mark mark)
{
	demand(mark);
	if (mark.ns > fake.host_ns) {
		if (++this_thread.polls < POLLS_IN_A_WAIT)
			return CUDA_ERROR_NOT_READY;
		fake.host_ns = mark.ns;
		this_thread.polls = 0;
	}
	return has_run(mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult mark_wait(struct mark mark)
{
	demand(mark);
	fake.host_ns = max_u64(fake.host_ns, mark.ns);
	while (!has_run(mark) && !fake.sticky)
		pthread_cond_wait(&fake.progress, &fake.lock);
	return fake.sticky;
}

CUresult context_wait(CUcontext context)
{
	CUstream stream = fake.streams;

	while (stream && !fake.sticky) {
		bool busy = stream->context == context && stream->first;

		if (stream->context == context)
			mark_wait(mark_of(stream));
		/* The list may have changed during a wait. */
		stream = busy ? fake.streams : stream->next;
	}
	return fake.sticky;
}
