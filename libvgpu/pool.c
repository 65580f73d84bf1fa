#include "pool.h"

#include <stdlib.h>

#include "charge.h"
#include "graph.h"
#include "lock.h"
#include "stream.h"

struct pool {
	CUmemoryPool handle;
	// NULL for a pool of host memory.
	struct gpu *gpu;
	bytes_t charged;
	struct pool *next;
};

// The pool lock guards the list. Its head may be read without, to see that it is empty.
static struct pool *_Atomic pools;

static bytes_t attribute(const struct pool *pool, int which, bytes_t otherwise) {
	uint64_t value = 0;
	return CALL(cuMemPoolGetAttribute, pool->handle, which, &value) == CUDA_SUCCESS ? value : otherwise;
}

// Brings the charge into line with the pool. Unless forced, it fails where the pool has outgrown the room.
static bool settle(struct pool *pool, bool force) {
	bytes_t reserved = attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, pool->charged);
	bytes_t grown = minus(reserved, pool->charged);
	if (force && grown)
		gpu_force_charge(pool->gpu, grown);
	else if (!gpu_try_charge(pool->gpu, grown))
		return false;
	gpu_refund(pool->gpu, minus(pool->charged, reserved));
	pool->charged = reserved;
	return true;
}

void pools_refresh(void) {
	if (!pools)
		return;
	HOLD(POOL_LOCK);
	RELAX_CAPTURE;
	for (struct pool *p = pools; p; p = p->next)
		if (p->gpu)
			settle(p, true);
}

void pools_trim(struct gpu *gpu) {
	RELAX_CAPTURE;
	for (struct pool *p = pools; p; p = p->next) {
		if (p->gpu == gpu) {
			(void)CALL(cuMemPoolTrimTo, p->handle, 0);
			settle(p, true);
		}
	}
}

void pools_forget(void) { pools = NULL; }

static struct pool *find(CUmemoryPool handle) {
	struct pool *p = pools;
	while (p && p->handle != handle)
		p = p->next;
	return p;
}

static struct pool *add(CUmemoryPool handle, struct gpu *gpu) {
	struct pool *p = find(handle);
	if (!p && (p = malloc(sizeof *p))) {
		*p = (struct pool){handle, gpu, 0, pools};
		pools = p;
	}
	return p;
}

// A pool that we didn't see made is some device's default. Any other counts against the stream's GPU.
static struct pool *find_or_add(CUmemoryPool handle, struct gpu *otherwise) {
	struct pool *p = find(handle);
	int count = 0;
	if (p || CALL(cuDeviceGetCount, &count) != CUDA_SUCCESS)
		return p ? p : add(handle, otherwise);
	for (CUdevice device = 0; device < count; device++) {
		CUmemoryPool usual = NULL;
		struct gpu *gpu = NULL;
		if (CALL(cuDeviceGetDefaultMemPool, &usual, device) == CUDA_SUCCESS && usual == handle && gpu_of_device(device, &gpu) == CUDA_SUCCESS)
			return add(handle, gpu);
	}
	return add(handle, otherwise);
}

// A managed pool with no location is left to find_or_add.
static CUresult note(CUresult result, const CUmemoryPool *handle, const CUmemLocation *location) {
	struct gpu *gpu = NULL;
	if (result == CUDA_SUCCESS && handle && location && location->type != 0 &&
	    (location->type != CU_MEM_LOCATION_TYPE_DEVICE || gpu_of_device(location->id, &gpu) == CUDA_SUCCESS)) {
		HOLD(POOL_LOCK);
		add(*handle, gpu);
	}
	return result;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *props) {
	NEED(cuMemPoolCreate);
	return note(real.cuMemPoolCreate(pool, props), pool, props ? &props->location : NULL);
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
	NEED(cuMemGetDefaultMemPool);
	return note(real.cuMemGetDefaultMemPool(pool, location, type), pool, location);
}

CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
	NEED(cuMemGetMemPool);
	return note(real.cuMemGetMemPool(pool, location, type), pool, location);
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
	NEED(cuMemPoolTrimTo);
	CUresult result = real.cuMemPoolTrimTo(pool, keep);
	pools_refresh();
	return result;
}

