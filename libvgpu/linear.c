// Linear, pitched and managed memory.
#include "charge.h"

#include "pool.h"

// The driver gives large allocations whole 2 MiB pages, and packs small ones at 512 bytes.
static bytes_t rounded(bytes_t bytes) { return round_up(bytes, bytes > MIB ? 2 * MIB : 512); }

// What a pitch will be is known only afterwards, so the charge is corrected then.
static CUresult correct(struct entry *entry, bytes_t bytes) {
	if (!entry)
		return CUDA_SUCCESS;
	CUresult result = charge(entry->gpu, minus(bytes, entry->bytes));
	if (result == CUDA_SUCCESS) {
		gpu_refund(entry->gpu, minus(entry->bytes, bytes));
		entry->bytes = bytes;
	}
	return result;
}

#define DEFINE_ALLOC(name, params, ...)                                       \
	CUresult name params {                                                    \
		NEED(name);                                                           \
		struct entry *entry = NULL;                                           \
		CUresult result = charge_context(LINEAR, rounded(bytes), &entry);     \
		if (result == CUDA_SUCCESS)                                           \
			result = real.name(__VA_ARGS__);                                  \
		return allocated(entry, result, result == CUDA_SUCCESS && pointer ? *pointer : 0); \
	}

DEFINE_ALLOC(cuMemAlloc, (unsigned *pointer, unsigned bytes), pointer, bytes)
DEFINE_ALLOC(cuMemAlloc_v2, (CUdeviceptr * pointer, size_t bytes), pointer, bytes)
// Managed memory may all come to be on the GPU, so all of it is charged.
DEFINE_ALLOC(cuMemAllocManaged, (CUdeviceptr * pointer, size_t bytes, unsigned flags), pointer, bytes, flags)

#define DEFINE_PITCHED(name, release, pointer_t, size_type)                                           \
	CUresult name(pointer_t *pointer, size_type *pitch, size_type width, size_type height, unsigned element) { \
		NEED(name);                                                                                   \
		struct entry *entry = NULL;                                                                   \
		CUresult result = charge_context(LINEAR, rounded(times(width, height)), &entry);              \
		if (result == CUDA_SUCCESS)                                                                   \
			result = real.name(pointer, pitch, width, height, element);                               \
		if (result != CUDA_SUCCESS || !pointer || !pitch)                                             \
			return allocated(entry, result, 0);                                                       \
		if ((result = correct(entry, rounded(times(*pitch, height)))) != CUDA_SUCCESS)                \
			(void)CALL(release, *pointer);                                                            \
		return allocated(entry, result, *pointer);                                                    \
	}

DEFINE_PITCHED(cuMemAllocPitch, cuMemFree, unsigned, unsigned)
DEFINE_PITCHED(cuMemAllocPitch_v2, cuMemFree_v2, CUdeviceptr, size_t)

// Either kind of free takes either kind of pointer, so pools' pointers are in the same table.
#define DEFINE_FREE(name, params, ...)                         \
	CUresult name params {                                     \
		NEED(name);                                            \
		struct entry *entry = freeing(LINEAR, pointer);        \
		bool pooled = entry && entry->pool;                    \
		CUresult result = freed(entry, real.name(__VA_ARGS__)); \
		if (pooled)                                            \
			pools_refresh();                                   \
		return result;                                         \
	}

DEFINE_FREE(cuMemFree, (unsigned pointer), pointer)
DEFINE_FREE(cuMemFree_v2, (CUdeviceptr pointer), pointer)
DEFINE_FREE(cuMemFreeAsync, (CUdeviceptr pointer, CUstream stream), pointer, stream)
DEFINE_FREE(cuMemFreeAsync_ptsz, (CUdeviceptr pointer, CUstream stream), pointer, stream)
