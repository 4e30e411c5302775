/* SPDX-License-Identifier: MIT */
/*
 * Steers the fake CUDA driver. A suite gets the table from fake_cuda() in support/device.h, and
 * needs no CUDA header. Every function is safe from any thread.
 *
 * Work is deferred. A stream runs only as far as a query, a synchronisation or another stream's
 * wait needs it to, and reads a copy's source only then. So the first query of unfinished work says
 * "not ready", and work that lacks a fence runs in the wrong order. Work that nobody asks about
 * starts after `patience_ms`. A host function may block: it holds up its own stream, and its GPU's
 * other host functions and calls that take or free memory.
 *
 * A graph's nodes run in an order that only its edges constrain, and that changes from launch to
 * launch. So launch it twice or more, and a missing edge gives wrong bytes.
 *
 * A copy of pageable memory blocks. Kernels run on the CPU: see doc/kernels.md.
 *
 * The CPU cannot read device addresses. Fresh memory reads as FAKE_CUDA_POISON. Freeing memory that
 * a queued copy uses aborts the process, as does all else that the real driver leaves undefined.
 *
 * A command is steered by its environment:
 *   FAKE_CUDA=gpus=2,no_vmm=1      fields of struct fake_cuda_config, as decimal numbers
 *   FAKE_CUDA_FAIL=cuMemCreate:3:2 the arguments of fail(), with * for any call
 *   FAKE_CUDA_LINK=25000000000     `real_link`; 25e9 and 25GB are the same
 *   FAKE_CUDA_REPORT=FILE          struct fake_cuda_stats is written there on exit, as JSON
 */
#ifndef FAKE_CUDA_CONTROL_H
#define FAKE_CUDA_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

#define FAKE_CUDA_POISON 0xa5

/*
 * The driver's own codes. ILLEGAL_ADDRESS is sticky: queued work is dropped, and every later call
 * fails. The library gets round INVALID_VALUE and NOT_SUPPORTED from a batch, by single copies.
 */
enum fake_cuda_error {
	FAKE_CUDA_INVALID_VALUE = 1,
	FAKE_CUDA_OUT_OF_MEMORY = 2,
	FAKE_CUDA_STUB_LIBRARY = 34,
	FAKE_CUDA_NO_DEVICE = 100,
	FAKE_CUDA_NOT_READY = 600,
	FAKE_CUDA_NOT_SUPPORTED = 801,
	FAKE_CUDA_ILLEGAL_ADDRESS = 700,
};

enum fake_cuda_order {
	FAKE_CUDA_SEEDED, /* deferred, but for one submission in four that starts at once */
	FAKE_CUDA_LAZY,	  /* all of it deferred, and with no limit to the patience */
	FAKE_CUDA_EAGER,  /* none of it deferred */
};

enum fake_cuda_copies {
	FAKE_CUDA_UPLOADS = 1 << 0,
	FAKE_CUDA_DOWNLOADS = 1 << 1,
	FAKE_CUDA_MOVES = 1 << 2,
};

/* Zero is the default. */
struct fake_cuda_config {
	uint64_t seed;
	uint64_t order;		   /* enum fake_cuda_order */
	uint64_t patience_ms;	   /* 20 */
	uint64_t version;	   /* 13000; 12080 has the older batch copy, and 12040 has none */
	uint64_t gpus;		   /* 1, and 8 at most */
	uint64_t memory_bytes;	   /* of each GPU: 16 GiB */
	uint64_t granularity;	   /* of virtual memory: 2 MiB; a power of two, 256 at least */
	uint64_t no_vmm;	   /* 1: reported as missing; 2: reported, but reserving fails */
	uint64_t no_batch;	   /* the batch copy's symbol is missing */
	uint64_t no_host_pointers; /* a batch faults on registered memory, as the device reports */
	uint64_t no_dma_buf;	   /* nor GPUDirect RDMA. 1: reported as missing; 2: only refused */
	uint64_t no_peers;	   /* no GPU can map the memory of another */
	uint64_t hasty_events; /* an event passes without waiting for kernels, as if no fence were
				  there */
	uint64_t lost_block;   /* the last block of a kernel does not run */
	uint64_t lost_edges; /* of a graph: 1, those to its forks; 2, those back, but for its end */
	uint64_t integrated; /* it reports that its memory is the host's */
	uint64_t largest_registration; /* bytes in one call; 1 refuses every one */
	uint64_t most_registered;      /* bytes in all */

