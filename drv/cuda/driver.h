/* SPDX-License-Identifier: MIT */
/* NVIDIA's driver, opened at run time. */
#ifndef DRV_CUDA_DRIVER_H
#define DRV_CUDA_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>

/*
 * Each function is asked for at the version whose signature we call. Asking at one version for all
 * would sooner or later give a function that has gained an argument.
 */
#define CUDA_FUNCTIONS(X)                                                                          \
	X(GetErrorName, 6000)                                                                      \
	X(GetErrorString, 6000)                                                                    \
	X(Init, 2000)                                                                              \
	X(DriverGetVersion, 2020)                                                                  \
	X(DeviceCanAccessPeer, 4000)                                                               \
	X(DeviceGet, 2000)                                                                         \
	X(DeviceGetAttribute, 2000)                                                                \
	X(DeviceGetCount, 2000)                                                                    \
	X(DeviceGetName, 2000)                                                                     \
	X(DeviceGetPCIBusId, 4010)                                                                 \
	X(DeviceGetUuid, 11040)                                                                    \
	X(DeviceTotalMem, 3020)                                                                    \
	X(DevicePrimaryCtxRelease, 11000)                                                          \
	X(DevicePrimaryCtxRetain, 7000)                                                            \
	X(CtxPopCurrent, 4000)                                                                     \
	X(CtxPushCurrent, 4000)                                                                    \
	X(CtxSynchronize, 2000)                                                                    \
	X(ThreadExchangeStreamCaptureMode, 10010)                                                  \
	X(StreamCreateWithPriority, 5050)                                                          \
	X(StreamCreate, 2000)                                                                      \
	X(StreamDestroy, 4000)                                                                     \
	X(StreamGetCtx, 9020)                                                                      \
	X(StreamIsCapturing, 10000)                                                                \
	X(StreamQuery, 2000)                                                                       \
	X(StreamSynchronize, 2000)                                                                 \
	X(StreamWaitEvent, 3020)                                                                   \
	X(LaunchHostFunc, 10000)                                                                   \
	X(LaunchKernel, 4000)                                                                      \
	X(ModuleGetFunction, 2000)                                                                 \
	X(ModuleLoadData, 2000)                                                                    \
	X(ModuleUnload, 2000)                                                                      \
	X(EventCreate, 2000)                                                                       \
	X(EventDestroy, 4000)                                                                      \
	X(EventQuery, 2000)                                                                        \
	X(EventRecord, 2000)                                                                       \
	X(Memcpy2DAsync, 3020)                                                                     \
	X(MemcpyDtoDAsync, 3020)                                                                   \
	X(MemcpyDtoHAsync, 3020)                                                                   \
	X(MemcpyHtoDAsync, 3020)                                                                   \
	X(PointerGetAttribute, 4000)                                                               \
	X(MemAddressFree, 10020)                                                                   \
	X(MemAddressReserve, 10020)                                                                \
	X(MemAlloc, 3020)                                                                          \
	X(MemCreate, 10020)                                                                        \
	X(MemFree, 3020)                                                                           \
	X(MemGetAddressRange, 3020)                                                                \
	X(MemGetAllocationGranularity, 10020)                                                      \
	X(MemGetHandleForAddressRange, 11070)                                                      \
	X(MemGetInfo, 3020)                                                                        \
	X(MemHostRegister, 6050)                                                                   \
	X(MemHostUnregister, 4000)                                                                 \
	X(MemMap, 10020)                                                                           \
	X(MemRelease, 10020)                                                                       \
	X(MemSetAccess, 10020)                                                                     \
	X(MemUnmap, 10020)

struct cuda_driver {
	int version;
	bool is_faulty; /* it failed to start, for another reason than having no GPU */
#define DECLARE(name, since) PFN_cu##name##_v##since name;
	CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
	/* cuMemcpyBatchAsync or NULL, and the version whose signature it has. */
	void *batch_copy;
	int batch_version;
	/* Its second version has the same signature, and leaves errors to cuEventQuery(). */
	PFN_cuEventElapsedTime_v2000 EventElapsedTime;
	/* Its first version, which cuda.h no longer declares; or NULL. */
	PFN_cuStreamGetCaptureInfo_v10010 StreamGetCaptureInfo;
};

/* Loads and starts the driver, which then stays loaded. -ENODEV, with the remedy. */
int cuda_driver_load(struct cuda_driver *driver);

/* Sets the message and gives the errno, which is -EIO for an error that ruins the context. */
int cuda_error(const struct cuda_driver *driver, const char *function, CUresult result);

static inline int cuda_result(const struct cuda_driver *driver, const char *function,
			      CUresult result)
{
	return result ? cuda_error(driver, function, result) : 0;
}

#define CUDA_CALL(driver, name, ...) cuda_result(driver, "cu" #name, (driver)->name(__VA_ARGS__))

#endif
