// SPDX-License-Identifier: MIT
/* Takes pieces from their loads' queues to the device. All of it runs on the worker. */
#include <sched.h>
#include <stdlib.h>

#include "base/staging.h"
#include "drv/mapping.h"
#include "drv/pipeline-private.h"

/*
 * Disks end reads in bursts. If all the staging landed at once and went up behind one fence, disk
 * and link would take turns; so at most half is filling, and a fence covers about an eighth.
 */
#define FILLING_SHARE 2
#define FENCE_SHARE 8
/* Bounds the reads that skip staging, and with it how long an urgent one queues at the disk. */
#define IN_PLACE_LIMIT (MOST_STAGING / FILLING_SHARE)
#define URGENT_PIECES 32
/* Arranging this much costs less than handing it to another thread. */
#define INLINE_BYTES (64 * KIB)

static struct piece *piece_of(struct job *job)
{
	return (struct piece *)job;
}

static struct job *job_of(struct piece *piece)
{
	return &piece->read.request.job;
}

static void run_arrange(struct job *job)
{
	piece_arrange(piece_of(job));
}

static unsigned int count_processors(void)
{
	cpu_set_t allowed;

	/* It fails only where there are more than a set can hold. */
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return CPU_SETSIZE;
	return CPU_COUNT(&allowed);
}

static void register_slots(struct pipeline *pipeline)
{
	const struct staging *staging = &pipeline->staging;
	struct iovec buffers[MAX_SLOTS];

	for (unsigned int i = 0; i < staging->slot_count; i++)
		buffers[i] = (struct iovec){ staging->slots[i].memory, staging->slot_bytes };
	reader_set_buffers(&pipeline->reader, buffers, staging->slot_count);
}

int flow_open(struct pipeline *pipeline, struct vramp_device *device)
{
	int ret = reader_open(&pipeline->reader, pipeline->options.io, pipeline->bell,
			      &pipeline->fallbacks);

	if (!ret)
		ret = thread_pool_open(count_processors(), run_arrange, pipeline->bell,
				       &pipeline->arrangers);
	if (!ret)
		ret = staging_open(&pipeline->staging, device, pipeline->options.staging_bytes);
	if (!ret)
		register_slots(pipeline);
	return ret;
}

void flow_close(struct pipeline *pipeline)
{
	reader_close(&pipeline->reader);
	thread_pool_close(pipeline->arrangers);
	staging_close(&pipeline->staging);
}

int flow_resize(struct pipeline *pipeline, uint64_t bytes)
{
	struct error error;

	/* A registration would keep the old pages, and go on reading into them. */
	reader_set_buffers(&pipeline->reader, NULL, 0);
	error_save(&error, staging_resize(&pipeline->staging, bytes));
	register_slots(pipeline);
	return error_restore(&error);
}

bool flow_is_idle(const struct pipeline *pipeline)
{
	return !pipeline->busy_count;
}

static struct piece *take_piece(struct pipeline *pipeline, uint64_t room, bool urgent)
{
	struct piece *piece = pipeline->spare_count
				      ? pipeline->spare_pieces[--pipeline->spare_count]
				      : &pipeline->pieces[pipeline->busy_count];

	pipeline->busy_count++;
	piece_begin(piece, room, urgent);
	return piece;
}

static void free_piece(struct pipeline *pipeline, struct piece *piece)
{
	if (piece->slot)
		staging_release(&pipeline->staging, piece->slot);
	pipeline->spare_pieces[pipeline->spare_count++] = piece;
	pipeline->busy_count--;
}

void flow_retire(struct pipeline *pipeline)
{
	struct job_queue *uploading = &pipeline->uploading;

	/* After a device error all of it is free, since nothing more is written there. */
	while (uploading->first &&
	       copy_stream_passed(pipeline->uploads, piece_of(uploading->first)->fence))
		free_piece(pipeline, piece_of(job_pop(uploading)));
}

void load_stop(struct pipeline *pipeline, struct load *load)
{
	if (load->queued)
		load_queue_remove(&pipeline->waiting[load->urgent], load);
	load->queued = false;
	if (!load->parts_running)
		load_queue_append(&pipeline->finished, load);
}

/* True if the piece took all the rest of the load. */
static bool cut_load(struct pipeline *pipeline, struct piece *piece, struct load *load)
{
	piece_cut(piece, load);
	if (!load_is_cut(load))
		return false;
	load_stop(pipeline, load);
	return true;
}