	/*
	 * The model keeps a clock of its own, and nothing sleeps. Each direction of the link
	 * carries one copy at a time. The host's time moves by `call_ns` for each call that queues
	 * work, and jumps to an event's when a thread waits for it or keeps polling it. The figures
	 * are exact where one thread makes the calls; a second one that polls can only make them
	 * later. cuEventElapsedTime() reads this clock.
	 */
	uint64_t link_bytes_per_second;
	uint64_t call_ns;

	/*
	 * In place of the model: bytes a second, at which copies take real time. Nothing is
	 * deferred. Each direction serves one copy or batch at a time, as they become ready on any
	 * stream, and moves have an engine that is 25 times as fast. A kernel takes the link only
	 * for the host memory that it uses. cuEventElapsedTime() reads real time.
	 */
	uint64_t real_link;
	uint64_t copy_ns; /* 2000: added for each copy, in a batch too */
};

struct fake_cuda_stats {
	/* Alive now. */
	uint64_t resources; /* contexts, streams, events, modules, graphs and all kinds of memory */
	uint64_t streams;
	uint64_t events;
	uint64_t device_bytes;
	uint64_t pinned_bytes;
	uint64_t queued; /* copies, kernels, functions and waits that have not run */

	/* Since reset(). */
	uint64_t peak_device_bytes;
	uint64_t peak_pinned_bytes;
	uint64_t calls;	       /* all that fail(NULL, ...) counts */
	uint64_t failures;     /* that fail() caused */
	uint64_t memory_calls; /* that reserve, allocate, map, register or undo one of those */
	uint64_t context_syncs;
	uint64_t blocking_calls; /* synchronisations of any kind, and synchronous copies */
	uint64_t copies;	 /* each of a batch counts; a 2-D copy is one, and a kernel none */
	uint64_t pageable_copies;
	uint64_t batches;
	uint64_t largest_batch;
	uint64_t bytes_uploaded;
	uint64_t bytes_downloaded;
	uint64_t bytes_moved;
	uint64_t model_ns;  /* when all the work so far ends on the model's clock */
	uint64_t upload_ns; /* how much of that the link spent on uploads */
};

struct fake_cuda {
	/*
	 * Call it before opening a device. It replaces the configuration (NULL: the environment's)
	 * and clears counters, holds and failures, sticky ones too. What is alive stays counted.
	 */
	void (*reset)(const struct fake_cuda_config *config);
	struct fake_cuda_stats (*stats)(void);
	/* Calls since reset() of one function, named with no _v2: "cuEventCreate". */
	uint64_t (*calls)(const char *name);

	/*
	 * Fails the nth call from now of a function (1 is the next, 0 is every one), replacing any
	 * earlier order; an `error` of 0 only cancels that. NULL stands for any function but those
	 * that just set a thread's context or mode. A call that frees still frees when it fails.
	 * A name may have wildcards, as in "cuMemcpy*".
	 */
	void (*fail)(const char *name, uint64_t nth, int error);
	/* A sticky error now, as from a kernel of the application's. */
	void (*crash)(void);

	/* Stops a created stream before its next piece of work, or lets it go on. */
	void (*hold_stream)(uint64_t stream, bool held);
	/* Stops every stream at its next copy of these kinds. 0 lets them all go on. */
	void (*hold_copies)(unsigned int kinds);
	/* Blocks until all that is not held up has run. No host function may be blocked. */
	void (*run)(void);

	/* Queues a kernel that takes so long: on the model's clock, or really with `real_link`. */
	void (*compute)(uint64_t stream, uint64_t ns);
	/* Moves the host's time on the model's clock up to `ns`, and gives what it is then. */
	uint64_t (*wait_until)(uint64_t ns);

	/* A capture in the global mode. Ending it says whether it is still valid and is empty. */
	void (*begin_capture)(uint64_t stream);
	bool (*end_capture)(uint64_t stream);
};

extern const struct fake_cuda fake_cuda_control;
#define FAKE_CUDA_SYMBOL "fake_cuda_control"

#endif
