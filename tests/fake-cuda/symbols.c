// SPDX-License-Identifier: MIT
/* Finding functions by name and version, and the names of errors. */
#include "tests/fake-cuda/fake.h"

/* A name's entries run from its newest signature down. One with no function is not modelled. */
static const struct symbol {
	const char *name;
	int since;
	void *function;
} symbols[] = {
#define SYMBOL(symbol, version)                                                                    \
	{                                                                                          \
		.name = #symbol, .since = (version), .function = (symbol)                          \
	}
	SYMBOL(cuCtxGetCurrent, 4000),
	SYMBOL(cuCtxPopCurrent, 4000),
	SYMBOL(cuCtxPushCurrent, 4000),
	SYMBOL(cuCtxSetCurrent, 4000),
	{ "cuCtxSynchronize", 13000, NULL },
	SYMBOL(cuCtxSynchronize, 2000),
	SYMBOL(cuDeviceCanAccessPeer, 4000),
	SYMBOL(cuDeviceGet, 2000),
	SYMBOL(cuDeviceGetAttribute, 2000),
	SYMBOL(cuDeviceGetCount, 2000),
	SYMBOL(cuDeviceGetName, 2000),
	SYMBOL(cuDeviceGetPCIBusId, 4010),
	{ "cuDeviceGetUuid", 11040, cuDeviceGetUuid_v2 },
	SYMBOL(cuDevicePrimaryCtxRelease, 11000),
	SYMBOL(cuDevicePrimaryCtxRetain, 7000),
	SYMBOL(cuDeviceTotalMem, 3020),
	SYMBOL(cuDriverGetVersion, 2020),
	SYMBOL(cuEventCreate, 2000),
	SYMBOL(cuEventDestroy, 4000),
	SYMBOL(cuEventElapsedTime, 2000), /* that of 12080 has the same signature */
	SYMBOL(cuEventQuery, 2000),
	SYMBOL(cuEventRecord, 2000),
	SYMBOL(cuEventSynchronize, 2000),
	SYMBOL(cuGetErrorName, 6000),
	SYMBOL(cuGetErrorString, 6000),
	SYMBOL(cuGetProcAddress, 12000),
	SYMBOL(cuGraphDestroy, 10000),
	SYMBOL(cuGraphExecDestroy, 10000),
	SYMBOL(cuGraphGetNodes, 10000),
	SYMBOL(cuGraphInstantiateWithFlags, 11040),
	SYMBOL(cuGraphLaunch, 10000),
	SYMBOL(cuInit, 2000),
	SYMBOL(cuLaunchHostFunc, 10000),
	SYMBOL(cuLaunchKernel, 4000),
	SYMBOL(cuMemAddressFree, 10020),
	SYMBOL(cuMemAddressReserve, 10020),
	SYMBOL(cuMemAlloc, 3020),
	SYMBOL(cuMemCreate, 10020),
	SYMBOL(cuMemFree, 3020),
	SYMBOL(cuMemFreeHost, 2000),
	SYMBOL(cuMemGetAddressRange, 3020),
	SYMBOL(cuMemGetAllocationGranularity, 10020),
	SYMBOL(cuMemGetHandleForAddressRange, 11070),
	SYMBOL(cuMemGetInfo, 3020),
	SYMBOL(cuMemHostAlloc, 2020),
	SYMBOL(cuMemHostRegister, 6050),
	SYMBOL(cuMemHostUnregister, 4000),
	SYMBOL(cuMemMap, 10020),
	SYMBOL(cuMemRelease, 10020),
	SYMBOL(cuMemSetAccess, 10020),
	SYMBOL(cuMemUnmap, 10020),
	SYMBOL(cuMemcpy2DAsync, 3020),
	{ "cuMemcpyBatchAsync", 13000, cuMemcpyBatchAsync },
	{ "cuMemcpyBatchAsync", 12080, batch_copy_12080 },
	SYMBOL(cuMemcpyDtoDAsync, 3020),
	SYMBOL(cuMemcpyDtoH, 3020),
	SYMBOL(cuMemcpyDtoHAsync, 3020),
	SYMBOL(cuMemcpyHtoD, 3020),
	SYMBOL(cuMemcpyHtoDAsync, 3020),
	SYMBOL(cuModuleGetFunction, 2000),
	SYMBOL(cuModuleLoadData, 2000),
	SYMBOL(cuModuleUnload, 2000),
	SYMBOL(cuPointerGetAttribute, 4000),
	SYMBOL(cuStreamBeginCapture, 10010),
	SYMBOL(cuStreamCreate, 2000),
	SYMBOL(cuStreamCreateWithPriority, 5050),
	SYMBOL(cuStreamDestroy, 4000),
	SYMBOL(cuStreamEndCapture, 10000),
	{ "cuStreamGetCaptureInfo", 11030, NULL },
	{ "cuStreamGetCaptureInfo", 10010, capture_info_10010 },
	{ "cuStreamGetCtx", 12050, NULL },
	SYMBOL(cuStreamGetCtx, 9020),
	SYMBOL(cuStreamIsCapturing, 10000),
	SYMBOL(cuStreamQuery, 2000),
	SYMBOL(cuStreamSynchronize, 2000),
	SYMBOL(cuStreamWaitEvent, 3020),
	SYMBOL(cuThreadExchangeStreamCaptureMode, 10010),
#undef SYMBOL
};

