// The one list of the driver's functions that the limiter wraps or calls, by exact symbol.
// Declarations, exports, the table of real functions and the lookup all come from it.
//
// A function is wrapped in every variant or in none: _vN, and _ptsz for per-thread streams.
#pragma once

// clang-format off
#define LAUNCH_SHAPE CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void **args
#define WITH_PTSZ(X, name, params) X(name, params) X(name##_ptsz, params)
#define WITH_V2(X, name, params) X(name, params) X(name##_v2, params)

#define CUDA_WRAPPED(X) \
	X(cuGetProcAddress, (const char *name, void **function, int version, uint64_t flags)) \
	X(cuGetProcAddress_v2, (const char *name, void **function, int version, uint64_t flags, int *status)) \
	\
	X(cuMemAlloc, (unsigned *pointer, unsigned bytes)) \
	X(cuMemAlloc_v2, (CUdeviceptr *pointer, size_t bytes)) \
	X(cuMemAllocPitch, (unsigned *pointer, unsigned *pitch, unsigned width, unsigned height, unsigned element)) \
	X(cuMemAllocPitch_v2, (CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element)) \
	X(cuMemAllocManaged, (CUdeviceptr *pointer, size_t bytes, unsigned flags)) \
	X(cuMemFree, (unsigned pointer)) \
	X(cuMemFree_v2, (CUdeviceptr pointer)) \
	\
	WITH_PTSZ(X, cuMemAllocAsync, (CUdeviceptr *pointer, size_t bytes, CUstream stream)) \
	WITH_PTSZ(X, cuMemAllocFromPoolAsync, (CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream)) \
	WITH_PTSZ(X, cuMemFreeAsync, (CUdeviceptr pointer, CUstream stream)) \
	X(cuMemPoolCreate, (CUmemoryPool *pool, const CUmemPoolProps *props)) \
	X(cuMemPoolDestroy, (CUmemoryPool pool)) \
	X(cuMemPoolTrimTo, (CUmemoryPool pool, size_t keep)) \
	X(cuMemGetDefaultMemPool, (CUmemoryPool *pool, CUmemLocation *location, int type)) \
	X(cuMemGetMemPool, (CUmemoryPool *pool, CUmemLocation *location, int type)) \
	\
	X(cuMemCreate, (CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *props, unsigned long long flags)) \
	X(cuMemRelease, (CUmemGenericAllocationHandle handle)) \
	X(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle *handle, void *address)) \
	X(cuMemMap, (CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags)) \
	X(cuMemUnmap, (CUdeviceptr address, size_t bytes)) \
	\
	X(cuArrayCreate, (CUarray *array, const CUDA_ARRAY_DESCRIPTOR_v1 *d)) \
	X(cuArrayCreate_v2, (CUarray *array, const CUDA_ARRAY_DESCRIPTOR *d)) \
	X(cuArray3DCreate, (CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR_v1 *d)) \
	X(cuArray3DCreate_v2, (CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *d)) \
	X(cuArrayDestroy, (CUarray array)) \
	X(cuMipmappedArrayCreate, (CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *d, unsigned levels)) \
	X(cuMipmappedArrayDestroy, (CUmipmappedArray array)) \
	\
	X(cuGraphAddMemAllocNode, (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *params)) \
	X(cuGraphAddNode, (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUgraphNodeParams *params)) \
	X(cuGraphAddNode_v2, (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const void *edges, size_t count, CUgraphNodeParams *params)) \
	WITH_PTSZ(X, cuGraphInstantiateWithParams, (CUgraphExec *exec, CUgraph graph, void *params)) \
	WITH_PTSZ(X, cuGraphUpload, (CUgraphExec exec, CUstream stream)) \
	X(cuDeviceGraphMemTrim, (CUdevice device)) \
	\
	WITH_V2(X, cuCtxCreate, (CUcontext *context, unsigned flags, CUdevice device)) \
	X(cuCtxCreate_v3, (CUcontext *context, void *params, int count, unsigned flags, CUdevice device)) \
	X(cuCtxCreate_v4, (CUcontext *context, void *params, unsigned flags, CUdevice device)) \
	WITH_V2(X, cuCtxDestroy, (CUcontext context)) \
	X(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device)) \
	WITH_V2(X, cuDevicePrimaryCtxRelease, (CUdevice device)) \
	WITH_V2(X, cuDevicePrimaryCtxReset, (CUdevice device)) \
	\
	X(cuMemGetInfo, (unsigned *available, unsigned *total)) \
	X(cuMemGetInfo_v2, (size_t *available, size_t *total)) \
	X(cuDeviceTotalMem, (unsigned *total, CUdevice device)) \
	X(cuDeviceTotalMem_v2, (size_t *total, CUdevice device)) \
	\
	WITH_PTSZ(X, cuLaunchKernel, (LAUNCH_SHAPE, void **extra)) \
	WITH_PTSZ(X, cuLaunchKernelEx, (const CUlaunchConfig *config, CUfunction f, void **args, void **extra)) \
	WITH_PTSZ(X, cuLaunchCooperativeKernel, (LAUNCH_SHAPE)) \
	X(cuLaunchCooperativeKernelMultiDevice, (CUDA_LAUNCH_PARAMS *launches, unsigned count, unsigned flags)) \
	WITH_PTSZ(X, cuGraphLaunch, (CUgraphExec exec, CUstream stream)) \
	X(cuLaunch, (CUfunction f)) \
	X(cuLaunchGrid, (CUfunction f, int width, int height)) \
	X(cuLaunchGridAsync, (CUfunction f, int width, int height, CUstream stream)) \
	\
	WITH_PTSZ(X, cuStreamSynchronize, (CUstream stream)) \
	X(cuEventSynchronize, (CUevent event)) \
	X(cuCtxSynchronize, (void)) \
	X(cuCtxSynchronize_v2, (CUcontext context))

