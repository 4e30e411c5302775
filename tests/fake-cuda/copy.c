// SPDX-License-Identifier: MIT
/*
 * Copies are checked and given their real addresses when queued, and read only when they run.
 * With pageable memory they block as far as NVIDIA's "API synchronization behavior" allows: a
 * download until it is done, and an upload until its stream is idle and its source is staged.
 */
#include <inttypes.h>

#include "tests/fake-cuda/fake.h"
#include "tests/support/random.h"

#define COPY_CALL (CONTEXT | QUEUES)
/* A real driver has crashed on a batch of 51,828. */
#define LARGEST_BATCH 32768

/* One call's, as a graph keeps them. */
struct copies {
	int direction;
	size_t count;
	struct {
		uint64_t target, source, bytes;
		bool is_pageable;
	} each[];
};

static bool on_device(uint64_t address)
{
	struct block *block = block_at(address);

	return block && block->physical;
}

/* Only mappings join up. Pageable memory is whatever the driver does not know. */
static bool is_valid(uint64_t address, uint64_t bytes, bool device)
{
	struct block *block = block_at(address);
	uint64_t end = address + bytes;

	if (!block)
		return !device && address && !is_known_memory(address, bytes);
	while (block && block_is_open(block) && !!block->physical == device) {
		if (block->address + block->bytes >= end)
			return true;
		if (block->kind != MAPPED)
			return false;
		block = block_at(block->address + block->bytes);
	}
	return false;
}

static bool is_valid_copy(int direction, uint64_t target, uint64_t source, uint64_t bytes)
{
	if (target < source + bytes && source < target + bytes)
		violation("a copy of %" PRIu64 " bytes to %#" PRIx64 " overlaps itself", bytes,
			  target);
	return is_valid(target, bytes, direction != DOWNLOAD) &&
	       is_valid(source, bytes, direction != UPLOAD);
}

static uint64_t room_in(const struct block *block, uint64_t address)
{
	return block ? block->address + block->bytes - address : UINT64_MAX;
}

static char *use(struct block *block, uint64_t address, uint64_t bytes)
{
	if (!block)
		return (char *)address;
	block->users++;
	return block_bytes(block, address, bytes);
}

static void add_pieces(struct work *work, uint64_t target, uint64_t source, uint64_t bytes)
{
	while (bytes) {
		struct block *to = block_at(target), *from = block_at(source);
		uint64_t step = min_u64(bytes, min_u64(room_in(to, target), room_in(from, source)));

		if (!work->piece_count || is_power_of_two(work->piece_count)) {
			work->pieces = reallocarray(work->pieces, max_u64(2 * work->piece_count, 1),
						    sizeof(struct piece));
			if (!work->pieces)
				violation("out of memory");
		}
		work->pieces[work->piece_count++] = (struct piece){
			use(to, target, step), use(from, source, step), step, { to, from }
		};
		target += step;
		source += step;
		bytes -= step;
	}
}

static void shuffle(struct work *work)
{
	for (size_t count = work->piece_count; count > 1; count--) {
		size_t other = random_below(&fake.random, count);
		struct piece last = work->pieces[count - 1];

		work->pieces[count - 1] = work->pieces[other];
		work->pieces[other] = last;
	}
}

static void stage_pageable_sources(struct work *work, uint64_t bytes)
{
	char *next = work->owned = must_allocate(bytes, 1);

	for (struct piece *piece = work->pieces; piece < work->pieces + work->piece_count;
	     piece++) {
		if (piece->blocks[1])
			continue;
		piece->source = memcpy(next, piece->source, piece->bytes);
		next += piece->bytes;
	}
}

static uint64_t copy_account(int direction, uint64_t bytes)
{
	uint64_t *totals[] = { &fake.stats.bytes_uploaded, &fake.stats.bytes_downloaded,
			       &fake.stats.bytes_moved };
	uint64_t rate = fake.config.link_bytes_per_second;

	*totals[direction] += bytes;
	return rate && direction != MOVE ? (unsigned __int128)bytes * SECOND / rate : 0;
}

