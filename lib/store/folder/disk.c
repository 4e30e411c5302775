// SPDX-License-Identifier: MIT
#include "store/folder/disk.h"

#include "store/checksum.h"

#define CALL_BYTES MIB
/* Summing this much costs less than handing it to another thread. */
#define INLINE_BYTES (64 * KIB)
#define SUMMERS 4
#define MAX_RETRIES 100
/*
 * A call weighs its bytes and this much more. Reads beyond what keeps a disk busy only end together
 * and later, while the threads that sum and copy them stand idle.
 */
#define CALL_WEIGHT (256 * KIB)
#define MOST_READ_WEIGHT (20 * MIB)

_Static_assert(2 * DISK_DEPTH <= READER_DEPTH, "the back end takes both directions at once");

static struct direction *direction_of(struct disk *disk, const struct transfer *transfer)
{
	return &disk->directions[transfer->op->action == STORE_WRITE];
}

static void sum(struct job *job)
{
	struct transfer *transfer = (struct transfer *)job;
	const struct store_op *op = transfer->op;

	transfer->checksum = checksum_of(op->data, op->bytes, checksum_seed(op->key, op->bytes));
}

static void start_sum(struct disk *disk, struct transfer *transfer)
{
	transfer->summed = true;
	if (transfer->op->bytes <= INLINE_BYTES) {
		sum(&transfer->job);
		return;
	}
	transfer->unfinished++;
	thread_pool_post(disk->summers, &transfer->job, transfer->op->action == STORE_READ);
}

static void finish_part(struct disk *disk, struct transfer *transfer)
{
	if (!--transfer->unfinished && !transfer->summed && !transfer->error)
		start_sum(disk, transfer);
	if (!transfer->unfinished)
		job_push(&disk->ended, &transfer->job);
}

static void submit(struct disk *disk, struct call *call)
{
	call->request.direct = disk->direct;
	disk->reader.backend->submit(disk->reader.state, &call->request);
}

static void ask_for_more(struct disk *disk, struct direction *direction)
{
	struct transfer *transfer = direction->asking;

	while (transfer->run < transfer->entry->piece_count && !transfer->error) {
		const struct extent *run = &transfer->entry->pieces[transfer->run].extent;
		uint64_t left = run->blocks * STORE_BLOCK - transfer->asked_of_run;
		bool is_full =
			transfer->op->action == STORE_READ && direction->weight >= MOST_READ_WEIGHT;
		struct call *call =
			is_full ? NULL : (struct call *)job_pop(&direction->spare_calls);

		if (!call)
			return;
		*call = (struct call){
			.request = { .fd = disk->files->data_fd,
				     .fixed_buffer = NO_FIXED_BUFFER,
				     .buffer = transfer->op->data + transfer->asked,
				     .offset = run->start * STORE_BLOCK + transfer->asked_of_run,
				     .bytes = min_u64(left, CALL_BYTES),
				     .write = transfer->op->action == STORE_WRITE,
				     .urgent = transfer->op->action == STORE_READ },
			.transfer = transfer,
			.weight = min_u64(left, CALL_BYTES) + CALL_WEIGHT,
		};
		direction->weight += call->weight;
		transfer->unfinished++;
		transfer->asked += call->request.bytes;
		transfer->asked_of_run += call->request.bytes;
		if (left <= CALL_BYTES) {
			transfer->run++;
			transfer->asked_of_run = 0;
		}
		submit(disk, call);
	}
	direction->asking = NULL;
	finish_part(disk, transfer);
}

bool disk_has_room(const struct disk *disk, enum store_action action)
{
	const struct direction *direction = &disk->directions[action == STORE_WRITE];

	return !direction->asking && direction->spare_transfers.first;
}

void disk_start(struct disk *disk, struct entry *entry)
{
	struct direction *direction = &disk->directions[entry->op->action == STORE_WRITE];
	struct transfer *transfer = (struct transfer *)job_pop(&direction->spare_transfers);

	*transfer = (struct transfer){ .entry = entry, .op = entry->op, .unfinished = 1 };
	if (entry->op->action == STORE_WRITE)
		start_sum(disk, transfer);
	direction->asking = transfer;
	ask_for_more(disk, direction);
}

static void give_up_direct(struct disk *disk, int refusal)
{
	files_set_direct(disk->files, false);
	disk->direct = false;
	fallback_take(&disk->fallbacks, VRAMP_FALLBACK_NO_DIRECT, disk->files->path, refusal);
}

/* Takes in a call's result. True if there is more to ask for. */
static bool must_resume(struct disk *disk, struct call *call)
{
	struct request *request = &call->request;
	int result = request->result;

	if (result >= STORE_BLOCK) {
		uint32_t done = align_down(result, STORE_BLOCK);

		request->buffer += done;
		request->offset += done;
		request->bytes -= done;
		return request->bytes;
	}
	/* Some file systems accept O_DIRECT at open, and refuse it or this memory now. */
	if (request->direct && refuses_direct(result)) {
		give_up_direct(disk, result);
		return true;
	}
	if ((result == -EINTR || result == -EAGAIN) && ++call->retries <= MAX_RETRIES)
		return true;
	if (result >= 0)
		result = request->write ? -ENOSPC : -ENODATA;
	call->transfer->error = result;
	return false;
}

bool disk_advance(struct disk *disk)
{
	struct job_queue calls = { 0 }, sums = { 0 };
	bool again = disk->reader.backend->advance(disk->reader.state, &calls);
	struct job *job;

	while ((job = job_pop(&calls))) {
		struct call *call = (struct call *)job;

		again = true;
		if (must_resume(disk, call)) {
			submit(disk, call);
			continue;
		}
		direction_of(disk, call->transfer)->weight -= call->weight;
		job_push(&direction_of(disk, call->transfer)->spare_calls, job);
		finish_part(disk, call->transfer);
	}
	thread_pool_collect(disk->summers, &sums);
	while ((job = job_pop(&sums)))
		finish_part(disk, (struct transfer *)job);
	for (size_t i = 0; i < ARRAY_SIZE(disk->directions); i++) {
		if (disk->directions[i].asking)
			ask_for_more(disk, &disk->directions[i]);
	}
	return again;
}

const struct transfer *disk_next_ended(struct disk *disk)
{
	struct transfer *transfer = (struct transfer *)job_pop(&disk->ended);

	if (transfer)
		job_push(&direction_of(disk, transfer)->spare_transfers, &transfer->job);
	return transfer;
}

int disk_open(struct disk *disk, const struct files *files, const struct store_options *options,
	      int bell)
{
	int refusal = files_set_direct(files, true);
	int ret;

	disk->files = files;
	disk->fallbacks.logger = *options->logger;
	disk->direct = true;
	if (refusal)
		give_up_direct(disk, refusal);
	for (size_t i = 0; i < ARRAY_SIZE(disk->directions); i++) {
		struct direction *direction = &disk->directions[i];

		for (size_t j = 0; j < DISK_DEPTH; j++) {
			job_push(&direction->spare_transfers, &direction->transfers[j].job);
			job_push(&direction->spare_calls, &direction->calls[j].request.job);
		}
	}
	ret = reader_open(&disk->reader, options->io, bell, &disk->fallbacks);
	return ret ? ret : thread_pool_open(SUMMERS, sum, bell, &disk->summers);
}

void disk_close(struct disk *disk)
{
	thread_pool_close(disk->summers);
	reader_close(&disk->reader);
}
