/* SPDX-License-Identifier: MIT */
/*
 * Plans: where each value of a graph lives, and when its weights move. A plan never changes, any
 * thread may use it, and the same graphs and options give the same plan.
 *
 * A pass is the forward graph's steps and then the backward graph's, numbered through; so are the
 * values. A backward input that bears a forward value's name is that value. To run a pass, take
 * each step in turn, the graphs' first and last steps too:
 *
 *  1. start its `starts`, ordered after the work of every earlier step, of earlier passes too;
 *  2. order what follows after the landing of its `needs`;
 *  3. run its operator.
 *
 * A load may start in one pass for use in the next. Unless the last pass ran to its end in this
 * arena, wait for any loads still running and start the plan's `carried` loads before step 0.
 */
#ifndef VRAMP_PLAN_H
#define VRAMP_PLAN_H

#include <vramp/graph.h>
#include <vramp/peak.h>

struct vramp_plan;

enum vramp_plan_flag {
	VRAMP_PLAN_KEEP_SHAPE_ONLY = 1 << 0, /* backward's shape-only inputs count as read */
	VRAMP_PLAN_NO_PREFETCH = 1 << 1,     /* move the fewest bytes, and overlap nothing */
};

struct vramp_plan_options {
	uint32_t size;
	uint32_t flags;
	uint64_t budget; /* for colour 0's arena and the resident weights. Default: no limit */
	/* As for vramp_pack(): */
	const char *algorithm;
	uint64_t capacity;
	uint64_t work_limit;
	/* Of every offset and size: a power of two up to 2^32; at least 256 if there are pages. */
	uint64_t alignment;
	/* How far loads run ahead of their use. Default: the most that one step loads. */
	uint64_t prefetch_bytes;
	/* Values to save beside those that backward reads. They last until the pass ends. */
	const char *const *keep;
	size_t keep_count;
	/* If it is a plan of the same structure, no value gets less room than it had there. */
	const struct vramp_plan *at_least;
};

/*
 * Plans finished graphs, computing on the calling thread; `backward` may be NULL.
 * -ENOSPC: the budget or the capacity is proved too small. -ETIME: it gave up on one of them.
 * With 0 and with those two, `*plan` is the caller's to close, and is valid: the smallest that was
 * found. Otherwise it is NULL.
 * -ENOENT: a name in `keep`. -EINVAL: two declarations of one value or page disagree.
 * -EOVERFLOW names the value. -E2BIG: more than VRAMP_MAX_BUFFERS slots. -ENOMEM.
 */
VRAMP_API int vramp_plan_create(const struct vramp_graph *forward,
				const struct vramp_graph *backward,
				const struct vramp_plan_options *options, struct vramp_plan **plan);

/* Takes another hold on the plan, for vramp_plan_close() to drop, and returns it. */
VRAMP_API struct vramp_plan *vramp_plan_hold(struct vramp_plan *plan);
VRAMP_API void vramp_plan_close(struct vramp_plan *plan);

/*
 * Whether the plan also serves these graphs. It compares them whole, with no hash, in one sweep
 * of memory; and at once if they are the plan's own.
 * -EINVAL: they differ in more than sizes, or in a page's size. -ENOSPC: a value outgrows its slot.
 */
VRAMP_API int vramp_plan_fits(const struct vramp_plan *plan, const struct vramp_graph *forward,
			      const struct vramp_graph *backward);

/* Arrays and names that the queries give are the plan's. A bad index fails with -EINVAL. */

struct vramp_plan_info {
	uint32_t size;
	uint32_t steps;
	uint32_t values;
	uint32_t slots;
	uint32_t forward_steps;	 /* backward's first step has this number */
	uint32_t forward_values; /* and its first value this */
	uint64_t alignment;	 /* that the arenas' bases need, and the resident weights' */
	uint64_t arena_bytes;	 /* of colour 0 */
	uint64_t resident_bytes; /* with padding; these and the arena are within the budget */
	uint64_t smallest_budget_bytes;
	uint64_t streamed_bytes;       /* loaded in each pass */
	uint64_t least_streamed_bytes; /* no plan within the budget loads less */
	const uint32_t *carried;       /* slots that hold a weight as a pass begins */
	size_t carried_count;
};

