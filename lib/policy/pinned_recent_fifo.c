// SPDX-License-Identifier: MIT
/*
 * FIFO that spares its newest residents. Parking reorders the queue, so the order of arrival is a
 * second list, threaded through the nodes' history.
 */
#include "policy/fifo.h"

enum history_word {
	OLDER,
	NEWER,
	SPARED
};

struct recent_fifo {
	struct fifo fifo;
	uint32_t newest;
	uint32_t oldest_spared;
	uint32_t vacancies; /* how many more pages could be spared */
};

static void recent_init(struct policy *policy, const struct policy_options *options)
{
	struct recent_fifo *recent = (struct recent_fifo *)policy;

	recent->fifo.queue = EMPTY_QUEUE;
	recent->newest = NO_PAGE;
	recent->oldest_spared = NO_PAGE;
	recent->vacancies = options->spared_pages ? options->spared_pages : 1;
}

static void recent_admit(struct policy *policy, const struct policy_use *use)
{
	struct recent_fifo *recent = (struct recent_fifo *)policy;
	uint32_t *history = policy->nodes[use->page].history;

	fifo_admit(policy, use);
	policy->flipped = recent->vacancies ? NO_PAGE : recent->oldest_spared;
	history[OLDER] = recent->newest;
	history[NEWER] = NO_PAGE;
	history[SPARED] = true;
	if (recent->newest == NO_PAGE)
		recent->oldest_spared = use->page;
	else
		policy->nodes[recent->newest].history[NEWER] = use->page;
	recent->newest = use->page;

	if (recent->vacancies) {
		recent->vacancies--;
		return;
	}
	history = policy->nodes[recent->oldest_spared].history;
	history[SPARED] = false;
	recent->oldest_spared = history[NEWER];
}

/* Gives the place of a spared page that is leaving to the newest page that has none. */
static void pass_place_on(struct recent_fifo *recent, uint32_t page)
{
	struct policy_node *nodes = recent->fifo.policy.nodes;
	uint32_t heir = nodes[recent->oldest_spared].history[OLDER];

	if (heir != NO_PAGE) {
		nodes[heir].history[SPARED] = true;
		recent->oldest_spared = recent->fifo.policy.flipped = heir;
		return;
	}
	recent->vacancies++;
	if (page == recent->oldest_spared)
		recent->oldest_spared = nodes[page].history[NEWER];
}

static void recent_remove(struct policy *policy, uint32_t page, uint32_t size)
{
	struct recent_fifo *recent = (struct recent_fifo *)policy;
	const uint32_t *history = policy->nodes[page].history;

	fifo_remove(policy, page, size);
	policy->flipped = NO_PAGE;
	if (history[SPARED])
		pass_place_on(recent, page);
	if (history[OLDER] != NO_PAGE)
		policy->nodes[history[OLDER]].history[NEWER] = history[NEWER];
	if (history[NEWER] == NO_PAGE)
		recent->newest = history[OLDER];
	else
		policy->nodes[history[NEWER]].history[OLDER] = history[OLDER];
}

static bool recent_spares(const struct policy *policy, uint32_t page)
{
	return policy->nodes[page].history[SPARED];
}

const struct policy_ops policy_pinned_recent_fifo = {
	.name = "pinned-recent-fifo",
	.bytes = sizeof(struct recent_fifo),
	.init = recent_init,
	.admit = recent_admit,
	.victim = fifo_victim,
	.foresee = queue_foresee,
	.remove = recent_remove,
	.park = fifo_remove,
	.unpark = fifo_unpark,
	.spares = recent_spares,
};
