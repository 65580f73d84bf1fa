// Linear memory, arrays, pools and VMM. Each allocation is a block, and its number is its address.
#include "cuda.h"

#include <stdlib.h>

enum { BLOCKS = 1 << 15, ADDRESS_SHIFT = 16, MAPPINGS = 256, RELEASE_THRESHOLD = 4 };
#define POOL_STEP (32 * MIB)

struct CUmemPoolHandle_st {
	// -1 for host memory.
	CUdevice device;
	uint64_t reserved, used, threshold;
	struct CUmemPoolHandle_st *next;
};

static struct block {
	unsigned references, next_free;
	CUdevice device;
	uint64_t bytes;
	CUcontext context;
	CUmemoryPool pool;
} blocks[BLOCKS];
static unsigned blocks_used = 1, first_free;
static CUmemoryPool pools, default_pools[MAX_GPUS + 1];
static uint64_t graph_memory[MAX_GPUS];

static struct mapping {
	CUdeviceptr address, bytes, handle;
} mappings[MAPPINGS];

static CUresult add_block(CUdeviceptr *address, struct block block) {
	if (!address || block.bytes == 0)
		return CUDA_ERROR_INVALID_VALUE;
	if ((!first_free && blocks_used == BLOCKS) || (!block.pool && block.device >= 0 && !take_memory(block.device, block.bytes)))
		return CUDA_ERROR_OUT_OF_MEMORY;
	unsigned number = first_free ? first_free : blocks_used++;
	first_free = first_free ? blocks[number].next_free : 0;
	block.references = 1;
	blocks[number] = block;
	*address = (CUdeviceptr)number << ADDRESS_SHIFT;
	return CUDA_SUCCESS;
}

static struct block *block_at(CUdeviceptr address) {
	CUdeviceptr number = address >> ADDRESS_SHIFT;
	return number < blocks_used && blocks[number].references ? &blocks[number] : NULL;
}

static CUresult release(struct block *b) {
	if (!b)
		return CUDA_ERROR_INVALID_VALUE;
	if (--b->references > 0)
		return CUDA_SUCCESS;
	if (b->pool)
		b->pool->used -= b->bytes;
	else if (b->device >= 0)
		give_memory(b->device, b->bytes);
	b->next_free = first_free;
	first_free = (unsigned)(b - blocks);
	return CUDA_SUCCESS;
}

void free_context_memory(CUcontext context) {
	for (unsigned i = 1; i < blocks_used; i++)
		if (blocks[i].references && blocks[i].context == context)
			release(&blocks[i]);
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
	LOCKED;
	return current ? add_block(pointer, (struct block){.device = current->device, .bytes = bytes, .context = current}) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
	LOCKED;
	return release(block_at(pointer));
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
	(void)element;
	*pitch = (width + 511) / 512 * 512;
	return cuMemAlloc_v2(pointer, *pitch * height);
}

CUresult cuMemAllocPitch(unsigned *pointer, unsigned *pitch, unsigned width, unsigned height, unsigned element) {
	CUdeviceptr wide = 0;
	size_t wide_pitch = 0;
	CUresult result = cuMemAllocPitch_v2(&wide, &wide_pitch, width, height, element);
	*pointer = (unsigned)wide;
	*pitch = (unsigned)wide_pitch;
	return result;
}

CUresult cuMemAlloc(unsigned *pointer, unsigned bytes) { return cuMemAllocPitch(pointer, &bytes, bytes, 1, 4); }
CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) { return (void)flags, cuMemAlloc_v2(pointer, bytes); }
CUresult cuMemFree(unsigned pointer) { return cuMemFree_v2(pointer); }

// Every array has 4 bytes to a channel.
static CUresult new_array(void *array, size_t width, size_t height, size_t depth, unsigned channels) {
	return cuMemAlloc_v2(array, width * (height ? height : 1) * (depth ? depth : 1) * channels * 4);
}

CUresult cuArrayCreate(CUarray *array, const CUDA_ARRAY_DESCRIPTOR_v1 *d) { return new_array(array, d->Width, d->Height, 0, d->NumChannels); }
CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *d) { return d ? new_array(array, d->Width, d->Height, 0, d->NumChannels) : CUDA_ERROR_INVALID_VALUE; }
CUresult cuArray3DCreate(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR_v1 *d) { return new_array(array, d->Width, d->Height, d->Depth, d->NumChannels); }
CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *d) { return new_array(array, d->Width, d->Height, d->Depth, d->NumChannels); }
CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *d, unsigned levels) { return (void)levels, new_array(array, d->Width, d->Height, d->Depth, d->NumChannels); }
CUresult cuArrayDestroy(CUarray array) { return cuMemFree_v2((uintptr_t)array); }
CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) { return cuMemFree_v2((uintptr_t)array); }

static CUdevice device_at(const CUmemLocation *location) { return location->type == CU_MEM_LOCATION_TYPE_DEVICE ? location->id : -1; }

