// SPDX-License-Identifier: MIT
#include "policy/residents.h"

static uint32_t index_of(const struct residents *residents, uint32_t page)
{
	return usage_of(residents->policy, page)->index;
}

static bool is_candidate(const struct residents *residents, uint32_t page)
{
	return index_of(residents, page) < residents->candidates;
}

static bool has_children(const struct residents *residents, uint32_t page)
{
	return residents->policy->kin && residents->policy->kin[page].children;
}

/* Swaps a page with the one at `to`. */
static inline void move(struct residents *residents, uint32_t page, uint32_t to)
{
	struct usage *usage = usage_of(residents->policy, page);
	uint32_t from = usage->index;
	struct resident other;

	if (from == to)
		return;
	other = residents->all[to];
	residents->all[to] = residents->all[from];
	residents->all[from] = other;
	usage_of(residents->policy, other.page)->index = from;
	usage->index = to;
}

static inline void nominate(struct residents *residents, uint32_t page)
{
	queue_append(&residents->by_age, residents->policy->nodes, page);
	move(residents, page, residents->candidates++);
}

static inline void withdraw(struct residents *residents, uint32_t page)
{
	queue_remove(&residents->by_age, residents->policy->nodes, page);
	move(residents, page, --residents->candidates);
}

void residents_park(struct residents *residents, uint32_t page)
{
	if (is_candidate(residents, page))
		withdraw(residents, page);
	move(residents, page, --residents->unparked);
}

void residents_unpark(struct residents *residents, uint32_t page)
{
	move(residents, page, residents->unparked++);
	if (!has_children(residents, page))
		nominate(residents, page);
}

void residents_add(struct residents *residents, uint32_t page)
{
	usage_of(residents->policy, page)->index = residents->count;
	residents->all[residents->count++] = (struct resident){ .page = page };
	residents_unpark(residents, page);
}

static bool waits_as_parent(const struct residents *residents, uint32_t page)
{
	return residents_find(residents, page) && !is_candidate(residents, page) &&
	       index_of(residents, page) < residents->unparked;
}

/* Returns the page's parent if that made it a candidate, or else NO_PAGE. */
static uint32_t leave_parent(struct residents *residents, uint32_t page)
{
	struct policy_kin *kin = residents->policy->kin;
	uint32_t parent = kin ? kin[page].counted_by : NO_PAGE;

	if (parent == NO_PAGE)
		return NO_PAGE;
	kin[page].counted_by = NO_PAGE;
	/* It is 0 already if the parent's history was wiped since. */
	kin[parent].children -= kin[parent].children > 0;
	if (kin[parent].children || !waits_as_parent(residents, parent))
		return NO_PAGE;
	nominate(residents, parent);
	return parent;
}

/* A parent that was last used on the way to its child is as old as that child. */
static void pass_age_on(struct residents *residents, uint32_t child, uint32_t parent)
{
	struct policy_node *nodes = residents->policy->nodes;
	uint32_t child_used = usage_of(residents->policy, child)->last_use;
	uint32_t parent_used = usage_of(residents->policy, parent)->last_use;

	if (!is_candidate(residents, child) || (int32_t)(parent_used - child_used) > 0)
		return;
	queue_remove(&residents->by_age, nodes, parent);
	queue_link(&residents->by_age, nodes, parent, nodes[child].next);
	queue_link(&residents->by_age, nodes, child, parent);
}

static void note_gap(struct residents *residents, uint32_t page)
{
	const struct policy_kin *kin = residents->policy->kin;

	if (!kin)
		return;
	if (page != residents->gap_start)
		residents->gap_end = page;
	residents->gap_start = kin[page].counted_by;
}

/* A released parent also lands at its child's index, where the sampler looks again. */
void residents_remove(struct residents *residents, uint32_t page)
{
	uint32_t parent;

	note_gap(residents, page);
	parent = leave_parent(residents, page);
	if (parent != NO_PAGE)
		pass_age_on(residents, page, parent);
	residents_park(residents, page);
	move(residents, page, --residents->count);
}

static bool closes_circle(const struct residents *residents, uint32_t page, uint32_t parent)
{
	if (!has_children(residents, page))
		return parent == page;
	/* Wiped histories can let a circle through, so the walk is bounded. */
	for (uint32_t steps = 0; steps < residents->count; steps++) {
		if (!residents_find(residents, parent) || parent == page)
			return parent == page;
		parent = residents->policy->kin[parent].counted_by;
	}
	return true;
}

void residents_set_parent(struct residents *residents, uint32_t page, uint32_t parent)
{
	/* A chain that outgrows the tier takes its own tail's room, and must not eat into its head.
	 */
	if (parent != NO_PAGE && parent == residents->gap_end &&
	    !residents_find(residents, parent) && residents_find(residents, residents->gap_start))
		parent = residents->gap_start;
	if (closes_circle(residents, page, parent))
		parent = NO_PAGE;
	leave_parent(residents, page);
	if (parent == NO_PAGE)
		return;
	residents->policy->kin[page].counted_by = parent;
	residents->policy->kin[parent].children++;
	if (residents_find(residents, parent) && is_candidate(residents, parent))
		withdraw(residents, parent);
}

uint32_t residents_last_parent(const struct residents *residents)
{
	for (uint32_t i = residents->unparked; i < residents->count; i++) {
		uint32_t parent = residents->policy->kin[residents->all[i].page].counted_by;

		if (waits_as_parent(residents, parent))
			return parent;
	}
	return residents->all[0].page;
}

void residents_review(struct residents *residents)
{
	uint32_t parents = residents->unparked - residents->candidates;
	uint32_t page;

	if (!parents)
		return;
	page = residents->all[residents->candidates + residents->next_to_review++ % parents].page;
	if (!has_children(residents, page))
		nominate(residents, page);
}