static bool is_pageable(uint64_t target, uint64_t source)
{
	return !block_at(target) || !block_at(source);
}

static struct work *new_copy(int direction)
{
	struct work *work = must_allocate(1, sizeof(*work));

	*work = (struct work){ .kind = WORK_COPY, .copies = true, .direction = direction };
	return work;
}

static void submit_copy(CUstream stream, struct work *work, uint64_t bytes, size_t descriptors)
{
	shuffle(work);
	fake.stats.copies += descriptors;
	work->real_ns = timeline_link_ns(work->direction, bytes, descriptors);
	engine_submit(stream, work, copy_account(work->direction, bytes));
}

static void capture_copies(CUstream stream, int direction, const CUdeviceptr *targets,
			   const CUdeviceptr *sources, const size_t *sizes, size_t count)
{
	struct copies *copies = must_allocate(1, sizeof(*copies) + count * sizeof(*copies->each));

	*copies = (struct copies){ direction, count };
	for (size_t i = 0; i < count; i++)
		copies->each[i] = (typeof(*copies->each)){ targets[i], sources[i], sizes[i],
							   is_pageable(targets[i], sources[i]) };
	capture_add(stream, (struct node){ .kind = NODE_COPY, .owned = copies });
}

void copy_replay(CUstream stream, const struct copies *copies)
{
	struct work *work = new_copy(copies->direction);
	uint64_t bytes = 0;

	for (size_t i = 0; i < copies->count; i++) {
		typeof(*copies->each) copy = copies->each[i];

		if (!is_valid_copy(copies->direction, copy.target, copy.source, copy.bytes) ||
		    is_pageable(copy.target, copy.source) != copy.is_pageable)
			violation("a graph copies from %#" PRIx64 " to %#" PRIx64
				  ", and one has been freed or unregistered",
				  copy.source, copy.target);
		add_pieces(work, copy.target, copy.source, copy.bytes);
		fake.stats.pageable_copies += copy.is_pageable;
		bytes += copy.bytes;
	}
	submit_copy(stream, work, bytes, 1);
}

/* The rows of a 2-D copy have one descriptor between them. */
static CUresult queue_copies(CUstream handle, int direction, const CUdeviceptr *targets,
			     const CUdeviceptr *sources, const size_t *sizes, size_t count,
			     size_t descriptors)
{
	uint64_t bytes = 0, pageable = 0;
	struct work *work;
	CUstream stream;
	CUresult error;

	for (size_t i = 0; i < count; i++) {
		if (!is_valid_copy(direction, targets[i], sources[i], sizes[i]))
			return CUDA_ERROR_INVALID_VALUE;
		pageable += is_pageable(targets[i], sources[i]);
	}
	stream = stream_for_work(handle, &error);
	if (!stream && !error)
		capture_copies(stream_of(handle), direction, targets, sources, sizes, count);
	if (!stream)
		return error;
	if (pageable && direction == UPLOAD && mark_wait(mark_of(stream)))
		return fake.sticky;
	work = new_copy(direction);
	for (size_t i = 0; i < count; i++) {
		add_pieces(work, targets[i], sources[i], sizes[i]);
		bytes += sizes[i];
	}
	if (pageable && direction == UPLOAD)
		stage_pageable_sources(work, bytes);
	fake.stats.pageable_copies += pageable;
	submit_copy(stream, work, bytes, descriptors);
	return pageable && direction == DOWNLOAD ? mark_wait(mark_of(stream)) : CUDA_SUCCESS;
}

static CUresult queue_copy(CUstream stream, int direction, CUdeviceptr target, CUdeviceptr source,
			   size_t bytes)
{
	return bytes ? queue_copies(stream, direction, &target, &source, &bytes, 1, 1)
		     : CUDA_SUCCESS;
}

