// SPDX-License-Identifier: MIT
/* Copies by a stream's thread, inside the sync bracket of each buffer that they touch. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "drv/drm/drm.h"

struct batch {
	struct drm *drm;
	int *dma_bufs;
	size_t dma_buf_count, dma_buf_capacity;
	size_t count;
	struct copy copies[];
};

static void free_batch(struct batch *batch)
{
	free(batch->dma_bufs);
	free(batch);
}

static int note_buffer(struct batch *batch, const struct drm_buffer *buffer)
{
	for (size_t i = batch->dma_buf_count; i--;) {
		if (batch->dma_bufs[i] == buffer->dma_buf)
			return 0;
	}
	return array_append(batch->dma_bufs, batch->dma_buf_count, batch->dma_buf_capacity,
			    buffer->dma_buf);
}

/* Needs the buffers' lock. */
static int note_range(struct batch *batch, uint64_t address, uint64_t bytes)
{
	const struct chunks *buffers = &batch->drm->buffers;
	int ret = 0;

	for (size_t i = chunks_from(buffers, address);
	     !ret && i < buffers->count && buffers->ranges[i].start < address + bytes; i++)
		ret = note_buffer(batch, buffers->ranges[i].owner);
	return ret;
}

static void note_failure(struct drm *drm, int code)
{
	pthread_rwlock_wrlock(&drm->copying);
	if (!drm->failed)
		error_save(&drm->failure, code);
	drm->failed = true;
	pthread_rwlock_unlock(&drm->copying);
}

static void run_batch(void *argument)
{
	struct batch *batch = argument;
	int ret;

	/* Once a failure has been reported, the memory may be gone. */
	pthread_rwlock_rdlock(&batch->drm->copying);
	ret = batch->drm->failed ? -EIO : 0;
	for (size_t i = 0; !ret && i < batch->dma_buf_count; i++)
		ret = dma_buf_begin(batch->dma_bufs[i], DRM_ACCESS);
	for (size_t i = 0; !ret && i < batch->count; i++)
		host_copy_now(&batch->copies[i]);
	for (size_t i = 0; !ret && i < batch->dma_buf_count; i++)
		ret = dma_buf_end(batch->dma_bufs[i], DRM_ACCESS);
	pthread_rwlock_unlock(&batch->drm->copying);
	if (ret)
		note_failure(batch->drm, ret);
	free_batch(batch);
}

int drm_stream_copy(void *state, uint64_t stream, enum direction direction,
		    const struct copy *copies, size_t count)
{
	struct batch *batch = malloc(sizeof(*batch) + count * sizeof(*copies));
	struct drm *drm = state;
	int ret = 0;

	(void)direction;
	if (!batch)
		return fail_no_memory();
	*batch = (struct batch){ .drm = drm, .count = count };
	memcpy(batch->copies, copies, count * sizeof(*copies));
	pthread_mutex_lock(&drm->buffers.lock);
	for (size_t i = 0; !ret && i < count; i++)
		ret = note_range(batch, copies[i].target, copies[i].bytes)
			      ?: note_range(batch, copies[i].source, copies[i].bytes);
	pthread_mutex_unlock(&drm->buffers.lock);
	if (!ret)
		ret = host_backend.stream_call(state, stream, run_batch, batch);
	if (ret)
		free_batch(batch);
	return ret;
}

/* A copy that failed has passed too, so the failure is looked at last. */
static int unless_failed(struct drm *drm, int passed)
{
	return passed > 0 && drm->failed ? error_restore(&drm->failure) : passed;
}

int drm_stream_query(void *state, uint64_t stream)
{
	return unless_failed(state, host_backend.stream_query(state, stream));
}

int drm_event_query(void *state, void *event)
{
	return unless_failed(state, host_backend.event_query(state, event));
}
