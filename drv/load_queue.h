/* SPDX-License-Identifier: MIT */
/* Loads in order of arrival, any of which may leave. All zero is empty. */
#ifndef DRV_LOAD_QUEUE_H
#define DRV_LOAD_QUEUE_H

#include "drv/pipeline.h"

struct load_queue {
	struct load *first;
	struct load *last;
};

static inline void load_queue_append(struct load_queue *queue, struct load *load)
{
	load->next = NULL;
	load->previous = queue->last;
	*(queue->last ? &queue->last->next : &queue->first) = load;
	queue->last = load;
}

static inline void load_queue_remove(struct load_queue *queue, struct load *load)
{
	*(load->previous ? &load->previous->next : &queue->first) = load->next;
	*(load->next ? &load->next->previous : &queue->last) = load->previous;
}

#endif