static CUresult copy_now(int direction, CUdeviceptr target, CUdeviceptr source, size_t bytes)
{
	CUresult error = queue_copy(NULL, direction, target, source, bytes);

	return error ? error : mark_wait(mark_of(stream_of(NULL)));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream)
{
	ENTER("cuMemcpyHtoDAsync", COPY_CALL);
	return queue_copy(stream, UPLOAD, target, (uintptr_t)source, bytes);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream stream)
{
	ENTER("cuMemcpyDtoHAsync", COPY_CALL);
	return queue_copy(stream, DOWNLOAD, (uintptr_t)target, source, bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream)
{
	ENTER("cuMemcpyDtoDAsync", COPY_CALL);
	return queue_copy(stream, MOVE, target, source, bytes);
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t bytes)
{
	ENTER("cuMemcpyHtoD", COPY_CALL | UNSAFE | BLOCKS);
	return copy_now(UPLOAD, target, (uintptr_t)source, bytes);
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t bytes)
{
	ENTER("cuMemcpyDtoH", COPY_CALL | UNSAFE | BLOCKS);
	return copy_now(DOWNLOAD, (uintptr_t)target, source, bytes);
}

/* All the rows, and the gaps between them, must be in one allocation, or all pageable. */
static bool are_valid_rows(uint64_t address, uint64_t pitch, const CUDA_MEMCPY2D *copy)
{
	uint64_t bytes = (copy->Height - 1) * pitch + copy->WidthInBytes;
	struct block *block = block_at(address);

	if (pitch < copy->WidthInBytes || pitch > INT32_MAX)
		return false;
	return block ? bytes <= room_in(block, address) : !is_known_memory(address, bytes);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream)
{
	bool from_host = copy->srcMemoryType == CU_MEMORYTYPE_HOST;
	bool to_host = copy->dstMemoryType == CU_MEMORYTYPE_HOST;
	uint64_t source = from_host ? (uintptr_t)copy->srcHost : copy->srcDevice;
	uint64_t target = to_host ? (uintptr_t)copy->dstHost : copy->dstDevice;
	CUdeviceptr *targets, *sources;
	CUresult error;
	size_t *sizes;

	ENTER("cuMemcpy2DAsync", COPY_CALL);
	if (from_host == to_host ||
	    (from_host ? copy->dstMemoryType : copy->srcMemoryType) != CU_MEMORYTYPE_DEVICE ||
	    copy->srcXInBytes || copy->srcY || copy->dstXInBytes || copy->dstY)
		violation("only 2-D copies between host and device, with no offsets, are modelled");
	if (!copy->WidthInBytes || !copy->Height)
		return CUDA_SUCCESS;
	if (!are_valid_rows(target, copy->dstPitch, copy) ||
	    !are_valid_rows(source, copy->srcPitch, copy))
		return CUDA_ERROR_INVALID_VALUE;
	targets = must_allocate(copy->Height, sizeof(*targets));
	sources = must_allocate(copy->Height, sizeof(*sources));
	sizes = must_allocate(copy->Height, sizeof(*sizes));
	for (size_t row = 0; row < copy->Height; row++) {
		targets[row] = target + row * copy->dstPitch;
		sources[row] = source + row * copy->srcPitch;
		sizes[row] = copy->WidthInBytes;
	}
	error = queue_copies(stream, from_host ? UPLOAD : DOWNLOAD, targets, sources, sizes,
			     copy->Height, 1);
	free(targets);
	free(sources);
	free(sizes);
	return error;
}

struct access {
	uint64_t start;
	uint64_t end;
	bool writes;
};

static int compare_accesses(const void *left, const void *right)
{
	return compare_u64(((const struct access *)left)->start,
			   ((const struct access *)right)->start);
}

static void check_independent(const CUdeviceptr *targets, const CUdeviceptr *sources,
			      const size_t *sizes, size_t count)
{
	struct access *accesses = must_allocate(2 * count, sizeof(*accesses));
	uint64_t used_until = 0, written_until = 0;

	for (size_t i = 0; i < count; i++) {
		accesses[2 * i] = (struct access){ targets[i], targets[i] + sizes[i], true };
		accesses[2 * i + 1] = (struct access){ sources[i], sources[i] + sizes[i], false };
	}
	qsort(accesses, 2 * count, sizeof(*accesses), compare_accesses);
	for (struct access *access = accesses; access < accesses + 2 * count; access++) {
		if (access->start < (access->writes ? used_until : written_until))
			violation("copies of one batch depend on each other at %#" PRIx64,
				  access->start);
		used_until = max_u64(used_until, access->end);
		if (access->writes)
			written_until = access->end;
	}
	free(accesses);
}

uint64_t copy_by_kernel(struct work *work, const struct scatter_job *job)
{
	CUdeviceptr targets[SCATTER_PIECES], sources[SCATTER_PIECES];
	bool to_device = on_device(job->pieces->target),
	     from_device = on_device(job->pieces->source);
	size_t sizes[SCATTER_PIECES], count = 0;
	uint64_t bytes = 0;

	/* Its check stays within host memory. */
	if (!to_device && !from_device)
		return 0;
	work->copies = true;
	work->direction = !from_device ? UPLOAD : to_device ? MOVE : DOWNLOAD;
	for (; count < SCATTER_PIECES && job->pieces[count].bytes; count++) {
		targets[count] = job->pieces[count].target;
		sources[count] = job->pieces[count].source;
		sizes[count] = job->pieces[count].bytes;
		add_pieces(work, targets[count], sources[count], sizes[count]);
		bytes += sizes[count];
	}
	check_independent(targets, sources, sizes, count);
	return copy_account(work->direction, bytes);
}

static bool are_valid_attributes(const CUmemcpyAttributes *attributes, const size_t *firsts,
				 size_t attribute_count, size_t count)
{
	for (size_t i = 0; i < attribute_count; i++) {
		if (firsts[i] >= count || (i ? firsts[i] <= firsts[i - 1] : firsts[i] != 0) ||
		    !attributes[i].srcAccessOrder)
			return false;
		if (attributes[i].srcAccessOrder != CU_MEMCPY_SRC_ACCESS_ORDER_STREAM)
			violation("only reading sources in stream order is modelled");
	}
	return attribute_count;
}

static bool is_registered(uint64_t address)
{
	struct block *block = block_at(address);

	return block && block->kind == REGISTERED;
}

/* A batch that is failed to order has queued its first half, as a real one might have. */
CUresult cuMemcpyBatchAsync(CUdeviceptr *targets, CUdeviceptr *sources, size_t *sizes, size_t count,
			    CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count,
			    CUstream stream)
{
	int direction;

	ENTER("cuMemcpyBatchAsync", COPY_CALL | ACTS_ANYWAY);
	if (fake.sticky)
		return fake.sticky;
	if (count > LARGEST_BATCH)
		violation("a batch has %zu copies", count);
	if (stream <= CU_STREAM_LEGACY ||
	    !are_valid_attributes(attributes, firsts, attribute_count, count))
		return CUDA_ERROR_INVALID_VALUE;
	/* cuda.h is silent. Users of CUDA 13 report this, and that the capture stays valid. */
	if (stream_of(stream)->capture)
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	for (size_t i = 0; i < count; i++) {
		if (!sizes[i])
			return CUDA_ERROR_INVALID_VALUE;
		if (fake.config.no_host_pointers &&
		    (is_registered(sources[i]) || is_registered(targets[i])))
			violation("a batch uses registered memory that the GPU cannot address");
	}
	check_independent(targets, sources, sizes, count);
	direction = !on_device(sources[0]) ? UPLOAD : on_device(targets[0]) ? MOVE : DOWNLOAD;
	fake.stats.batches++;
	fake.stats.largest_batch = max_u64(fake.stats.largest_batch, count);
	if (!call.error)
		return queue_copies(stream, direction, targets, sources, sizes, count, count);
	queue_copies(stream, direction, targets, sources, sizes, count / 2, count / 2);
	return call.error;
}

CUresult batch_copy_12080(CUdeviceptr *targets, CUdeviceptr *sources, size_t *sizes, size_t count,
			  CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count,
			  size_t *failed, CUstream stream)
{
	*failed = SIZE_MAX;
	return cuMemcpyBatchAsync(targets, sources, sizes, count, attributes, firsts,
				  attribute_count, stream);
}
