/* SPDX-License-Identifier: MIT */
/* The fake driver's insides. One lock covers all of it, and is held unless a comment says not. */
#ifndef FAKE_CUDA_FAKE_H
#define FAKE_CUDA_FAKE_H

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "base/clock.h"
#include "base/numbers.h"
#include "drv/cuda/scatter_kernel.h"
#include "tests/fake-cuda/control.h"

#define MOST_GPUS 8

/* As the bits of enum fake_cuda_copies. */
enum {
	UPLOAD,
	DOWNLOAD,
	MOVE,
	DIRECTIONS
};

struct CUctx_st {
	unsigned int retained;
	bool closing;
	bool in_host_function; /* they run one at a time */
	uint64_t device_bytes;
	uint64_t link_ns[DIRECTIONS];	   /* when each is next free on the model's clock */
	uint64_t link_free_at[DIRECTIONS]; /* and in real time */
	CUstream legacy;
};

/* A point in a stream. With no stream it has always passed. */
struct mark {
	CUstream stream;
	uint64_t number;
	uint64_t ns;
};

/* A range of addresses that the driver knows. */
struct block {
	enum block_kind {
		RESERVED,
		MAPPED,
		ALLOCATED,
		HOST_ALLOCATED,
		REGISTERED
	} kind;
	uint64_t address;
	uint64_t bytes;
	struct physical *physical; /* of device memory alone */
	unsigned int open_to;	   /* a bit for each GPU that may use it */
	uint64_t users;		   /* copies that are queued, and kernels that are running */
};

struct piece {
	char *target;
	char *source;
	uint64_t bytes;
	struct block *blocks[2]; /* NULL for pageable memory */
};

struct launch {
	CUfunction function;
	unsigned int blocks;
	unsigned int threads;
	_Alignas(16) char argument[];
};

struct work {
	enum work_kind {
		WORK_COPY,
		WORK_CALL,
		WORK_KERNEL, /* it owns a struct launch */
		WORK_WAIT,
		WORK_DROPPED
	} kind;
	uint64_t number;
	uint64_t queued_at;
	uint64_t impatient_at;
	uint64_t real_ns; /* of a copy on its link, or of a wait that stands for a kernel */
	struct work *next;
	void *owned; /* freed with it */

	bool copies; /* a copy, or the scatter kernel */
	int direction;
	struct piece *pieces;
	size_t piece_count;
	CUhostFn function;
	void *argument;
	struct mark awaited;
};

/* Nodes are numbered from the graph's beginning, which is 0, and follow only earlier ones. */
struct node {
	enum node_kind {
		NODE_EDGES, /* it has no work, and is no node to the caller */
		NODE_COPY,
		NODE_KERNEL,
		NODE_CALL,
		NODE_COMPUTE
	} kind;
	size_t after[2];
	size_t lane; /* which of the captured streams; 0 began the capture */
	void *owned; /* a copy's or a kernel's description */
	CUhostFn function;
	void *argument;
	uint64_t ns;
};

struct CUgraph_st {
	struct node *nodes;
	size_t count;
	size_t lanes;
	size_t executables; /* that share it */
};

/* Never freed, as events go on naming it. */
struct capture {
	uint64_t id;
	CUstreamCaptureStatus status;
	CUstreamCaptureMode mode;
	pthread_t thread;
	CUstream origin;
	CUgraph graph;
	size_t calls; /* that it has taken in */
	struct capture *next;
};

/* Streams and events are never freed, so that a dead handle is always recognised. */
struct CUstream_st {
	uint64_t magic;
	CUcontext context;
	bool blocking; /* in step with the legacy stream */
	bool held;
	struct capture *capture;
	size_t lane, tip; /* in that: its next work follows the node `tip` */

	pthread_cond_t wake;
	struct work *first;
	struct work *last;
	uint64_t queued;
	uint64_t demanded;
	uint64_t done;
	uint64_t ns;
	uint64_t *ends;	    /* when each piece of work that is done ended, in real time */
	uint64_t let_go_at; /* after its last hold */
	CUstream next;
};

struct fake {
	pthread_mutex_t lock;
	pthread_cond_t progress;
	struct fake_cuda_config config;
	struct fake_cuda_stats stats;
	uint64_t random;
	_Atomic pid_t owner; /* the process that called cuInit() */
	CUresult sticky;
	struct CUctx_st contexts[MOST_GPUS];
	CUstream streams; /* those with a thread */
	unsigned int held_copies;
	uint64_t host_ns;
};

struct thread_state {
	CUcontext contexts[16];
	unsigned int depth;
	CUstreamCaptureMode mode;
	bool in_host_function;
	unsigned int polls;
	CUstream streams[MOST_GPUS];
};

extern struct fake fake;
extern _Thread_local struct thread_state this_thread;

/* call.c */

enum call_flag {
	BEFORE_INIT = 1 << 0,
	THREAD_ONLY = 1 << 1, /* failing "any call" passes it by */
	CONTEXT = 1 << 2,
	UNSAFE = 1 << 3,      /* during a capture */
	ACTS_ANYWAY = 1 << 4, /* though it fails to order or with a sticky error */
	MEMORY = 1 << 5,
	BLOCKS = 1 << 6,
	QUEUES = 1 << 7,
	MAY_WAIT = 1 << 8, /* for the device, which hangs a test that is holding a stream up */
};