#define CUDA_CALLED(X) \
	X(cuDeviceGetCount, (int *count)) \
	X(cuDeviceGetUuid, (CUuuid *uuid, CUdevice device)) \
	X(cuCtxGetCurrent, (CUcontext *context)) \
	X(cuCtxGetDevice, (CUdevice *device)) \
	X(cuCtxPushCurrent_v2, (CUcontext context)) \
	X(cuCtxPopCurrent_v2, (CUcontext *context)) \
	X(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active)) \
	X(cuStreamGetCtx, (CUstream stream, CUcontext *context)) \
	X(cuStreamIsCapturing, (CUstream stream, int *status)) \
	X(cuThreadExchangeStreamCaptureMode, (int *mode)) \
	X(cuDeviceGetMemPool, (CUmemoryPool *pool, CUdevice device)) \
	X(cuDeviceGetDefaultMemPool, (CUmemoryPool *pool, CUdevice device)) \
	X(cuMemPoolGetAttribute, (CUmemoryPool pool, int attribute, void *value)) \
	X(cuDeviceGetGraphMemAttribute, (CUdevice device, int attribute, void *value)) \
	X(cuEventCreate, (CUevent *event, unsigned flags)) \
	X(cuEventRecord, (CUevent event, CUstream stream)) \
	X(cuEventQuery, (CUevent event)) \
	X(cuEventElapsedTime, (float *ms, CUevent start, CUevent end))

#define NVML_WRAPPED(X) \
	X(nvmlDeviceGetMemoryInfo, (nvmlDevice_t device, nvmlMemory_t *memory)) \
	X(nvmlDeviceGetMemoryInfo_v2, (nvmlDevice_t device, nvmlMemory_v2_t *memory))

#define NVML_CALLED(X) \
	X(nvmlDeviceGetUUID, (nvmlDevice_t device, char *uuid, unsigned length)) \
	X(nvmlDeviceGetIndex, (nvmlDevice_t device, unsigned *index))
// clang-format on

// Every one of them returns an int, which is 0 for success.
#define DECLARE_EXPORT(name, params) __attribute__((visibility("default"))) int name params;
