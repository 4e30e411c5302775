/* SPDX-License-Identifier: MIT */
/* Brings each exchange to the node that has its slot. A lone server is a node that has them all. */
#ifndef STORE_REDIS_CLUSTER_H
#define STORE_REDIS_CLUSTER_H

#include "store/redis/node.h"

#define MOST_NODES 2048

struct cluster {
	struct node_setting setting;
	struct node *nodes[MOST_NODES]; /* the first is the URL's */
	size_t node_count;
	struct node *owners[SLOT_COUNT];

	struct exchange_list paused; /* while their slots move */
	uint64_t resume_at;

	/* Asks some node for the map of slots. */
	struct exchange survey;
	bool surveying, surveyed, map_is_stale;
	int survey_status;
	size_t next_to_ask;
	uint64_t survey_at; /* the earliest time for the next */

	struct pollfd events[MOST_NODES * CONNECTIONS + 1];
};

/* The caller has zeroed it, and filled in the setting. */
int cluster_init(struct cluster *cluster);
void cluster_destroy(struct cluster *cluster);

void cluster_send(struct cluster *cluster, struct exchange *exchange);
/* One whose node is not down, if there is any. */
uint16_t cluster_live_slot(const struct cluster *cluster);
/* From the outcome of CLUSTER SLOTS. */
void cluster_learn(struct cluster *cluster, const struct exchange *survey);
/* Ends every exchange. */
void cluster_abort(struct cluster *cluster);

/* Waits for the nodes, for `fd` to be readable or for the deadline, and does what can be done. */
void cluster_poll(struct cluster *cluster, int fd, uint64_t deadline);
/* The next exchange that has ended, or NULL. One with a status comes with its message. */
struct exchange *cluster_take(struct cluster *cluster);

#endif
