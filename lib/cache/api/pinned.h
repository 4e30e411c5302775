/* SPDX-License-Identifier: MIT */
/*
 * A workspace whose weights are all pinned in the host tier. Its passes need nothing of the host
 * once they are queued, and carry nothing over to the next, so they can be captured and launched
 * again unseen. These take the place of workspace.h's calls for a pass, and have the same rules.
 */
#ifndef CACHE_API_PINNED_H
#define CACHE_API_PINNED_H

#include "cache/api/workspace.h"

/* Outside a pass, and until it is closed. It fails as vramp_pin() does, and is then as it was. */
int workspace_pin(struct workspace *workspace, uint32_t timeout_ms);

int pinned_begin(struct workspace *workspace, uint64_t stream, uint32_t timeout_ms);
/* Before a step's starts and needs. */
int pinned_enter_step(struct workspace *workspace);
int pinned_start(struct workspace *workspace, uint32_t index);
/*
 * It does not block, unless the pass has no stream. `is_late`: the step was left out, so a graph in
 * its place may be uploading the weight too, and this upload follows that.
 */
int pinned_need(struct workspace *workspace, uint32_t index, bool is_late);
int pinned_end(struct workspace *workspace);

/* A graph that uploads so many bytes has been launched. Any thread may say so, during a pass too.
 */
int pinned_launched(struct workspace *workspace, uint64_t stream, uint64_t bytes);

#endif
