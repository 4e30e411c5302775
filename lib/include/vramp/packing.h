/* SPDX-License-Identifier: MIT */
/*
 * Packing: offsets for buffers with known lifetimes, so that those live together share no byte.
 * It is pure computation, and the same input gives the same plan on every machine.
 */
#ifndef VRAMP_PACKING_H
#define VRAMP_PACKING_H

#include <vramp/common.h>

/* In one call. Sizes, padding and the highest fixed offset must also sum to less than 2^63. */
#define VRAMP_MAX_BUFFERS 1000000
#define VRAMP_MAX_GAPS 1000000

#define VRAMP_ALL_COLOURS UINT32_MAX

/* During [lower, upper) a buffer takes only its own bytes [from, to): none if they are equal. */
struct vramp_gap {
	int64_t lower;
	int64_t upper;
	int64_t from;
	int64_t to;
};

enum vramp_buffer_flag {
	VRAMP_BUFFER_FIXED = 1 << 0, /* it must lie at `offset` */
};

/* One with no bytes or no lifetime is in nobody's way, but still lies inside the arena. */
struct vramp_buffer {
	const char *name; /* for messages; NULL gives its index */
	int64_t lower;	  /* live during [lower, upper) */
	int64_t upper;
	int64_t bytes;
	int64_t alignment;	      /* of the offset: any positive number. Default: 1 */
	int64_t offset;		      /* with VRAMP_BUFFER_FIXED */
	const struct vramp_gap *gaps; /* inside the lifetime, in order and apart */
	uint32_t gap_count;
	uint32_t colour; /* the memory space: each has an arena of its own, from offset 0 */
	uint32_t flags;
	uint32_t reserved;
};

struct vramp_pack_options {
	uint32_t size;
	uint32_t flags;	       /* none yet */
	const char *algorithm; /* "portfolio" (the default), "bump", "greedy" or "groups" */
	uint64_t capacity;     /* of each arena: stop at the first fit. Default: no limit */
	/*
	 * What the portfolio may spend on bettering its first plan, in steps of very roughly a
	 * nanosecond. The default grows with the count of buffers, and is larger with a capacity.
	 */
	uint64_t work_limit;
};

struct vramp_packing;

/*
 * Plans the buffers, computing on the calling thread for up to the work limit, and checks the plan.
 * -ENOSPC: they cannot fit the capacity, which is proved; vramp_packing_blame() says which.
 * -ETIME: it gave up, with no plan that fits and no proof that there is none.
 * With 0 and with those two, `*packing` is the caller's to close, and holds a valid plan: the
 * lowest that was found. Otherwise it is NULL.
 * -EINVAL and -EOVERFLOW name the buffer at fault. -E2BIG: too many buffers or gaps. -ENOMEM.
 */
VRAMP_API int vramp_pack(const struct vramp_buffer *buffers, size_t count, size_t buffer_size,
			 const struct vramp_pack_options *options, struct vramp_packing **packing);

VRAMP_API void vramp_packing_close(struct vramp_packing *packing);

struct vramp_packing_info {
	uint32_t size;
	uint32_t optimal; /* 1 if it is proved that no plan is lower */
	/* The most bytes live at once, or the end of a buffer if that is higher. */
	uint64_t lower_bound_bytes;
	uint64_t arena_bytes;
	uint64_t work; /* steps spent */
};

/* Of one colour's arena, or summed over VRAMP_ALL_COLOURS. -ENOENT: no buffer has that colour. */
VRAMP_API int vramp_packing_info(const struct vramp_packing *packing, uint32_t colour,
				 struct vramp_packing_info *info);

/* These arrays belong to the packing. There is an offset for each buffer, in their order. */
VRAMP_API const uint64_t *vramp_packing_offsets(const struct vramp_packing *packing);
/* The colours in use, ascending. */
VRAMP_API const uint32_t *vramp_packing_colours(const struct vramp_packing *packing, size_t *count);
/* After -ENOSPC: the indexes, ascending, of buffers that cannot fit even without the others. */
VRAMP_API const uint32_t *vramp_packing_blame(const struct vramp_packing *packing, size_t *count);

/*
 * Checks a plan from anywhere, in O(n log n). Each arena holds `capacity` bytes, which may be
 * VRAMP_NO_LIMIT. -EINVAL names the buffers that overlap, or the one that is misaligned, off its
 * fixed offset or past the capacity. The buffers themselves are refused as by vramp_pack().
 */
VRAMP_API int vramp_pack_check(const struct vramp_buffer *buffers, size_t count, size_t buffer_size,
			       const uint64_t *offsets, uint64_t capacity);

enum vramp_temporary_flag {
	VRAMP_TEMPORARY_OVERLAID = 1 << 0, /* never in use with another such, so all start at 0 */
};

/* An arena that was planned alone, and its place once combined with others of its colour. */
struct vramp_temporary {
	uint64_t bytes;
	uint64_t alignment; /* of its base. Default: 1 */
	uint32_t colour;
	uint32_t flags;
	uint64_t allocation;	   /* out: numbered from 0 in order of first use */
	uint64_t allocation_bytes; /* out: the size of all of that allocation */
	uint64_t base;		   /* out: to be added to its buffers' offsets */
};

/*
 * Lays each colour's temporaries end to end, in order. One that would bring an allocation to
 * `limit` bytes, before padding, starts another; 0 sets no limit.
 * -EOVERFLOW: an allocation reaches 2^63 bytes. -E2BIG: more than VRAMP_MAX_BUFFERS. -ENOMEM.
 */
VRAMP_API int vramp_pack_combine(struct vramp_temporary *temporaries, size_t count,
				 size_t temporary_size, uint64_t limit);

#endif