static const struct {
	CUresult code;
	const char *name;
} errors[] = {
#define ERROR(name)                                                                                \
	{                                                                                          \
		name, #name                                                                        \
	}
	ERROR(CUDA_SUCCESS),
	ERROR(CUDA_ERROR_CAPTURED_EVENT),
	ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED),
	ERROR(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED),
	ERROR(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
	ERROR(CUDA_ERROR_ILLEGAL_ADDRESS),
	ERROR(CUDA_ERROR_ILLEGAL_STATE),
	ERROR(CUDA_ERROR_INVALID_CONTEXT),
	ERROR(CUDA_ERROR_INVALID_DEVICE),
	ERROR(CUDA_ERROR_INVALID_HANDLE),
	ERROR(CUDA_ERROR_INVALID_IMAGE),
	ERROR(CUDA_ERROR_INVALID_VALUE),
	ERROR(CUDA_ERROR_NOT_FOUND),
	ERROR(CUDA_ERROR_NOT_INITIALIZED),
	ERROR(CUDA_ERROR_NOT_READY),
	ERROR(CUDA_ERROR_NOT_SUPPORTED),
	ERROR(CUDA_ERROR_NO_DEVICE),
	ERROR(CUDA_ERROR_OUT_OF_MEMORY),
	ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT),
	ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
	ERROR(CUDA_ERROR_STREAM_CAPTURE_ISOLATION),
	ERROR(CUDA_ERROR_STREAM_CAPTURE_MERGE),
	ERROR(CUDA_ERROR_STREAM_CAPTURE_UNJOINED),
	ERROR(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED),
	ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
	ERROR(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD),
	ERROR(CUDA_ERROR_STUB_LIBRARY),
	ERROR(CUDA_ERROR_UNSUPPORTED_PTX_VERSION),
#undef ERROR
};

static const struct symbol *find(const char *name, int version)
{
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		if (!strcmp(symbols[i].name, name) && symbols[i].since <= version)
			return &symbols[i];
	}
	return NULL;
}

bool is_function(const char *name)
{
	return find(name, INT32_MAX) || !strcmp(name, "cuMemcpyBatchAsync");
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
			  CUdriverProcAddressQueryResult *status)
{
	const struct symbol *symbol = find(name, version);

	ENTER("cuGetProcAddress", BEFORE_INIT);
	if ((uint64_t)version > fake.config.version)
		return CUDA_ERROR_INVALID_VALUE;
	if (flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM || (symbol && !symbol->function))
		violation("%s is asked for with a signature or a default stream not modelled",
			  name);
	if (fake.config.no_batch && !strcmp(name, "cuMemcpyBatchAsync"))
		symbol = NULL;
	*function = symbol ? symbol->function : NULL;
	if (status)
		*status =
			symbol ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
	*name = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		if (errors[i].code == error)
			*name = errors[i].name;
	}
	return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	CUresult result = cuGetErrorName(error, text);

	if (!result)
		*text = "an error of the fake driver";
	return result;
}
