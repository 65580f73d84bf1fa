// Virtual memory management. Memory lives until its handle is released and its last mapping is gone.
#include "charge.h"

#include <stdlib.h>

#include "lock.h"

// It is counted apart from the handle, whose number the driver may reuse while mappings remain.
struct physical {
	atomic_uint references;
	struct entry *charge;
};

static void let_go(struct entry *entries) {
	for (struct entry *e = entries, *next = NULL; e; e = next) {
		next = e->next;
		if (e->physical && --e->physical->references == 0) {
			drop(e->physical->charge);
			free(e->physical);
		}
		free(e);
	}
}

// Puts entries back after the driver refused to end them.
static CUresult ended(struct entry *entries, CUresult result) {
	if (result == CUDA_SUCCESS) {
		let_go(entries);
		return result;
	}
	HOLD(STATE_LOCK);
	for (struct entry *e = entries, *next = NULL; e; e = next) {
		next = e->next;
		table_put(e);
	}
	return result;
}

// Records one more handle or mapping if the driver made it. Each retain of a handle is an entry
// of its own. The caller has counted the reference.
static CUresult refer(struct entry *entry, CUresult result, struct entry as) {
	*entry = as;
	if (result != CUDA_SUCCESS) {
		let_go(entry);
		return result;
	}
	HOLD(STATE_LOCK);
	table_put(entry);
	return result;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *props, unsigned long long flags) {
	NEED(cuMemCreate);
	struct gpu *gpu = NULL;
	struct entry *charge = NULL;
	CUresult result = CUDA_SUCCESS;
	if (handle && props && props->location.type == CU_MEM_LOCATION_TYPE_DEVICE && (result = gpu_of_device(props->location.id, &gpu)) == CUDA_SUCCESS)
		result = charge_gpu(HANDLE, gpu, bytes, &charge);
	if (!charge)
		return result == CUDA_SUCCESS ? real.cuMemCreate(handle, bytes, props, flags) : result;
	struct entry *entry = malloc(sizeof *entry);
	struct physical *physical = malloc(sizeof *physical);
	if (!entry || !physical) {
		free(entry);
		free(physical);
		drop(charge);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	*physical = (struct physical){1, charge};
	result = real.cuMemCreate(handle, bytes, props, flags);
	return refer(entry, result, (struct entry){.kind = HANDLE, .key = result == CUDA_SUCCESS ? *handle : 0, .physical = physical});
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
	NEED(cuMemRelease);
	struct entry *entry = freeing(HANDLE, handle);
	return ended(entry, real.cuMemRelease(handle));
}

static struct physical *share(const struct entry *entry) {
	if (!entry || !entry->physical)
		return NULL;
	entry->physical->references++;
	return entry->physical;
}

// Mappings of other memory, imported or on the host, are recorded too, so that an unmap can step over them.
CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
	NEED(cuMemMap);
	struct entry *entry = malloc(sizeof *entry), as = {.kind = MAPPING, .key = address, .bytes = bytes};
	if (!entry)
		return CUDA_ERROR_OUT_OF_MEMORY;
	{
		HOLD(STATE_LOCK);
		as.physical = share(table_find(HANDLE, handle));
	}
	return refer(entry, real.cuMemMap(address, bytes, offset, handle, flags), as);
}

// One call may undo several mappings that lie end to end.
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
	NEED(cuMemUnmap);
	struct entry *taken = NULL, *entry = NULL;
	for (bytes_t done = 0; done < bytes && (entry = freeing(MAPPING, address + done)); done += entry->bytes) {
		entry->next = taken;
		taken = entry;
	}
	return ended(taken, real.cuMemUnmap(address, bytes));
}

struct search {
	uintptr_t address;
	const struct entry *found;
};

static bool find_mapping(struct entry *entry, void *argument) {
	struct search *search = argument;
	if (entry->kind == MAPPING && search->address - entry->key < entry->bytes)
		search->found = entry;
	return false;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
	NEED(cuMemRetainAllocationHandle);
	struct entry *entry = malloc(sizeof *entry), as = {.kind = HANDLE};
	if (!entry)
		return CUDA_ERROR_OUT_OF_MEMORY;
	{
		HOLD(STATE_LOCK);
		struct search search = {(uintptr_t)address, table_find(MAPPING, (uintptr_t)address)};
		if (!search.found)
			table_sift(find_mapping, &search);
		as.physical = share(search.found);
	}
	CUresult result = real.cuMemRetainAllocationHandle(handle, address);
	as.key = result == CUDA_SUCCESS && handle ? *handle : 0;
	return refer(entry, result, as);
}
