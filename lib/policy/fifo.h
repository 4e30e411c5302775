/* SPDX-License-Identifier: MIT */
/* The operations of "fifo", for the policies that differ from it in only a few. */
#ifndef POLICY_FIFO_H
#define POLICY_FIFO_H

#include "policy/queue.h"

struct fifo {
	struct policy policy;
	struct page_queue queue;
};

static inline struct page_queue *fifo_queue(struct policy *policy)
{
	return &((struct fifo *)policy)->queue;
}

void fifo_admit(struct policy *policy, const struct policy_use *use);
uint32_t fifo_victim(struct policy *policy);
void fifo_remove(struct policy *policy, uint32_t page, uint32_t size);
void fifo_unpark(struct policy *policy, uint32_t page);

#endif