// Memory outlives its pool until it is freed, so from here on each allocation carries its own charge.
static bool orphan(struct entry *entry, void *argument) {
	struct pool *pool = argument;
	if (entry->pool == pool->handle) {
		entry->pool = NULL;
		entry->bytes = least(entry->bytes, pool->charged);
		pool->charged -= entry->bytes;
	}
	return false;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
	NEED(cuMemPoolDestroy);
	HOLD(POOL_LOCK);
	CUresult result = real.cuMemPoolDestroy(pool);
	struct pool *ended = result == CUDA_SUCCESS ? find(pool) : NULL;
	if (!ended)
		return result;
	if (pools == ended)
		pools = ended->next;
	for (struct pool *p = pools; p; p = p->next)
		if (p->next == ended)
			p->next = ended->next;
	{
		HOLD(STATE_LOCK);
		table_sift(orphan, ended);
	}
	gpu_refund(ended->gpu, ended->charged);
	free(ended);
	return result;
}

// Charges for what the pool must grow by at the least.
static bool charge_growth(struct pool *pool, bytes_t bytes) {
	settle(pool, true);
	bytes_t growth = minus(bytes, minus(pool->charged, attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, pool->charged)));
	if (!gpu_try_charge(pool->gpu, growth))
		return false;
	pool->charged += growth;
	return true;
}

struct request {
	CUdeviceptr *pointer;
	size_t bytes;
	// NULL for the current pool of the stream's device.
	CUmemoryPool pool;
	CUstream stream;
	CUresult (*call)(const struct request *);
};

static CUresult allocate_in(struct pool *pool, const struct request *r) {
	struct gpu *gpu = pool->gpu;
	if (!charge_growth(pool, r->bytes)) {
		pools_trim(gpu);
		graphs_trim(gpu);
		if (!charge_growth(pool, r->bytes))
			return gpu_refuse(gpu, r->bytes);
	}
	struct entry *entry = malloc(sizeof *entry);
	CUresult result = entry ? r->call(r) : CUDA_ERROR_OUT_OF_MEMORY;
	if (entry)
		*entry = (struct entry){.kind = LINEAR, .gpu = gpu, .bytes = r->bytes, .pool = pool->handle};
	// The pool grows in steps of its own, and its idle memory may be in the wrong pieces. The stream
	// isn't waited for, which could deadlock, so the charge stands until the pool lets go.
	if (!settle(pool, result != CUDA_SUCCESS)) {
		(void)CALL(cuMemFreeAsync, *r->pointer, r->stream);
		pools_trim(gpu);
		result = gpu_refuse(gpu, r->bytes);
	}
	return allocated(entry, result, result == CUDA_SUCCESS ? *r->pointer : 0);
}

static CUresult allocate(const struct request *r) {
	CUcontext context = NULL;
	struct gpu *gpu = NULL;
	CUresult result = gpu_of_stream(r->stream, &context, &gpu);
	if (result != CUDA_SUCCESS || !gpu || !r->pointer)
		return result == CUDA_SUCCESS ? r->call(r) : result;
	if (capturing(r->stream))
		return (result = graph_may_allocate(gpu, r->bytes)) == CUDA_SUCCESS ? r->call(r) : result;
	CUmemoryPool handle = r->pool;
	if (!handle && (result = CALL(cuDeviceGetMemPool, &handle, gpu->ordinal)) != CUDA_SUCCESS)
		return result;
	HOLD(POOL_LOCK);
	struct pool *pool = find_or_add(handle, gpu);
	if (!pool)
		return CUDA_ERROR_OUT_OF_MEMORY;
	return pool->gpu ? allocate_in(pool, r) : r->call(r);
}

#define DEFINE_ASYNC(suffix, resolve)                                                                         \
	static CUresult call_async##suffix(const struct request *r) {                                             \
		return real.cuMemAllocAsync##suffix(r->pointer, r->bytes, r->stream);                                 \
	}                                                                                                         \
	static CUresult call_from_pool##suffix(const struct request *r) {                                         \
		return real.cuMemAllocFromPoolAsync##suffix(r->pointer, r->bytes, r->pool, r->stream);                \
	}                                                                                                         \
	CUresult cuMemAllocAsync##suffix(CUdeviceptr *pointer, size_t bytes, CUstream stream) {                   \
		NEED(cuMemAllocAsync##suffix);                                                                        \
		return allocate(&(struct request){pointer, bytes, NULL, resolve(stream), call_async##suffix});        \
	}                                                                                                         \
	CUresult cuMemAllocFromPoolAsync##suffix(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) { \
		NEED(cuMemAllocFromPoolAsync##suffix);                                                                \
		return allocate(&(struct request){pointer, bytes, pool, resolve(stream), call_from_pool##suffix});    \
	}

DEFINE_ASYNC(, as_given)
DEFINE_ASYNC(_ptsz, per_thread)