VRAMP_API int vramp_plan_info(const struct vramp_plan *plan, struct vramp_plan_info *info);

/* One colour's arena, or the sum over VRAMP_ALL_COLOURS. An unused colour has no bytes. */
VRAMP_API int vramp_plan_arena(const struct vramp_plan *plan, uint32_t colour,
			       struct vramp_packing_info *info);

/* The trace of the arenas, with steps for time, and of the resident weights. */
VRAMP_API const struct vramp_heap *vramp_plan_heap(const struct vramp_plan *plan);

struct vramp_step {
	uint32_t size;
	uint32_t reserved;
	const char *op; /* NULL at a graph's first and last step */
	/* Values in the node's order; VRAMP_NO_VALUE for a shape-only input. */
	const uint32_t *inputs;
	const uint32_t *outputs;
	/* Slots. A load starts once in a pass, and may be needed at several steps. */
	const uint32_t *starts; /* the most urgent first */
	const uint32_t *needs;
	uint32_t input_count;
	uint32_t output_count;
	uint32_t start_count;
	uint32_t need_count;
};

VRAMP_API int vramp_plan_step(const struct vramp_plan *plan, uint32_t index,
			      struct vramp_step *step);

enum vramp_slot_flag {
	VRAMP_SLOT_LOAD = 1 << 0,   /* `page` is loaded into it, starting at `first` */
	VRAMP_SLOT_BLAMED = 1 << 1, /* one of those that together cannot fit the capacity */
};

/*
 * A stay in an arena: of a value that an operator writes, or of one load of a weight. Those of
 * colour 0 are numbered last.
 */
struct vramp_slot {
	uint32_t size;
	uint32_t flags;
	uint32_t value;
	uint32_t colour;
	uint32_t first;
	uint32_t last; /* inclusive; below `first` if it lasts into the next pass */
	uint64_t offset;
	uint64_t bytes; /* with padding */
	uint64_t alignment;
	struct vramp_key page;
	uint64_t page_bytes;
};

VRAMP_API int vramp_plan_slot(const struct vramp_plan *plan, uint32_t index,
			      struct vramp_slot *slot);

enum vramp_place {
	VRAMP_PLACE_ARENA,    /* at `offset` in its colour's arena */
	VRAMP_PLACE_STREAMED, /* a weight, at `offset` in colour 0's arena at the step asked for */
	VRAMP_PLACE_RESIDENT, /* a weight: pinned, or at `offset` in a block of `resident_bytes` */
	VRAMP_PLACE_UNUSED,   /* a weight that nothing reads */
	VRAMP_PLACE_INPUT,    /* in the caller's memory */
	VRAMP_PLACE_OUTPUT,   /* output storage, in the caller's memory */
	VRAMP_PLACE_ALIAS, /* wherever its operator puts it: in a source, or the caller's memory */
};

enum vramp_placement_flag {
	VRAMP_PLACEMENT_SAVED = 1 << 0, /* backward reads it, or `keep` names it */
};

struct vramp_placement {
	uint32_t size;
	uint32_t place; /* enum vramp_place */
	uint32_t flags;
	uint32_t value;	 /* the one asked for, or the earlier one of the same name or page */
	uint32_t source; /* an alias's only source, or VRAMP_NO_VALUE */
	uint32_t colour;
	uint32_t first; /* its lifetime in the pass; inclusive */
	uint32_t last;
	const char *name;
	uint64_t offset;
	uint64_t bytes; /* as declared */
	uint64_t room;	/* set aside for it; 0 where the plan does not place it */
	uint64_t alignment;
	struct vramp_key page;
};

/* `step` matters only for a streamed weight: it picks the slot in use then, or else the next. */
VRAMP_API int vramp_plan_value(const struct vramp_plan *plan, uint32_t value, uint32_t step,
			       struct vramp_placement *placement);

/* Looks in the forward graph, and then in the backward graph. -ENOENT. */
VRAMP_API int vramp_plan_find(const struct vramp_plan *plan, const char *name, uint32_t *value);

#endif
