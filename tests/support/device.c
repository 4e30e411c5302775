// SPDX-License-Identifier: MIT
#include "tests/support/device.h"

#include <dlfcn.h>
#include <time.h>

#include "tests/support/test.h"

/* A gate or a waiting kernel must hold up no other stream, by loading or by a shared queue. */
__attribute__((constructor)) static void keep_streams_apart(void)
{
	setenv("CUDA_MODULE_LOADING", "EAGER", 1);
	setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
	unsetenv("CUDA_LAUNCH_BLOCKING");
}

const char *test_device_name(void)
{
	const char *name = getenv("VRAMP_TEST_DEVICE");

	return name && *name ? name : "host";
}

struct vramp_device *test_device_open(const struct vramp_device_options *options)
{
	struct vramp_device *device;

	assert_ok(vramp_device_open(test_device_name(), options, &device));
	return device;
}

void *test_pinned(struct vramp_device *device, uint64_t bytes)
{
	void *memory;

	assert_ok(vramp_host_alloc(device, bytes, &memory));
	return memory;
}

const struct fake_cuda *fake_cuda(void)
{
	void *driver;

	if (strncmp(test_device_name(), "cuda", strlen("cuda")))
		return NULL;
	driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE);
	return driver ? dlsym(driver, FAKE_CUDA_SYMBOL) : NULL;
}

static void take(sem_t *semaphore)
{
	/* A driver that waits for a closed gate then fails the test instead of hanging it. */
	struct timespec deadline = { .tv_sec = time(NULL) + 120 };

	while (sem_timedwait(semaphore, &deadline) && errno == EINTR)
		continue;
}

static void pass_gate(void *argument)
{
	struct gate *gate = argument;

	take(&gate->opened);
	sem_post(&gate->left);
}

void gate_close(struct gate *gate, struct vramp_device *device, uint64_t stream)
{
	sem_init(&gate->opened, 0, 0);
	sem_init(&gate->left, 0, 0);
	assert_ok(vramp_stream_call(device, stream, pass_gate, gate));
	/* Asking makes a driver that defers its work start on it. */
	assert_int_equal(vramp_stream_wait(device, stream, VRAMP_NO_WAIT), -EAGAIN);
}

void gate_open(struct gate *gate)
{
	sem_post(&gate->opened);
	take(&gate->left);
	sem_destroy(&gate->opened);
	sem_destroy(&gate->left);
}
