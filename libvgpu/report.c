// Makes CUDA and NVML report the slice as the GPU's size.
#include "gpu.h"

#include "pool.h"

struct sizes {
	bytes_t total, available;
};

// What is available is also bounded by the real GPU, which matters where memory is oversold.
static struct sizes as_slice(struct gpu *gpu, struct sizes whole) {
	if (!gpu)
		return whole;
	pools_refresh();
	struct account account = gpu_account(gpu);
	if (account.limit == UNLIMITED)
		return whole;
	bytes_t total = least(account.limit, whole.total);
	return (struct sizes){total, least(minus(total, account.used), whole.available)};
}

#define DEFINE_REPORTS(suffix, type)                                                              \
	CUresult cuMemGetInfo##suffix(type *available, type *total) {                                 \
		NEED(cuMemGetInfo##suffix);                                                               \
		type whole_available = 0, whole_total = 0;                                                \
		CUcontext context = NULL;                                                                 \
		struct gpu *gpu = NULL;                                                                   \
		CUresult result = real.cuMemGetInfo##suffix(&whole_available, &whole_total);              \
		if (result != CUDA_SUCCESS || (result = gpu_of_context(&context, &gpu)) != CUDA_SUCCESS)  \
			return result;                                                                        \
		struct sizes slice = as_slice(gpu, (struct sizes){whole_total, whole_available});         \
		if (available)                                                                            \
			*available = (type)slice.available;                                                   \
		if (total)                                                                                \
			*total = (type)slice.total;                                                           \
		return result;                                                                            \
	}                                                                                             \
	CUresult cuDeviceTotalMem##suffix(type *total, CUdevice device) {                             \
		NEED(cuDeviceTotalMem##suffix);                                                           \
		struct gpu *gpu = NULL;                                                                   \
		CUresult result = real.cuDeviceTotalMem##suffix(total, device);                           \
		if (result == CUDA_SUCCESS && total && (result = gpu_of_device(device, &gpu)) == CUDA_SUCCESS) \
			*total = (type)as_slice(gpu, (struct sizes){*total, 0}).total;                        \
		return result;                                                                            \
	}

DEFINE_REPORTS(, unsigned)
DEFINE_REPORTS(_v2, size_t)

// Rewrites NVML's figures so that they still add up, with nothing reserved.
static nvmlReturn_t rewrite(nvmlDevice_t device, unsigned long long *total, unsigned long long *available, unsigned long long *used, unsigned long long *reserved) {
	char uuid[UUID_SIZE];
	unsigned index = 0;
	struct gpu *gpu = NULL;
	nvmlReturn_t result = real.nvmlDeviceGetUUID ? real.nvmlDeviceGetUUID(device, uuid, sizeof uuid) : NVML_ERROR_FUNCTION_NOT_FOUND;
	if (result != NVML_SUCCESS)
		return result;
	bool indexed = real.nvmlDeviceGetIndex && real.nvmlDeviceGetIndex(device, &index) == NVML_SUCCESS;
	if (gpu_named(uuid, -1, indexed ? (int)index : -1, &gpu) != CUDA_SUCCESS)
		return NVML_ERROR_NO_PERMISSION;
	if (gpu && gpu_account(gpu).limit != UNLIMITED) {
		struct sizes slice = as_slice(gpu, (struct sizes){*total, *available});
		*total = slice.total;
		*available = slice.available;
		*used = slice.total - slice.available;
		*reserved = 0;
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
	if (!find_nvml() || !real.nvmlDeviceGetMemoryInfo)
		return NVML_ERROR_UNINITIALIZED;
	unsigned long long reserved = 0;
	nvmlReturn_t result = real.nvmlDeviceGetMemoryInfo(device, memory);
	return result == NVML_SUCCESS && memory ? rewrite(device, &memory->total, &memory->free, &memory->used, &reserved) : result;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
	if (!find_nvml() || !real.nvmlDeviceGetMemoryInfo_v2)
		return find_nvml() ? NVML_ERROR_FUNCTION_NOT_FOUND : NVML_ERROR_UNINITIALIZED;
	nvmlReturn_t result = real.nvmlDeviceGetMemoryInfo_v2(device, memory);
	return result == NVML_SUCCESS && memory ? rewrite(device, &memory->total, &memory->free, &memory->used, &memory->reserved) : result;
}
