// SPDX-License-Identifier: MIT
/* The controls of control.h, and the environment that stands in for them. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

#include "base/decimal.h"
#include "tests/fake-cuda/fake.h"

struct field {
	const char *name;
	size_t offset;
};

#define CONFIG(field)                                                                              \
	{                                                                                          \
		.name = #field, .offset = offsetof(struct fake_cuda_config, field)                 \
	}
static const struct field config_fields[] = {
	CONFIG(seed),
	CONFIG(order),
	CONFIG(patience_ms),
	CONFIG(version),
	CONFIG(gpus),
	CONFIG(memory_bytes),
	CONFIG(granularity),
	CONFIG(no_vmm),
	CONFIG(no_batch),
	CONFIG(no_host_pointers),
	CONFIG(no_dma_buf),
	CONFIG(no_peers),
	CONFIG(lost_block),
	CONFIG(lost_edges),
	CONFIG(integrated),
	CONFIG(hasty_events),
	CONFIG(largest_registration),
	CONFIG(most_registered),
	CONFIG(link_bytes_per_second),
	CONFIG(call_ns),
	CONFIG(real_link),
	CONFIG(copy_ns),
};

#define STAT(field)                                                                                \
	{                                                                                          \
		.name = #field, .offset = offsetof(struct fake_cuda_stats, field)                  \
	}
static const struct field stat_fields[] = {
	STAT(resources),
	STAT(streams),
	STAT(events),
	STAT(device_bytes),
	STAT(pinned_bytes),
	STAT(queued),
	STAT(peak_device_bytes),
	STAT(peak_pinned_bytes),
	STAT(calls),
	STAT(failures),
	STAT(memory_calls),
	STAT(context_syncs),
	STAT(blocking_calls),
	STAT(copies),
	STAT(pageable_copies),
	STAT(batches),
	STAT(largest_batch),
	STAT(bytes_uploaded),
	STAT(bytes_downloaded),
	STAT(bytes_moved),
	STAT(model_ns),
	STAT(upload_ns),
};

_Static_assert(sizeof(struct fake_cuda_config) == ARRAY_SIZE(config_fields) * sizeof(uint64_t) &&
		       sizeof(struct fake_cuda_stats) == ARRAY_SIZE(stat_fields) * sizeof(uint64_t),
	       "a field is missing from the lists");

/* The model's clock never goes back, as live events hold its times. */
static uint64_t model_start;

static uint64_t *value_of(void *structure, const struct field *field)
{
	return (uint64_t *)((char *)structure + field->offset);
}

/* Reads the separator and the number after it, and moves on. */
static uint64_t read_number(const char **text, char separator)
{
	const char *start = *text;
	char *end = NULL;
	uint64_t value = *start == separator ? strtoull(start + 1, &end, 10) : 0;

	if (!end || end == start + 1)
		violation("the environment has '%s' where '%cNUMBER' belongs", start, separator);
	*text = end;
	return value;
}

static void read_config(const char *text)
{
	while (text && *text) {
		size_t length = strcspn(text, "="), i = 0;

		while (strncmp(config_fields[i].name, text, length) ||
		       config_fields[i].name[length]) {
			if (++i == ARRAY_SIZE(config_fields))
				violation("FAKE_CUDA has '%s', which is no setting", text);
		}
		text += length;
		*value_of(&fake.config, &config_fields[i]) = read_number(&text, '=');
		text += *text == ',';
	}
}

static void read_failure(const char *text)
{
	char name[64];
	uint64_t nth;

	if (!text || !*text)
		return;
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(text, ":"), text);
	text += strlen(name);
	nth = read_number(&text, ':');
	calls_fail(strcmp(name, "*") ? name : NULL, nth, (CUresult)read_number(&text, ':'));
}

static void read_link(const char *text)
{
	uint64_t *rate = &fake.config.real_link;
	double number;
	char *end;

	if (!text || !*text)
		return;
	number = strtod(text, &end);
	if (!*end && number >= 1 && number < 1e18)
		*rate = (uint64_t)number;
	else if (decimal_size(text, rate) || !*rate)
		violation("FAKE_CUDA_LINK is '%s', and must be bytes a second above 0, such as "
			  "25000000000 or 25GB",
			  text);
}

static void apply_defaults(struct fake_cuda_config *config)
{
	config->patience_ms = config->patience_ms ?: 20;
	config->version = config->version ?: 13000;
	config->gpus = min_u64(config->gpus ?: 1, MOST_GPUS);
	config->memory_bytes = config->memory_bytes ?: 16 * GIB;
	config->granularity = config->granularity ?: 2 * MIB;
	config->copy_ns = config->copy_ns ?: 2 * MICROSECOND;
	if (config->real_link) {
		config->order = FAKE_CUDA_EAGER;
		config->link_bytes_per_second = config->call_ns = 0;
	}
}

