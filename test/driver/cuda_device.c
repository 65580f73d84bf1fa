// Devices, contexts, and finding functions by name.
#include "cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct gpu devices[MAX_GPUS];
int device_count;
__thread CUcontext current;
static __thread CUcontext pushed_over;
static struct CUctx_st primaries[MAX_GPUS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

int enter(void) { return pthread_mutex_lock(&mutex); }

void leave(const int *unused) {
	(void)unused;
	pthread_mutex_unlock(&mutex);
}

static bool valid(CUdevice device) { return device >= 0 && device < device_count; }

CUresult cuInit(unsigned flags) {
	(void)flags;
	LOCKED;
	struct gpu all[MAX_GPUS];
	int count = device_count ? 0 : read_gpus(all);
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	for (int i = 0; !visible && i < count; i++)
		devices[device_count++] = all[i];
	for (const char *item = visible; item && *item; item += strcspn(item, ","), item += *item == ',')
		for (int i = 0; i < count && device_count < MAX_GPUS; i++)
			if (*item == 'G' ? strncmp(item, all[i].uuid, strcspn(item, ",")) == 0 : strtol(item, NULL, 10) == i)
				devices[device_count++] = all[i];
	return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
	*count = device_count;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
	if (!valid(device))
		return CUDA_ERROR_INVALID_DEVICE;
	const char *text = devices[device].uuid + strlen("GPU");
	for (size_t i = 0; i < sizeof uuid->bytes; i++, text += 2) {
		text += *text == '-';
		uuid->bytes[i] = (unsigned char)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
	}
	return CUDA_SUCCESS;
}

static uint64_t usable(CUdevice device) { return (devices[device].memory - devices[device].reserved) * MIB; }

bool take_memory(CUdevice device, uint64_t bytes) {
	const struct gpu *g = &devices[device];
	struct process *own = own_process();
	if (bytes > usable(device) || (used_bytes(g, false) + bytes > usable(device) && used_bytes(g, true) + bytes > usable(device)))
		return false;
	own->bytes[g->line] += bytes;
	return true;
}

void give_memory(CUdevice device, uint64_t bytes) { own_process()->bytes[devices[device].line] -= bytes; }

static unsigned narrow(uint64_t bytes) { return bytes < UINT32_MAX ? (unsigned)bytes : UINT32_MAX; }

CUresult cuDeviceTotalMem_v2(size_t *total, CUdevice device) {
	if (!valid(device) || !total)
		return total ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
	*total = usable(device);
	return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
	if (!current)
		return CUDA_ERROR_INVALID_CONTEXT;
	*total = usable(current->device);
	*available = *total - used_bytes(&devices[current->device], true);
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(unsigned *total, CUdevice device) {
	size_t wide = 0;
	CUresult result = cuDeviceTotalMem_v2(&wide, device);
	*total = narrow(wide);
	return result;
}

CUresult cuMemGetInfo(unsigned *available, unsigned *total) {
	size_t wide_available = 0, wide_total = 0;
	CUresult result = cuMemGetInfo_v2(&wide_available, &wide_total);
	*available = narrow(wide_available);
	*total = narrow(wide_total);
	return result;
}

static CUresult activate(CUcontext context, CUdevice device) {
	if (!context->active && !take_memory(device, devices[device].context * MIB))
		return CUDA_ERROR_OUT_OF_MEMORY;
	context->device = device;
	context->active = true;
	return CUDA_SUCCESS;
}

static void deactivate(CUcontext context) {
	if (context->active)
		give_memory(context->device, devices[context->device].context * MIB);
	free_context_memory(context);
	context->active = false;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
	(void)flags;
	LOCKED;
	if (!valid(device))
		return CUDA_ERROR_INVALID_DEVICE;
	current = *context = calloc(1, sizeof **context);
	return activate(current, device);
}

CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) { return cuCtxCreate_v2(context, flags, device); }
CUresult cuCtxCreate_v3(CUcontext *context, void *params, int count, unsigned flags, CUdevice device) { return (void)params, (void)count, cuCtxCreate_v2(context, flags, device); }
CUresult cuCtxCreate_v4(CUcontext *context, void *params, unsigned flags, CUdevice device) { return (void)params, cuCtxCreate_v2(context, flags, device); }

CUresult cuCtxDestroy_v2(CUcontext context) {
	LOCKED;
	deactivate(context);
	if (current == context)
		current = NULL;
	free(context);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	LOCKED;
	if (!valid(device))
		return CUDA_ERROR_INVALID_DEVICE;
	*context = &primaries[device];
	primaries[device].retained++;
	return activate(*context, device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
	LOCKED;
	if (--primaries[device].retained == 0)
		deactivate(&primaries[device]);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
	LOCKED;
	deactivate(&primaries[device]);
	return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) { return cuCtxDestroy_v2(context); }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return cuDevicePrimaryCtxRelease_v2(device); }
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return cuDevicePrimaryCtxReset_v2(device); }

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
	LOCKED;
	*flags = 0;
	*active = valid(device) && primaries[device].active;
	return CUDA_SUCCESS;
}

// SIMGPU_NO_CONTEXT makes this fail while it is set.
CUresult cuCtxGetCurrent(CUcontext *context) {
	*context = current;
	return !current && getenv("SIMGPU_NO_CONTEXT") ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent_v2(CUcontext context) { return pushed_over = current, current = context, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent_v2(CUcontext *context) { return *context = current, current = pushed_over, CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { return current ? *device = current->device, CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

static void *exported(const char *name, const char *suffix) {
#define NAMED(function, params) {#function, (void *)(function)},
	static const struct {
		const char *name;
		void *function;
	} all[] = {CUDA_WRAPPED(NAMED) CUDA_CALLED(NAMED) CUDA_EXTRA(NAMED)};
	char symbol[128];
	(void)snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
	for (size_t i = 0; i < sizeof all / sizeof *all; i++)
		if (strcmp(all[i].name, symbol) == 0)
			return all[i].function;
	return NULL;
}

static CUresult future_alloc(void) { return CUDA_SUCCESS; }

// The real driver has a version for each function. Here every _v2 starts at 3020, and at 99000
// cuMemAlloc has a variant that nobody knows.
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
	void *found = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? exported(name, "_ptsz") : NULL;
	if (version >= 99000 && strcmp(name, "cuMemAlloc") == 0)
		found = (void *)future_alloc;
	if (!found && version >= 3020 && strcmp(name, "cuCtxSynchronize") != 0)
		found = exported(name, "_v2");
	*function = found ? found : exported(name, "");
	if (status)
		*status = *function == NULL;
	return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
	cuGetProcAddress_v2(name, function, version, flags, NULL);
	return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