static struct piece *cut_in_place(struct pipeline *pipeline, struct load *load)
{
	uint64_t blocks = load_device_blocks(load), target = load->device + load->page_cut;
	struct piece *piece =
		take_piece(pipeline, min_u64(blocks ?: LARGEST_SLOT, LARGEST_SLOT), load->urgent);

	cut_load(pipeline, piece, load);
	piece->on_device = blocks;
	piece_place(piece, blocks ? pointer_to(target) : NULL);
	return piece;
}

/* A read is not ordered on the copy stream. Until it may go to the device, staging serves. */
static struct load *first_waiting(struct pipeline *pipeline, const struct load_queue *queue)
{
	struct load *load = queue->first;

	if (load && load->device && pipeline->device_takes_reads)
		load->device_is_open =
			copy_stream_passed(pipeline->uploads, load->earlier_fence) > 0;
	return load;
}

static struct piece *cut_staged(struct pipeline *pipeline, struct load *load)
{
	struct staging *staging = &pipeline->staging;
	struct load_queue *queue = &pipeline->waiting[load->urgent];
	uint64_t wanted = min_u64(load_wanted_room(load), staging->slot_bytes);
	struct slot *slot = staging_find(staging, wanted, load->urgent);
	struct piece *piece;

	if (!slot)
		return NULL;
	piece = take_piece(pipeline, staging->slot_bytes - slot->used, load->urgent);
	while (cut_load(pipeline, piece, load)) {
		load = first_waiting(pipeline, queue);
		if (!load || load_skips_staging(load))
			break;
	}
	piece->slot = slot;
	piece->read.fixed_buffer = (int)(slot - staging->slots);
	piece_place(piece, staging_take(slot, piece_staging_bytes(piece)));
	return piece;
}

static bool may_start(const struct pipeline *pipeline, const struct load *load)
{
	bool staged = !load_skips_staging(load);
	uint64_t limit =
		staged ? staging_bytes(&pipeline->staging) / FILLING_SHARE : IN_PLACE_LIMIT;

	return pipeline->busy_count < PIECE_COUNT - (load->urgent ? 0 : URGENT_PIECES) &&
	       pipeline->filling_bytes[load->urgent][staged] < limit;
}

static uint64_t *filling_bytes(struct pipeline *pipeline, const struct piece *piece)
{
	return &pipeline->filling_bytes[piece->read.urgent][piece->slot != NULL];
}

static struct piece *cut_next(struct pipeline *pipeline, bool *waits)
{
	struct piece *piece = NULL;
	struct load *load;

	pthread_mutex_lock(&pipeline->lock);
	load = first_waiting(pipeline, &pipeline->waiting[true])
		       ?: first_waiting(pipeline, &pipeline->waiting[false]);
	if (load && may_start(pipeline, load))
		piece = load_skips_staging(load) ? cut_in_place(pipeline, load)
						 : cut_staged(pipeline, load);
	pthread_mutex_unlock(&pipeline->lock);
	*waits = load;
	return piece;
}

static void arrange(struct pipeline *pipeline, struct piece *piece)
{
	if (piece_arrange_bytes(piece) > INLINE_BYTES) {
		thread_pool_post(pipeline->arrangers, job_of(piece), piece->read.urgent);
		return;
	}
	piece_arrange(piece);
	job_push(&pipeline->landed, job_of(piece));
}

/* Gives the load this thread's error, unless it has one. It has a part running. */
static void fail_load(struct pipeline *pipeline, struct load *load, int code)
{
	pthread_mutex_lock(&pipeline->lock);
	if (!load->status) {
		load->status = code;
		load->error = malloc(sizeof(*load->error));
		if (load->error)
			error_save(load->error, code);
		load_stop(pipeline, load);
	}
	pthread_mutex_unlock(&pipeline->lock);
}

/* Once the device has failed, an upload whose fence is lost may still read the piece's memory. */
static bool refuse_after_failure(struct pipeline *pipeline, struct piece *piece)
{
	int status = copy_stream_passed(pipeline->uploads, 0);

	if (status > 0)
		return false;
	for (size_t i = 0; i < piece->part_count; i++)
		fail_load(pipeline, piece->parts[i].load, status);
	job_push(&pipeline->landed, job_of(piece));
	return true;
}

