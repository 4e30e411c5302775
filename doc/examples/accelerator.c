// SPDX-License-Identifier: MIT
/*
 * A back end for an imaginary accelerator, to copy for a real one. Threads stand in for its copy
 * engines, and the CPU faults on its addresses.
 *
 *   cc -shared -fPIC -pthread $(pkg-config --cflags vramp) accelerator.c -o accelerator.so
 *   vramp stream MODEL --budget 50% --verify --device plugin:./accelerator.so
 */
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <vramp/backend.h>

#define TOTAL_BYTES (UINT64_C(4) << 30)
#define GRANULARITY (64 << 10)
#define QUEUES 64
#define FIRST_STREAM 0x100
/* Set in every device address, and in no pointer. */
#define DEVICE_BIT (UINT64_C(1) << 55)

/* A point in a queue: it has passed once that many of its commands have run. */
struct event {
	struct queue *queue;
	uint64_t commands;
};

/* A queue waits for `after`, calls `function` and makes the copies, of which any may be empty. */
struct command {
	struct command *next;
	struct event after;
	void (*function)(void *argument);
	void *argument;
	size_t count;
	struct vramp_copy copies[];
};

struct queue {
	struct accelerator *device;
	pthread_t engine;
	bool started;
	bool taken; /* by a stream */
	uint64_t submitted;
	uint64_t completed;
	struct command *first;
	struct command *last;
};

struct accelerator {
	pthread_mutex_t lock; /* over all of it */
	pthread_cond_t changed;
	bool closing;
	uint64_t used_bytes;
	struct queue queues[QUEUES];
};

static _Thread_local const char *last_error;

static int refuse(int code, const char *why)
{
	last_error = why;
	return -code;
}

static const char *error_message(void)
{
	return last_error;
}

static void *on_bus(uint64_t address)
{
	return (void *)(uintptr_t)(address & ~DEVICE_BIT); /* NOLINT(performance-no-int-to-ptr) */
}

static bool has_passed(struct event event)
{
	return !event.queue || event.queue->completed >= event.commands;
}

static void execute(const struct command *command)
{
	if (command->function)
		command->function(command->argument);
	for (size_t i = 0; i < command->count; i++)
		memcpy(on_bus(command->copies[i].target), on_bus(command->copies[i].source),
		       command->copies[i].bytes);
}

static void *run_engine(void *argument)
{
	struct queue *queue = argument;
	struct accelerator *device = queue->device;

	pthread_mutex_lock(&device->lock);
	while (queue->first || !device->closing) {
		struct command *command = queue->first;

		if (!command || !has_passed(command->after)) {
			pthread_cond_wait(&device->changed, &device->lock);
			continue;
		}
		queue->first = command->next;
		pthread_mutex_unlock(&device->lock);
		execute(command);
		free(command);
		pthread_mutex_lock(&device->lock);
		queue->completed++;
		pthread_cond_broadcast(&device->changed);
	}
	pthread_mutex_unlock(&device->lock);
	return NULL;
}

static int open_device(const char *which, struct vramp_device_info *info, void **state)
{
	struct accelerator *device;

	if (which && strcmp(which, "0") != 0)
		return refuse(ENODEV, "the only device is number 0");
	device = calloc(1, sizeof(*device));
	if (!device)
		return refuse(ENOMEM, "out of memory");
	pthread_mutex_init(&device->lock, NULL);
	pthread_cond_init(&device->changed, NULL);
	*info = (struct vramp_device_info){ .name = "example:0",
					    .description = "An imaginary accelerator",
					    .total_bytes = TOTAL_BYTES,
					    .granularity = GRANULARITY,
					    .numa_node = -1 };
	*state = device;
	return 0;
}

static void close_device(void *state)
{
	struct accelerator *device = state;

	pthread_mutex_lock(&device->lock);
	device->closing = true;
	pthread_cond_broadcast(&device->changed);
	pthread_mutex_unlock(&device->lock);
	for (int i = 0; i < QUEUES && device->queues[i].started; i++)
		pthread_join(device->queues[i].engine, NULL);
	pthread_cond_destroy(&device->changed);
	pthread_mutex_destroy(&device->lock);
	free(device);
}

/* Streams */

static struct queue *queue_of(struct accelerator *device, uint64_t stream)
{
	return &device->queues[stream - FIRST_STREAM];
}

/* A queue is handed out again only once the work of its last stream has run. */
static int take_queue(struct accelerator *device, uint64_t *stream)
{
	for (int i = 0; i < QUEUES; i++) {
		struct queue *queue = &device->queues[i];

		if (queue->taken || queue->completed < queue->submitted)
			continue;
		if (!queue->started) {
			queue->device = device;
			if (pthread_create(&queue->engine, NULL, run_engine, queue))
				return refuse(EAGAIN, "an engine would not start");
		}
		queue->started = queue->taken = true;
		*stream = FIRST_STREAM + i;
		return 0;
	}
	return refuse(EMFILE, "all queues are in use: destroy a stream");
}

static int stream_create(void *state, uint64_t *stream)
{
	struct accelerator *device = state;
	int ret;

	pthread_mutex_lock(&device->lock);
	ret = take_queue(device, stream);
	pthread_mutex_unlock(&device->lock);
	return ret;
}

static int look_up(struct accelerator *device, uint64_t stream, bool keep)
{
	bool known;

	pthread_mutex_lock(&device->lock);
	known = stream - FIRST_STREAM < QUEUES && queue_of(device, stream)->taken;
	if (known)
		queue_of(device, stream)->taken = keep;
	pthread_mutex_unlock(&device->lock);
	return known ? 0 : refuse(EINVAL, "no such stream");
}

static int stream_destroy(void *state, uint64_t stream)
{
	return look_up(state, stream, false);
}

