#include "charge.h"

#include <stdlib.h>

#include "graph.h"
#include "lock.h"
#include "pool.h"

CUresult charge(struct gpu *gpu, bytes_t bytes) {
	if (gpu_try_charge(gpu, bytes))
		return CUDA_SUCCESS;
	{
		HOLD(POOL_LOCK);
		pools_trim(gpu);
		graphs_trim(gpu);
	}
	return gpu_try_charge(gpu, bytes) ? CUDA_SUCCESS : gpu_refuse(gpu, bytes);
}

CUresult charge_gpu(enum kind kind, struct gpu *gpu, bytes_t bytes, struct entry **entry) {
	*entry = NULL;
	if (!gpu)
		return CUDA_SUCCESS;
	// The entry is made first, so that nothing can fail once the driver has allocated.
	struct entry *made = malloc(sizeof *made);
	CUresult result = made ? charge(gpu, bytes) : CUDA_ERROR_OUT_OF_MEMORY;
	if (result != CUDA_SUCCESS) {
		free(made);
		return result;
	}
	*made = (struct entry){.kind = kind, .gpu = gpu, .bytes = bytes};
	*entry = made;
	return CUDA_SUCCESS;
}

CUresult charge_context(enum kind kind, bytes_t bytes, struct entry **entry) {
	CUcontext context = NULL;
	struct gpu *gpu = NULL;
	*entry = NULL;
	CUresult result = gpu_of_context(&context, &gpu);
	if (result == CUDA_SUCCESS)
		result = charge_gpu(kind, gpu, bytes, entry);
	if (*entry)
		(*entry)->context = context;
	return result;
}

CUresult allocated(struct entry *entry, CUresult result, uint64_t key) {
	if (entry && result == CUDA_SUCCESS) {
		HOLD(STATE_LOCK);
		// If the key is taken, the driver has freed its last use in some way that we don't see.
		struct entry *stale = table_take(entry->kind, key);
		entry->key = key;
		table_put(entry);
		entry = stale;
	}
	drop(entry);
	return result;
}

struct entry *freeing(enum kind kind, uint64_t key) {
	HOLD(STATE_LOCK);
	return table_take(kind, key);
}

CUresult freed(struct entry *entry, CUresult result) {
	if (entry && result != CUDA_SUCCESS) {
		HOLD(STATE_LOCK);
		table_put(entry);
		entry = NULL;
	}
	drop(entry);
	return result;
}

void drop(struct entry *entries) {
	for (struct entry *e = entries, *next = NULL; e; e = next) {
		next = e->next;
		if (!e->pool)
			gpu_refund(e->gpu, e->bytes);
		free(e);
	}
}
