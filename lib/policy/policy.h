/* SPDX-License-Identifier: MIT */
/*
 * An eviction policy orders the resident pages that it was given. It knows nothing of addresses
 * or holds. Several policies share one array of nodes, and a page belongs to one at a time.
 */
#ifndef POLICY_POLICY_H
#define POLICY_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define NO_PAGE UINT32_MAX

/* 20 bytes for every defined page in each tier, resident or not. */
struct policy_node {
	uint32_t previous; /* free for the policy's use while the page is resident */
	uint32_t next;
	uint32_t history[3]; /* zero for a new page, and kept across evictions */
};

/* The first two words of a node's history, as one number. */
static inline uint64_t history_read_wide(const struct policy_node *node)
{
	uint64_t value;

	memcpy(&value, node->history, sizeof(value));
	return value;
}

static inline void history_write_wide(struct policy_node *node, uint64_t value)
{
	memcpy(node->history, &value, sizeof(value));
}

/* A page's place in a prefix chain. A tier with no chains does without these. */
struct policy_kin {
	uint32_t parent;     /* as its owner last named it; the rest is for the policy */
	uint32_t counted_by; /* the parent that counts it while it is resident, or NO_PAGE */
	uint32_t children;   /* those that it counts; this is wiped with its history */
};

#define NO_KIN ((struct policy_kin){ NO_PAGE, NO_PAGE, 0 })

/* One use of a page. */
struct policy_use {
	uint32_t page;
	uint32_t size;	   /* in the unit of the capacity */
	uint32_t parent;   /* in a prefix chain, or NO_PAGE; it may have been forgotten since */
	float cost;	   /* of loading it again: positive, and comparable between pages */
	uint64_t next_use; /* only a replay knows it; UINT64_MAX for never */
};

struct policy_options {
	uint64_t seed;
	uint32_t spared_pages;
};

/* Two likely victims, whose records are worth fetching from memory. Either may be NO_PAGE. */
struct outlook {
	uint32_t near;
	uint32_t far; /* it will be the near one later */
};

/* Each policy's state starts with this. The owner keeps `nodes` to `capacity` current. */
struct policy {
	const struct policy_ops *ops;
	struct policy_node *nodes;
	struct policy_kin *kin; /* NULL while no page has had a parent */
	uint64_t capacity;
	/* Set by admit() and remove(): another page for which spares() has changed. */
	uint32_t flipped;
};

struct policy_ops {
	const char *name;
	bool needs_future; /* so it runs in a replay only */
	size_t bytes;	   /* of its state, which starts zeroed */

	/* Optional, both. The second frees what reserve() took. */
	void (*init)(struct policy *policy, const struct policy_options *options);
	void (*release)(struct policy *policy);
	/* Optional. Prepares for this many resident pages, since nothing below may fail. */
	int (*reserve)(struct policy *policy, size_t pages);

	/* A miss, after room was made for it. */
	void (*admit)(struct policy *policy, const struct policy_use *use);
	/* A hit. Optional. Never on a parked page: the owner unparks it first. */
	void (*touch)(struct policy *policy, const struct policy_use *use);
	/* The page to evict next, which stays until remove() or park(); or NO_PAGE. */
	uint32_t (*victim)(struct policy *policy);
	/* Optional. Asked before the victim is removed. */
	struct outlook (*foresee)(struct policy *policy, uint32_t victim);
	/* Any resident page that is not parked leaves: hole-making evicts out of turn too. */
	void (*remove)(struct policy *policy, uint32_t page, uint32_t size);

	/* The victim is in use. It is not offered again until unpark(). */
	void (*park)(struct policy *policy, uint32_t page, uint32_t size);
	void (*unpark)(struct policy *policy, uint32_t page);

	/* Optional. A resident page has been given another parent, or NO_PAGE. */
	void (*set_parent)(struct policy *policy, uint32_t page, uint32_t parent);
	/* Optional. True for a page that goes only when nothing else will do. */
	bool (*spares)(const struct policy *policy, uint32_t page);
};

extern const struct policy_ops policy_fifo, policy_lru, policy_pinned_recent_fifo, policy_s3fifo,
	policy_adaptive, policy_optimal;

/* NULL when memory runs out. */
struct policy *policy_create(const struct policy_ops *ops, const struct policy_options *options);
/* Accepts NULL. */
void policy_destroy(struct policy *policy);

/* -EINVAL lists the names. "schedule" is not among them: the cache builds it on "adaptive". */
int policy_find(const char *name, const struct policy_ops **ops);

#endif