static CUmemoryPool new_pool(CUdevice device) {
	CUmemoryPool pool = calloc(1, sizeof *pool);
	*pool = (struct CUmemPoolHandle_st){.device = device, .next = pools};
	return pools = pool;
}

static void trim(CUmemoryPool pool, uint64_t keep) {
	keep = keep > pool->used ? keep : pool->used;
	if (keep < pool->reserved) {
		keep = (keep + POOL_STEP - 1) / POOL_STEP * POOL_STEP;
		if (pool->device >= 0)
			give_memory(pool->device, pool->reserved - keep);
		pool->reserved = keep;
	}
}

void release_idle_pools(void) {
	for (CUmemoryPool pool = pools; pool; pool = pool->next)
		trim(pool, pool->threshold);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
	LOCKED;
	if (!default_pools[device + 1])
		default_pools[device + 1] = new_pool(device);
	*pool = default_pools[device + 1];
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) { return cuDeviceGetDefaultMemPool(pool, device); }
CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) { return (void)type, cuDeviceGetDefaultMemPool(pool, device_at(location)); }
CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) { return cuMemGetDefaultMemPool(pool, location, type); }

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *props) {
	LOCKED;
	*pool = new_pool(device_at(&props->location));
	return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
	LOCKED;
	trim(pool, keep);
	return CUDA_SUCCESS;
}

// What is still allocated stays until it is freed.
CUresult cuMemPoolDestroy(CUmemoryPool pool) { return pool->threshold = 0, cuMemPoolTrimTo(pool, 0); }

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, int attribute, void *value) {
	LOCKED;
	*(uint64_t *)value = attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT ? pool->used : pool->reserved;
	return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value) {
	return attribute == RELEASE_THRESHOLD ? pool->threshold = *(uint64_t *)value, CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
	LOCKED;
	struct CUstream_st *s = stream_of(stream);
	if (!s || !pointer)
		return s ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_CONTEXT;
	if (s->capture) {
		s->capture->bytes += bytes;
		return CUDA_SUCCESS;
	}
	uint64_t needed = (pool->used + bytes + POOL_STEP - 1) / POOL_STEP * POOL_STEP;
	if (needed > pool->reserved) {
		if (pool->device >= 0 && !take_memory(pool->device, needed - pool->reserved))
			return CUDA_ERROR_OUT_OF_MEMORY;
		pool->reserved = needed;
	}
	pool->used += bytes;
	return add_block(pointer, (struct block){.device = pool->device, .bytes = bytes, .pool = pool});
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
	CUcontext context = NULL;
	CUmemoryPool pool = NULL;
	if (cuStreamGetCtx(stream, &context) != CUDA_SUCCESS)
		return CUDA_ERROR_INVALID_CONTEXT;
	cuDeviceGetMemPool(&pool, context->device);
	return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) { return (void)stream, cuMemFree_v2(pointer); }
CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) { return cuMemFreeAsync(pointer, stream); }
CUresult cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUstream stream) { return cuMemAllocAsync(pointer, bytes, stream); }
CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) { return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream); }

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *props, unsigned long long flags) {
	(void)flags;
	LOCKED;
	return props ? add_block(handle, (struct block){.device = device_at(&props->location), .bytes = bytes}) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return cuMemFree_v2(handle); }

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
	(void)offset, (void)flags;
	LOCKED;
	for (struct mapping *m = mappings; block_at(handle) && m < mappings + MAPPINGS; m++) {
		if (!m->bytes) {
			*m = (struct mapping){address, bytes, handle};
			block_at(handle)->references++;
			return CUDA_SUCCESS;
		}
	}
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
	LOCKED;
	CUresult result = CUDA_ERROR_INVALID_VALUE;
	for (struct mapping *m = mappings; m < mappings + MAPPINGS; m++) {
		if (m->bytes && m->address - address < bytes) {
			result = release(block_at(m->handle));
			m->bytes = 0;
		}
	}
	return result;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
	LOCKED;
	for (struct mapping *m = mappings; m < mappings + MAPPINGS; m++) {
		if ((uintptr_t)address - m->address < m->bytes) {
			block_at(*handle = m->handle)->references++;
			return CUDA_SUCCESS;
		}
	}
	return CUDA_ERROR_INVALID_VALUE;
}

// Graphs take turns with one reserve, which only grows until it is trimmed.
CUresult reserve_graph_memory(const struct CUgraph_st *graph) {
	uint64_t *reserved = &graph_memory[graph->device];
	if (graph->bytes > *reserved) {
		if (!take_memory(graph->device, graph->bytes - *reserved))
			return CUDA_ERROR_OUT_OF_MEMORY;
		*reserved = graph->bytes;
	}
	return CUDA_SUCCESS;
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
	LOCKED;
	give_memory(device, graph_memory[device]);
	graph_memory[device] = 0;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, int attribute, void *value) {
	LOCKED;
	*(uint64_t *)value = attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT ? graph_memory[device] : 0;
	return CUDA_SUCCESS;
}