struct call {
	CUresult error;
	bool goes_on;
};

struct call call_enter(const char *name, unsigned int flags);
void call_leave(struct call *call);

/* Opens every function of the driver, and holds the lock until it returns. */
#define ENTER(name, flags)                                                                         \
	struct call call __attribute__((cleanup(call_leave))) = call_enter(name, flags);           \
	if (!call.goes_on)                                                                         \
	return call.error

void calls_reset(void);
uint64_t calls_count(const char *name);
void calls_fail(const char *name, uint64_t nth, CUresult error);

_Noreturn void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *must_allocate(size_t count, size_t size);

/* context.c */
CUcontext current_context(void);

/* symbols.c */
bool is_function(const char *name);

/* memory.c */
struct block *block_at(uint64_t address);
/* To the GPU of the current context. */
bool block_is_open(const struct block *block);
/* Whether any of these bytes are in a block or a reservation. */
bool is_known_memory(uint64_t address, uint64_t bytes);
/* Where the bytes of a block really are. */
char *block_bytes(struct block *block, uint64_t address, uint64_t bytes);

/* stream.c */
CUstream stream_new(bool blocking);
/* Its thread ends once its work has run. */
void stream_retire(CUstream stream);
CUstream stream_of(CUstream handle);
/* Gives the stream to queue on; or NULL, with an error or because the work is to be captured. */
CUstream stream_for_work(CUstream handle, CUresult *error);
void stream_call(CUstream stream, CUhostFn function, void *argument);
/* The first signature of cuStreamGetCaptureInfo(), which cuda.h no longer declares. */
__attribute__((visibility("default"))) CUresult
capture_info_10010(CUstream stream, CUstreamCaptureStatus *status,
		   cuuint64_t *id) __asm__("cuStreamGetCaptureInfo");

/* launch.c */
struct launch *launch_copy(const struct launch *launch, const void *argument);
/* Takes the launch. */
void launch_submit(CUstream stream, struct launch *launch);
/* Lets go of the lock while the kernel runs. Gives its end in real time. */
uint64_t launch_run(const struct launch *launch, uint64_t start);

/* capture.c */
void capture_begin(CUstream stream, CUstreamCaptureMode mode);
/* Takes what the node owns. */
void capture_add(CUstream stream, struct node node);
/* A wait across the edge of a capture, or within one, for an event of `capture`, or of none. */
CUresult capture_follow(CUstream stream, struct capture *capture, size_t tip);
/* Invalidates it, unless it is NULL or has ended, and passes the error on. */
CUresult capture_spoil(struct capture *capture, CUresult error);
/* Those of a context; with NULL, those that forbid this thread an unsafe call. Were there any? */
bool captures_spoil(CUcontext context);
/* `graph` may be NULL. */
CUresult capture_end(struct capture *capture, CUgraph *graph);

/* graph.c */
size_t graph_add(CUgraph graph, struct node node);
void graph_free(CUgraph graph);

/* engine.c */
void engine_start(CUstream stream);
/* Takes the work, which lasts so long on the model's clock. */
void engine_submit(CUstream stream, struct work *work, uint64_t ns);
/* A kernel that only takes time. */
void engine_compute(CUstream stream, uint64_t ns);
void engine_follow(CUstream stream, struct mark mark);
void engine_wake(void);
void engine_crash(CUresult error);
/* These four let go of the lock while they wait. */
void engine_run(void);
void host_function_wait(CUcontext context);
CUresult mark_wait(struct mark mark);
CUresult context_wait(CUcontext context);
struct mark mark_of(CUstream stream);
CUresult mark_poll(struct mark mark);

/* timeline.c. Times are those of clock_now(). */
/* What so many copies, of so many bytes in all, take of their link: a copy's `real_ns`. */
uint64_t timeline_link_ns(int direction, uint64_t bytes, uint64_t copies);
/* Of a mark that has passed. */
uint64_t timeline_end(struct mark mark);
/* Of the stream's first work, once it may run. */
uint64_t timeline_start(CUstream stream, const struct work *work);
/* Takes the link's next turn, and gives the end of that. */
uint64_t timeline_use_link(CUcontext context, int direction, uint64_t start, uint64_t ns);
/* Lets go of the lock until the first work's end, and notes it. */
void timeline_finish(CUstream stream, uint64_t end);

#define STREAM_ALIVE UINT64_C(0x73747265616d)

/* copy.c */
struct copies;
void copy_replay(CUstream stream, const struct copies *copies);
/* Has a launch held, counted and checked as a batch is. Gives its time on the model's clock. */
uint64_t copy_by_kernel(struct work *work, const struct scatter_job *job);
/* The signature of CUDA 12.8 has the name that cuda.h now defines as the newer one's. */
__attribute__((visibility("default"))) CUresult
batch_copy_12080(CUdeviceptr *targets, CUdeviceptr *sources, size_t *sizes, size_t count,
		 CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count,
		 size_t *failed, CUstream stream) __asm__("cuMemcpyBatchAsync");

#endif
