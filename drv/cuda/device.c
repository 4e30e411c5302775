// SPDX-License-Identifier: MIT
/* Finding a GPU, learning what it can do, and opening it. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/kernel_file.h"
#include "base/numbers.h"
#include "drv/cuda/context.h"

/* What cuMemAlloc() rounds a large request up to. */
#define PLAIN_GRANULARITY (2 * MIB)
#define UUID_PREFIX "GPU-"

static int read_uuid(const struct cuda_driver *driver, CUdevice device,
		     struct vramp_device_info *info)
{
	char *next = stpcpy(info->uuid, UUID_PREFIX);
	CUuuid uuid;
	int ret = CUDA_CALL(driver, DeviceGetUuid, &uuid, device);

	for (size_t i = 0; !ret && i < sizeof(uuid.bytes); i++) {
		bool starts_group = i >= 4 && i <= 10 && i % 2 == 0;

		next += sprintf(next, "%s%02x", starts_group ? "-" : "",
				(unsigned char)uuid.bytes[i]);
	}
	return ret;
}

static int read_identity(struct cuda *cuda, int index, struct vramp_device_info *info)
{
	const struct cuda_driver *driver = &cuda->driver;
	size_t total_bytes = 0;
	int integrated = 0;
	int ret = CUDA_CALL(driver, DeviceGet, &cuda->device, index);

	if (!ret)
		ret = CUDA_CALL(driver, DeviceGetName, info->description,
				(int)sizeof(info->description), cuda->device);
	if (!ret)
		ret = CUDA_CALL(driver, DeviceGetPCIBusId, info->pci_address,
				(int)sizeof(info->pci_address), cuda->device);
	ret = ret ?: CUDA_CALL(driver, DeviceTotalMem, &total_bytes, cuda->device);
	if (!ret)
		ret = CUDA_CALL(driver, DeviceGetAttribute, &integrated,
				CU_DEVICE_ATTRIBUTE_INTEGRATED, cuda->device);
	ret = ret ?: read_uuid(driver, cuda->device, info);
	if (ret)
		return ret;
	for (char *letter = info->pci_address; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	snprintf(info->name, sizeof(info->name), "cuda:%d", index);
	info->total_bytes = total_bytes;
	info->integrated = integrated != 0;
	info->numa_node = (int32_t)kernel_number(-1, "", "/sys/bus/pci/devices/%s/numa_node",
						 info->pci_address);
	info->driver_version = (uint32_t)driver->version;
	return 0;
}

/* Some virtual GPUs claim the feature and then refuse to reserve, which takes a context to see. */
static int check_vmm(struct cuda *cuda, struct vramp_device_info *info)
{
	uint64_t address;
	int ret = cuda_granularity(cuda, &info->granularity);

	if (ret || !cuda->context)
		return ret;
	ret = cuda_reserve(cuda, info->granularity, &address);
	if (!ret)
		cuda_unreserve(cuda, address, info->granularity);
	return ret;
}

static int check_host_pointers(struct cuda *cuda)
{
	int same_pointers = 0;
	int ret = CUDA_CALL(&cuda->driver, DeviceGetAttribute, &same_pointers,
			    CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
			    cuda->device);

	if (!ret && !same_pointers)
		return fail(ENOTSUP, "the GPU cannot use host pointers to registered memory");
	return ret;
}

static int check_batch(const struct cuda_driver *driver)
{
	if (driver->batch_copy)
		return 0;
	return fail(ENOTSUP,
		    "the driver, for CUDA %d.%d, has no cuMemcpyBatchAsync, which came "
		    "with release 570",
		    driver->version / 1000, driver->version % 1000 / 10);
}

/* Takes the fallback if its check has failed, unless the GPU is lost. */
static int fall_back_if(int ret, enum vramp_fallback fallback, const struct logger *logger,
			struct vramp_device_info *info)
{
	if (!ret || ret == -EIO)
		return ret;
	info->fallbacks |= fallback;
	log_fallback(logger, info->name, fallback);
	return 0;
}

static int choose_paths(struct cuda *cuda, uint32_t flags, struct backend_device *device)
{
	struct vramp_device_info *info = &device->info;
	int ret = check_not_forced(flags, VRAMP_FALLBACK_NO_VMM) ?: check_vmm(cuda, info);

	if (ret)
		info->granularity = PLAIN_GRANULARITY;
	if (fall_back_if(ret, VRAMP_FALLBACK_NO_VMM, &cuda->logger, info))
		return ret;
	/* Either of these leaves only single copies. A driver that just lacks batches scatters. */
	ret = check_not_forced(flags, VRAMP_FALLBACK_NO_BATCH_COPY) ?: check_host_pointers(cuda);
	device->scatters = !ret;
	ret = fall_back_if(ret ?: check_batch(&cuda->driver), VRAMP_FALLBACK_NO_BATCH_COPY,
			   &cuda->logger, info);
	if (ret || !device->scatters)
		return ret;
	/* Loading it on a peer could hold a transfer up, and there is no remedy to log. */
	if (flags & DEVICE_IS_PEER) {
		info->fallbacks |= VRAMP_FALLBACK_NO_SCATTER_KERNEL;
		return 0;
	}
	ret = check_not_forced(flags, VRAMP_FALLBACK_NO_SCATTER_KERNEL);
	if (!ret && cuda->context)
		ret = cuda_scatter_load(cuda);
	return fall_back_if(ret, VRAMP_FALLBACK_NO_SCATTER_KERNEL, &cuda->logger, info);
}

static int count_gpus(struct cuda *cuda)
{
	return cuda_driver_load(&cuda->driver)
		       ?: CUDA_CALL(&cuda->driver, DeviceGetCount, &cuda->gpus);
}

static int cuda_describe(unsigned int index, struct vramp_device_info *info)
{
	struct backend_device device = { .info = *info };
	struct cuda cuda = { 0 };
	int ret = count_gpus(&cuda);

	if (ret)
		return ret;
	if (index >= (unsigned int)cuda.gpus)
		return fail(ENODEV, "there are only %d GPUs", cuda.gpus);
	ret = read_identity(&cuda, (int)index, &device.info) ?: choose_paths(&cuda, 0, &device);
	*info = device.info;
	return ret;
}

static bool is_uuid(const char *which)
{
	return !strncasecmp(which, UUID_PREFIX, strlen(UUID_PREFIX));
}

static int find_gpu(struct cuda *cuda, const char *which, struct vramp_device_info *info)
{
	int ret;

	if (!is_uuid(which) && (!*which || which[strspn(which, "0123456789")]))
		return fail(EINVAL, "'cuda:%.64s' is no device: use cuda:N or cuda:GPU-<uuid>",
			    which);
	ret = count_gpus(cuda);
	for (int index = 0; !ret && index < cuda->gpus; index++) {
		if (!is_uuid(which) && strtoull(which, NULL, 10) != (unsigned int)index)
			continue;
		ret = read_identity(cuda, index, info);
		if (!ret && (!is_uuid(which) || !strcasecmp(which, info->uuid)))
			return 0;
	}
	if (ret)
		return ret;
	return fail(ENODEV,
		    "there is no cuda:%.64s: the driver shows %d GPU%s; `vramp info` lists them, "
		    "and CUDA_VISIBLE_DEVICES may hide others",
		    which, cuda->gpus, cuda->gpus == 1 ? "" : "s");
}

static void cuda_close(void *state)
{
	struct cuda *cuda = state;

	if (cuda->module)
		CUDA_RUN(cuda, ModuleUnload, cuda->module);
	if (cuda->own_stream)
		cuda_stream_destroy(cuda, cuda->own_stream);
	if (cuda->context)
		cuda->driver.DevicePrimaryCtxRelease(cuda->device);
	free(cuda);
}

static int cuda_open(const char *which, uint32_t flags, const struct logger *logger,
		     struct backend_device *device)
{
	struct cuda *cuda = calloc(1, sizeof(*cuda));
	CUcontext context;
	int ret;

	if (!cuda)
		return fail_no_memory();
	cuda->logger = *logger;
	ret = find_gpu(cuda, which ? which : "0", &device->info);
	device->exists = cuda->driver.is_faulty;
	if (!ret)
		ret = CUDA_CALL(&cuda->driver, DevicePrimaryCtxRetain, &context, cuda->device);
	if (!ret) {
		cuda->context = context;
		ret = cuda_stream_create(cuda, &cuda->own_stream)
			      ?: choose_paths(cuda, flags, device);
	}
	if (ret) {
		cuda_close(cuda);
		return ret;
	}
	device->state = cuda;
	device->own_stream = cuda->own_stream;
	return 0;
}

const struct backend cuda_backend = {
	.name = "cuda",
	.describe = cuda_describe,
	.open = cuda_open,
	.close = cuda_close,
	.free_bytes = cuda_free_bytes,
	.settle = cuda_settle,
	.stream_create = cuda_stream_create,
	.stream_create_urgent = cuda_stream_create_urgent,
	.stream_destroy = cuda_stream_destroy,
	.stream_check = cuda_stream_check,
	.stream_capture = cuda_stream_capture,
	.stream_query = cuda_stream_query,
	.stream_copy = cuda_stream_copy,
	.stream_call = cuda_stream_call,
	.stream_follow = cuda_stream_follow,
	.inspect = cuda_inspect,
	.stream_copy_rows = cuda_stream_copy_rows,
	.suits_kernel = cuda_suits_kernel,
	.stream_scatter = cuda_stream_scatter,
	.event_create = cuda_event_create,
	.event_destroy = cuda_event_destroy,
	.event_record = cuda_event_record,
	.event_query = cuda_event_query,
	.timer_create = cuda_timer_create,
	.timers_read = cuda_timers_read,
	.reserve = cuda_reserve,
	.unreserve = cuda_unreserve,
	.map = cuda_map,
	.unmap = cuda_unmap,
	.allocate = cuda_allocate,
	.deallocate = cuda_deallocate,
	.locate = cuda_locate,
	.pin = cuda_pin,
	.unpin = cuda_unpin,
	.share = cuda_share,
};
