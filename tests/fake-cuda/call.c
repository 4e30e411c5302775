// SPDX-License-Identifier: MIT
/* What every call goes through: the general rules, counting, and failing to order. */
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/fake-cuda/fake.h"

struct fake fake = { .lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER };
_Thread_local struct thread_state this_thread;

static struct {
	const char *name;
	uint64_t count;
} counters[128];

static struct {
	char name[64]; /* empty for any */
	uint64_t countdown;
	CUresult error;
} order;

void violation(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("fake CUDA driver: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	abort();
}

void *must_allocate(size_t count, size_t size)
{
	void *memory = calloc(max_u64(count, 1), size);

	if (!memory)
		violation("out of memory");
	return memory;
}

void calls_reset(void)
{
	memset(counters, 0, sizeof(counters));
	order.error = CUDA_SUCCESS;
}

static void check_name(const char *name)
{
	if (!is_function(name))
		violation("a test names %s, which is no function of this driver", name);
}

uint64_t calls_count(const char *name)
{
	uint64_t count = 0;

	check_name(name);
	for (size_t i = 0; counters[i].name; i++)
		count += strcmp(counters[i].name, name) ? 0 : counters[i].count;
	return count;
}

void calls_fail(const char *name, uint64_t nth, CUresult error)
{
	if (name && !strchr(name, '*'))
		check_name(name);
	snprintf(order.name, sizeof(order.name), "%s", name ? name : "");
	order.countdown = nth;
	order.error = error;
}

static void count_call(const char *name, unsigned int flags)
{
	size_t i = 0;

	while (counters[i].name && counters[i].name != name)
		i++;
	counters[i].name = name;
	counters[i].count++;
	fake.stats.calls += !(flags & THREAD_ONLY);
	fake.stats.memory_calls += !!(flags & MEMORY);
	fake.stats.blocking_calls += !!(flags & BLOCKS);
	if (flags & QUEUES) {
		fake.host_ns += fake.config.call_ns;
		this_thread.polls = 0;
	}
}

static bool is_sticky(CUresult error)
{
	switch (error) {
	case CUDA_ERROR_ECC_UNCORRECTABLE:
	case CUDA_ERROR_CONTAINED:
	case CUDA_ERROR_ILLEGAL_ADDRESS:
	case CUDA_ERROR_LAUNCH_TIMEOUT:
	case CUDA_ERROR_HARDWARE_STACK_ERROR ... CUDA_ERROR_LAUNCH_FAILED:
	case CUDA_ERROR_TENSOR_MEMORY_LEAK:
	case CUDA_ERROR_MPS_CLIENT_TERMINATED:
	case CUDA_ERROR_EXTERNAL_DEVICE:
		return true;
	default:
		return false;
	}
}

static CUresult inject(const char *name, unsigned int flags)
{
	bool meant = *order.name ? !fnmatch(order.name, name, 0) : !(flags & THREAD_ONLY);
	CUresult error = order.error;

	if (!error || !meant)
		return CUDA_SUCCESS;
	if (order.countdown) {
		if (--order.countdown)
			return CUDA_SUCCESS;
		order.error = CUDA_SUCCESS;
	}
	fake.stats.failures++;
	if (is_sticky(error))
		engine_crash(error);
	return error;
}

static CUresult refusal(unsigned int flags)
{
	if (!fake.owner && !(flags & BEFORE_INIT))
		return CUDA_ERROR_NOT_INITIALIZED;
	if (flags & CONTEXT && !current_context())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (flags & CONTEXT && !current_context()->retained)
		return CUDA_ERROR_CONTEXT_IS_DESTROYED;
	if (flags & UNSAFE && captures_spoil(NULL))
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	return CUDA_SUCCESS;
}

struct call call_enter(const char *name, unsigned int flags)
{
	CUresult error;

	if (fake.owner && fake.owner != getpid())
		violation("%s was called after a fork", name);
	if (this_thread.in_host_function)
		violation("%s was called from a host function", name);
	pthread_mutex_lock(&fake.lock);
	count_call(name, flags);
	error = refusal(flags);
	if (error)
		return (struct call){ error, false };
	if (flags & MAY_WAIT)
		host_function_wait(current_context());
	error = inject(name, flags);
	if (fake.sticky && flags & CONTEXT)
		error = fake.sticky;
	return (struct call){ error, !error || flags & ACTS_ANYWAY };
}

void call_leave(struct call *call)
{
	(void)call;
	pthread_mutex_unlock(&fake.lock);
}