static int stream_check(void *state, uint64_t stream, enum vramp_stream_kind *kind)
{
	*kind = stream ? VRAMP_STREAM_SHARED : VRAMP_STREAM_NONE;
	return stream ? look_up(state, stream, true) : 0;
}

static int submit(struct accelerator *device, uint64_t stream, const struct command *what,
		  const struct vramp_copy *copies)
{
	struct command *command = malloc(sizeof(*command) + what->count * sizeof(*copies));
	struct queue *queue = queue_of(device, stream);

	if (!command)
		return refuse(ENOMEM, "out of memory");
	*command = *what;
	if (copies)
		memcpy(command->copies, copies, what->count * sizeof(*copies));
	pthread_mutex_lock(&device->lock);
	*(queue->first ? &queue->last->next : &queue->first) = command;
	queue->last = command;
	queue->submitted++;
	pthread_cond_broadcast(&device->changed);
	pthread_mutex_unlock(&device->lock);
	return 0;
}

static int stream_copy(void *state, uint64_t stream, enum vramp_direction direction,
		       const struct vramp_copy *copies, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!(copies[i].source & DEVICE_BIT) != (direction == VRAMP_UPLOAD) ||
		    !(copies[i].target & DEVICE_BIT) != (direction == VRAMP_DOWNLOAD))
			return refuse(EINVAL, "an address is on the wrong side of the bus");
	}
	return submit(state, stream, &(struct command){ .count = count }, copies);
}

static int stream_call(void *state, uint64_t stream, void (*function)(void *), void *argument)
{
	return submit(state, stream,
		      &(struct command){ .function = function, .argument = argument }, NULL);
}

/* The command takes a copy of the event, which may be recorded again before it runs. */
static int stream_follow(void *state, uint64_t stream, void *event)
{
	return submit(state, stream, &(struct command){ .after = *(struct event *)event }, NULL);
}

/* Events */

static int event_create(void *state, void **event)
{
	(void)state;
	*event = calloc(1, sizeof(struct event));
	return *event ? 0 : refuse(ENOMEM, "out of memory");
}

static void event_destroy(void *state, void *event)
{
	(void)state;
	free(event);
}

static int event_record(void *state, void *event, uint64_t stream)
{
	struct accelerator *device = state;
	struct queue *queue = queue_of(device, stream);

	pthread_mutex_lock(&device->lock);
	*(struct event *)event = (struct event){ queue, queue->submitted };
	pthread_mutex_unlock(&device->lock);
	return 0;
}

static int event_query(void *state, void *event)
{
	struct accelerator *device = state;
	bool passed;

	pthread_mutex_lock(&device->lock);
	passed = has_passed(*(struct event *)event);
	pthread_mutex_unlock(&device->lock);
	return passed;
}

static int stream_query(void *state, uint64_t stream)
{
	struct event now;

	event_record(state, &now, stream);
	return event_query(state, &now);
}

/* Memory */

static uint64_t count_bytes(struct accelerator *device, uint64_t taken, uint64_t returned)
{
	uint64_t used;

	pthread_mutex_lock(&device->lock);
	used = device->used_bytes += taken - returned;
	pthread_mutex_unlock(&device->lock);
	return used;
}

static int free_bytes(void *state, uint64_t *bytes)
{
	uint64_t used = count_bytes(state, 0, 0);

	*bytes = used < TOTAL_BYTES ? TOTAL_BYTES - used : 0;
	return 0;
}

static int reserve(void *state, uint64_t bytes, uint64_t *address)
{
	char *start = mmap(NULL, bytes + VRAMP_BACKEND_ALIGNMENT, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	uint64_t skipped = -(uintptr_t)start % VRAMP_BACKEND_ALIGNMENT;

	(void)state;
	if (start == MAP_FAILED)
		return refuse(ENOMEM, "no addresses are left");
	if (skipped)
		munmap(start, skipped);
	munmap(start + skipped + bytes, VRAMP_BACKEND_ALIGNMENT - skipped);
	*address = ((uintptr_t)start + skipped) | DEVICE_BIT;
	return 0;
}

static void unreserve(void *state, uint64_t address, uint64_t bytes)
{
	(void)state;
	munmap(on_bus(address), bytes);
}

static int map(void *state, uint64_t address, uint64_t bytes)
{
	if (count_bytes(state, bytes, 0) <= TOTAL_BYTES &&
	    !mprotect(on_bus(address), bytes, PROT_READ | PROT_WRITE))
		return 0;
	count_bytes(state, 0, bytes);
	return refuse(ENOMEM, "its memory is full: lower the budget");
}

static int unmap(void *state, uint64_t address, uint64_t bytes)
{
	if (madvise(on_bus(address), bytes, MADV_DONTNEED) ||
	    mprotect(on_bus(address), bytes, PROT_NONE))
		return refuse(errno, "the range is not mapped");
	count_bytes(state, 0, bytes);
	return 0;
}

VRAMP_API const struct vramp_backend vramp_plugin = {
	.size = sizeof(struct vramp_backend),
	.version = VRAMP_BACKEND_VERSION,
	.name = "example",
	.open = open_device,
	.close = close_device,
	.free_bytes = free_bytes,
	.stream_create = stream_create,
	.stream_destroy = stream_destroy,
	.stream_check = stream_check,
	.stream_query = stream_query,
	.stream_copy = stream_copy,
	.stream_call = stream_call,
	.stream_follow = stream_follow,
	.event_create = event_create,
	.event_destroy = event_destroy,
	.event_record = event_record,
	.event_query = event_query,
	.reserve = reserve,
	.unreserve = unreserve,
	.map = map,
	.unmap = unmap,
	.error_message = error_message,
};