static void reset(const struct fake_cuda_config *config)
{
	struct fake_cuda_stats *stats = &fake.stats;

	pthread_mutex_lock(&fake.lock);
	calls_reset();
	fake.config = config ? *config : (struct fake_cuda_config){ 0 };
	if (!config) {
		read_config(getenv("FAKE_CUDA"));
		read_failure(getenv("FAKE_CUDA_FAIL"));
		read_link(getenv("FAKE_CUDA_LINK"));
	}
	apply_defaults(&fake.config);
	fake.random = fake.config.seed;
	fake.sticky = CUDA_SUCCESS;
	fake.held_copies = 0;
	for (CUstream stream = fake.streams; stream; stream = stream->next)
		stream->held = false;
	engine_wake();

	model_start = fake.host_ns = max_u64(fake.host_ns, stats->model_ns);
	memset(&stats->peak_device_bytes, 0,
	       sizeof(*stats) - offsetof(struct fake_cuda_stats, peak_device_bytes));
	stats->peak_device_bytes = stats->device_bytes;
	stats->peak_pinned_bytes = stats->pinned_bytes;
	pthread_mutex_unlock(&fake.lock);
}

static struct fake_cuda_stats read_stats(void)
{
	struct fake_cuda_stats stats;

	pthread_mutex_lock(&fake.lock);
	stats = fake.stats;
	stats.model_ns = max_u64(stats.model_ns, fake.host_ns) - model_start;
	pthread_mutex_unlock(&fake.lock);
	return stats;
}

static uint64_t count_calls(const char *name)
{
	uint64_t count;

	pthread_mutex_lock(&fake.lock);
	count = calls_count(name);
	pthread_mutex_unlock(&fake.lock);
	return count;
}

static void fail_call(const char *name, uint64_t nth, int error)
{
	pthread_mutex_lock(&fake.lock);
	calls_fail(name, nth, (CUresult)error);
	pthread_mutex_unlock(&fake.lock);
}

static void crash(void)
{
	pthread_mutex_lock(&fake.lock);
	engine_crash(CUDA_ERROR_ILLEGAL_ADDRESS);
	pthread_mutex_unlock(&fake.lock);
}

static CUstream lock_stream(uint64_t stream)
{
	pthread_mutex_lock(&fake.lock);
	return stream_of((CUstream)stream);
}

static void hold_stream(uint64_t handle, bool held)
{
	CUstream stream = lock_stream(handle);

	stream->held = held;
	stream->let_go_at = clock_now();
	engine_wake();
	pthread_mutex_unlock(&fake.lock);
}

static void hold_copies(unsigned int kinds)
{
	pthread_mutex_lock(&fake.lock);
	fake.held_copies = kinds;
	for (CUstream stream = fake.streams; stream; stream = stream->next)
		stream->let_go_at = clock_now();
	engine_wake();
	pthread_mutex_unlock(&fake.lock);
}

static void run(void)
{
	pthread_mutex_lock(&fake.lock);
	engine_run();
	pthread_mutex_unlock(&fake.lock);
}

static void compute(uint64_t handle, uint64_t ns)
{
	CUstream stream = lock_stream(handle);

	if (stream->capture)
		capture_add(stream, (struct node){ .kind = NODE_COMPUTE, .ns = ns });
	else
		engine_compute(stream, ns);
	pthread_mutex_unlock(&fake.lock);
}

static uint64_t wait_until(uint64_t ns)
{
	pthread_mutex_lock(&fake.lock);
	fake.host_ns = max_u64(fake.host_ns, model_start + ns);
	ns = fake.host_ns - model_start;
	pthread_mutex_unlock(&fake.lock);
	return ns;
}

static void begin_capture(uint64_t handle)
{
	CUstream stream = lock_stream(handle);

	if (stream->capture)
		violation("a capture is begun twice");
	capture_begin(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	pthread_mutex_unlock(&fake.lock);
}

static bool end_capture(uint64_t handle)
{
	struct capture *capture = lock_stream(handle)->capture;
	bool intact;

	if (!capture)
		violation("a capture is ended that was not begun");
	intact = !capture_end(capture, NULL) && !capture->calls;
	pthread_mutex_unlock(&fake.lock);
	return intact;
}

__attribute__((visibility("default"))) const struct fake_cuda fake_cuda_control = {
	.reset = reset,
	.stats = read_stats,
	.calls = count_calls,
	.fail = fail_call,
	.crash = crash,
	.hold_stream = hold_stream,
	.hold_copies = hold_copies,
	.run = run,
	.compute = compute,
	.wait_until = wait_until,
	.begin_capture = begin_capture,
	.end_capture = end_capture,
};

__attribute__((constructor)) static void start(void)
{
	reset(NULL);
}

__attribute__((destructor)) static void report(void)
{
	const char *path = getenv("FAKE_CUDA_REPORT");
	struct fake_cuda_stats stats;
	FILE *file;

	if (!path || fake.owner != getpid())
		return;
	stats = read_stats();
	file = fopen(path, "we");
	if (!file)
		violation("cannot write %s: %m", path);
	for (size_t i = 0; i < ARRAY_SIZE(stat_fields); i++)
		fprintf(file, "%c\"%s\": %" PRIu64, i ? ',' : '{', stat_fields[i].name,
			*value_of(&stats, &stat_fields[i]));
	fputs("}\n", file);
	fclose(file);
}
