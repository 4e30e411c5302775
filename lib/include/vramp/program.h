/* SPDX-License-Identifier: MIT */
/*
 * Programs: plans that run on a cache, which keeps those prepared most recently.
 *
 * A program takes its arena and pins its resident weights at its first run. For as long as a caller
 * holds it, every pass then has the same addresses. One that nobody holds keeps its memory until
 * another program needs the room, or until it leaves the cache.
 */
#ifndef VRAMP_PROGRAM_H
#define VRAMP_PROGRAM_H

#include <vramp/cache.h>
#include <vramp/plan.h>

struct vramp_program;
struct vramp_run;

/* It is compared whole, and its meaning is the caller's. */
struct vramp_program_key {
	uint64_t id;
	uint64_t scope;	  /* such as a model's instance, or a thread that runs its own copy */
	uint64_t variant; /* such as the graph mode and the dispatch key */
};

enum vramp_program_flag {
	/* Fail where the key's program does not serve the graphs or the options. */
	VRAMP_PROGRAM_NO_REPLAN = 1 << 0,
};

struct vramp_program_options {
	uint32_t size;
	uint32_t flags;
	/* Here the default budget is the cache's device budget, and `at_least` must be NULL. */
	const struct vramp_plan_options *plan;
};

/*
 * Gives the key's program if it serves these graphs and options. Otherwise it plans on the calling
 * thread, and the new program takes the key; holders of the old one may still run that. A new plan
 * for the same structure adds `keep` to the old one's and, budget allowing, shrinks no slot.
 * It fails as vramp_plan_create() does, and then changes nothing. With VRAMP_PROGRAM_NO_REPLAN,
 * -ENOSPC names a value that outgrows its slot, and -EINVAL is any other difference.
 */
VRAMP_API int vramp_program_prepare(struct vramp_cache *cache, struct vramp_program_key key,
				    const struct vramp_graph *forward,
				    const struct vramp_graph *backward,
				    const struct vramp_program_options *options,
				    struct vramp_program **program);

/* Counts as a use, and never creates an entry. -ENOENT. */
VRAMP_API int vramp_program_lookup(struct vramp_cache *cache, struct vramp_program_key key,
				   struct vramp_program **program);

/* Drops the hold that one of the two above gave. The cache cannot close while any remains. */
VRAMP_API void vramp_program_close(struct vramp_program *program);

/* The program's. It numbers the steps and the values. */
VRAMP_API const struct vramp_plan *vramp_program_plan(const struct vramp_program *program);

/* How many programs the cache keeps; the least recently used go first. The default is 64. */
VRAMP_API int vramp_programs_set_limit(struct vramp_cache *cache, size_t limit);

/* Drops them all. One that is held lives on until it is closed. */
VRAMP_API int vramp_programs_clear(struct vramp_cache *cache);

struct vramp_programs_stats {
	uint32_t size;
	uint32_t reserved;
	uint64_t programs;
	uint64_t limit;
	uint64_t hits;	  /* prepares that planned nothing */
	uint64_t misses;  /* prepares that added a key */
	uint64_t replans; /* prepares that replaced a key's program */
	uint64_t evictions;
};

VRAMP_API int vramp_programs_stats(struct vramp_cache *cache, struct vramp_programs_stats *stats);

struct vramp_program_pin_options {
	uint32_t size;
	uint32_t timeout_ms;
	/* If the program has no memory yet, it leaves so much of the device to others in one piece.
	 */
	uint64_t spare_bytes;
};

/*
 * Makes its passes fit to be captured in CUDA graphs, uploads and all: it takes the program's
 * memory, and pins every weight that streams in the host tier. That lasts until its last handle is
 * closed, which frees both. So keep one for as long as a graph, and until its launches have run
 * or vramp_program_launched() has been told of them. No change of budget takes that memory away.
 * It blocks, and fails as vramp_run_begin() does. -ENOSPC gives either tier's shortfall.
 */
VRAMP_API int vramp_program_pin(struct vramp_program *program,
				const struct vramp_program_pin_options *options);

/*
 * -ESTALE: the device budget has changed since it was pinned. Its graphs are still safe, but have
 * the old budget's plan. -EINVAL: it is not pinned. It makes no call to the driver.
 */
VRAMP_API int vramp_program_check(const struct vramp_program *program);

/*
 * Optional, after a graph has been launched. It counts the graph's `bytes` of uploads, and has the
 * program's next pass and its closing follow the work on the stream, which may be VRAMP_NO_STREAM.
 * -EINVAL: it is not pinned. -EPERM: the stream is being captured.
 */
VRAMP_API int vramp_program_launched(struct vramp_program *program, uint64_t stream,
				     uint64_t bytes);

struct vramp_run_options {
	uint32_t size;
	uint32_t timeout_ms; /* for the beginning, and for each step that waits */
	uint64_t stream;     /* that the operators run on */
	/* The caller's arenas for colours 1, 2 and so on, sized by vramp_plan_arena(). */
	const uint64_t *colour_bases;
	size_t colour_count;
};

/*
 * Begins a pass, ordered after the program's last. A run holds its program, and one thread at a
 * time uses it. It blocks to take the program's memory, and for a last pass on another stream.
 * On a stream that is being captured it pins the program, and a failure leaves the capture valid.
 * -EBUSY: the program is running. -ENOENT, -EINVAL: a weight's page is not defined as the graph
 * declares it, or a colour has no base. It also fails as vramp_pin() does.
 */
VRAMP_API int vramp_run_begin(struct vramp_program *program,
			      const struct vramp_run_options *options, struct vramp_run **run);

/*
 * Call it before queueing a step's operator, with steps in ascending order; those left out are
 * taken to have no work. It starts the loads that are due, blocks until the uploads of the step's
 * weights are queued, and orders the stream after them.
 * `addresses` receives the step's inputs' and then its outputs'. It is 0 for a shape-only input and
 * for what the plan does not place: the caller's inputs, output storage and aliases.
 * -ERANGE: `capacity` is too small. -EPERM: the step moves weights, the stream is being captured
 * and the program is not pinned. -EBUSY: an earlier pass is in another capture, which has not
 * ended. After those, -ETIMEDOUT and -EAGAIN, the step may be tried again. After a failed read,
 * such as -ESTALE or -EIO, end the run. In a pinned program's pass, a capture may begin or end
 * between any two steps.
 */
VRAMP_API int vramp_run_step(struct vramp_run *run, uint32_t step, uint64_t *addresses,
			     size_t capacity);

/* A value's address, such as a saved one's; 0 for a streamed weight and as above. */
VRAMP_API int vramp_run_address(const struct vramp_run *run, uint32_t value, uint64_t *address);

/* The bytes of uploads that the run's steps have put into captures so far. */
VRAMP_API int vramp_run_captured(const struct vramp_run *run, uint64_t *bytes);

/*
 * Ends a pass, at any step, once its work is queued. It does not wait for that work.
 * -EIO: the device has failed, and the run has ended. After any other failure, such as -EPERM as
 * from vramp_release(), it goes on. A pinned program's may end during a capture. If some of it was
 * not captured, the stream must then outlive the cache's next call, as for vramp_release_later().
 */
VRAMP_API int vramp_run_end(struct vramp_run *run);

#endif