bool flow_start(struct pipeline *pipeline)
{
	struct piece *piece;
	bool waits;

	while ((piece = cut_next(pipeline, &waits))) {
		*filling_bytes(pipeline, piece) += piece_bytes(piece);
		if (refuse_after_failure(pipeline, piece))
			continue;
		if (piece->read.file)
			reader_submit(&pipeline->reader, &piece->read);
		else
			arrange(pipeline, piece);
	}
	return waits;
}

static void account_read(struct pipeline *pipeline, const struct piece *piece, int status)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < piece->part_count; i++) {
		const struct part *part = &piece->parts[i];

		if (part->extent->file && status)
			fail_load(pipeline, part->load, status);
		else if (part->extent->file)
			bytes += part_bytes(part);
	}
	pipeline->bytes_read += bytes;
	if (piece->read.request.direct)
		pipeline->bytes_read_direct += bytes;
}

static bool collect_reads(struct pipeline *pipeline)
{
	struct job_queue ended = { 0 };
	bool again = reader_advance(&pipeline->reader, &ended);
	const struct vramp_file *unchanged = NULL;
	struct job *job;

	while ((job = job_pop(&ended))) {
		struct piece *piece = piece_of(job);
		const struct read *read = &piece->read;
		/* All of these had ended before the first check, so it vouches for the others. */
		int status = read->error || read->file != unchanged ? read_check(read) : 0;

		unchanged = status ? NULL : read->file;
		account_read(pipeline, piece, status);
		arrange(pipeline, piece);
	}
	return again;
}

/* Only the worker changes the status of a load that has started. */
static bool is_uploaded(const struct part *part)
{
	return part->load->device && !part->load->status;
}

static size_t list_uploads(struct piece *piece, struct copy *copies)
{
	size_t count = 0;

	for (size_t i = 0; i < piece->part_count; i++) {
		const struct part *part = &piece->parts[i];

		if (piece->on_device || !is_uploaded(part))
			continue;
		copies[count++] = (struct copy){ part->load->device + part->page_offset,
						 (uintptr_t)part->packed, part_bytes(part) };
		piece->staging_is_read |= !part->load->host;
	}
	return count;
}

static void end_parts(struct pipeline *pipeline, struct piece *piece, uint64_t fence, int status)
{
	for (size_t i = 0; status && i < piece->part_count; i++)
		if (is_uploaded(&piece->parts[i]))
			fail_load(pipeline, piece->parts[i].load, status);

	pthread_mutex_lock(&pipeline->lock);
	for (size_t i = 0; i < piece->part_count; i++) {
		struct load *load = piece->parts[i].load;

		if (load->device)
			load->fence = max_u64(load->fence, fence);
		if (!--load->parts_running && !load->queued)
			load_stop(pipeline, load);
	}
	pthread_mutex_unlock(&pipeline->lock);
}

static void upload_batch(struct pipeline *pipeline)
{
	uint64_t limit = staging_bytes(&pipeline->staging) / FENCE_SHARE;
	struct job_queue batch = { 0 };
	uint64_t fence = 0;
	size_t count = 0;
	struct job *job;
	int status = 0;

	for (uint64_t held = 0; held < limit && (job = job_pop(&pipeline->landed));) {
		count += list_uploads(piece_of(job), pipeline->copies + count);
		if (piece_of(job)->staging_is_read)
			held += piece_bytes(piece_of(job));
		job_push(&batch, job);
	}
	if (count)
		status = copy_stream_submit(pipeline->uploads, COPY_UPLOAD, pipeline->copies, count,
					    &fence);

	while ((job = job_pop(&batch))) {
		struct piece *piece = piece_of(job);

		end_parts(pipeline, piece, fence, status);
		*filling_bytes(pipeline, piece) -= piece_bytes(piece);
		piece->fence = fence;
		if (piece->staging_is_read)
			job_push(&pipeline->uploading, job);
		else
			free_piece(pipeline, piece);
	}
	if (pipeline->uploading.first && !staging_is_pinned(&pipeline->staging))
		fallback_take(&pipeline->fallbacks, VRAMP_FALLBACK_PAGEABLE, NULL, 0);
}

bool flow_land(struct pipeline *pipeline, bool *again)
{
	*again = collect_reads(pipeline);
	thread_pool_collect(pipeline->arrangers, &pipeline->landed);
	if (!pipeline->landed.first)
		return false;
	while (pipeline->landed.first)
		upload_batch(pipeline);
	return true;
}
