/* SPDX-License-Identifier: MIT */
/* A queue of pages, threaded through their nodes' links. The head leaves first. */
#ifndef POLICY_QUEUE_H
#define POLICY_QUEUE_H

#include "policy/policy.h"

struct page_queue {
	uint32_t head;
	uint32_t tail;
};

#define EMPTY_QUEUE ((struct page_queue){ NO_PAGE, NO_PAGE })

/* `previous` and `next` are neighbours in the queue, or NO_PAGE for its ends. */
static inline void queue_link(struct page_queue *queue, struct policy_node *nodes,
			      uint32_t previous, uint32_t next)
{
	if (previous == NO_PAGE)
		queue->head = next;
	else
		nodes[previous].next = next;
	if (next == NO_PAGE)
		queue->tail = previous;
	else
		nodes[next].previous = previous;
}

static inline void queue_append(struct page_queue *queue, struct policy_node *nodes, uint32_t page)
{
	queue_link(queue, nodes, queue->tail, page);
	nodes[page].next = NO_PAGE;
	queue->tail = page;
}

static inline void queue_prepend(struct page_queue *queue, struct policy_node *nodes, uint32_t page)
{
	queue_link(queue, nodes, page, queue->head);
	nodes[page].previous = NO_PAGE;
	queue->head = page;
}

static inline void queue_remove(struct page_queue *queue, struct policy_node *nodes, uint32_t page)
{
	queue_link(queue, nodes, nodes[page].previous, nodes[page].next);
}

static inline void queue_move_to_tail(struct page_queue *queue, struct policy_node *nodes,
				      uint32_t page)
{
	queue_remove(queue, nodes, page);
	queue_append(queue, nodes, page);
}

/* For a policy whose victims are the heads of its queues. */
static inline struct outlook queue_foresee(struct policy *policy, uint32_t victim)
{
	uint32_t next = policy->nodes[victim].next;

	return (struct outlook){ next, next == NO_PAGE ? NO_PAGE : policy->nodes[next].next };
}

#endif
