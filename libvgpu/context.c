// Contexts. Each costs memory itself, and its end frees its linear memory and arrays, but not
// pools or VMM.
#include "charge.h"

#include "lock.h"
#include "meter.h"
#include "pool.h"

static CUresult charge_new(CUdevice device, struct entry **entry) {
	struct gpu *gpu = NULL;
	*entry = NULL;
	CUresult result = gpu_of_device(device, &gpu);
	return result == CUDA_SUCCESS ? charge_gpu(CONTEXT, gpu, gpu_context_cost(gpu), entry) : result;
}

static CUresult created(struct entry *entry, CUresult result, const CUcontext *context) {
	CUcontext made = result == CUDA_SUCCESS && context ? *context : NULL;
	if (entry)
		entry->context = made;
	return allocated(entry, result, (uintptr_t)made);
}

#define DEFINE_CREATE(name, params, ...)                                                 \
	CUresult name params {                                                               \
		NEED(name);                                                                      \
		struct entry *entry = NULL;                                                      \
		CUresult result = charge_new(device, &entry);                                    \
		return created(entry, result == CUDA_SUCCESS ? real.name(__VA_ARGS__) : result, context); \
	}

DEFINE_CREATE(cuCtxCreate, (CUcontext * context, unsigned flags, CUdevice device), context, flags, device)
DEFINE_CREATE(cuCtxCreate_v2, (CUcontext * context, unsigned flags, CUdevice device), context, flags, device)
DEFINE_CREATE(cuCtxCreate_v3, (CUcontext * context, void *params, int count, unsigned flags, CUdevice device), context, params, count, flags, device)
DEFINE_CREATE(cuCtxCreate_v4, (CUcontext * context, void *params, unsigned flags, CUdevice device), context, params, flags, device)

static bool primary_active(CUdevice device) {
	unsigned flags = 0;
	int active = 0;
	return CALL(cuDevicePrimaryCtxGetState, device, &flags, &active) == CUDA_SUCCESS && active;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	NEED(cuDevicePrimaryCtxRetain);
	struct entry *entry = NULL;
	CUresult result = primary_active(device) ? CUDA_SUCCESS : charge_new(device, &entry);
	return created(entry, result == CUDA_SUCCESS ? real.cuDevicePrimaryCtxRetain(context, device) : result, context);
}

// Only what was there before the driver's call ends: a new context may get the same address at once.
struct ending {
	CUcontext context;
	uint64_t serial;
};

static struct ending begin_ending(CUcontext context) {
	meter_collect(context);
	HOLD(STATE_LOCK);
	return (struct ending){context, table_serial()};
}

static bool ends_with(struct entry *entry, void *argument) {
	const struct ending *ending = argument;
	return entry->context == ending->context && entry->serial <= ending->serial;
}

static void finish_ending(struct ending ending) {
	struct entry *gone = NULL;
	if (!ending.context)
		return;
	meter_end(ending.context);
	{
		HOLD(STATE_LOCK);
		gone = table_sift(ends_with, &ending);
	}
	drop(gone);
	pools_refresh();
}

// The CUDA runtime can reach the primary context without passing us, so the driver is asked for it.
static CUcontext primary_of(CUdevice device) {
	CUcontext context = NULL;
	if (primary_active(device) && CALL(cuDevicePrimaryCtxRetain, &context, device) == CUDA_SUCCESS)
		(void)CALL(cuDevicePrimaryCtxRelease_v2, device);
	return context;
}

#define DEFINE_END(name, type, context, has_ended)     \
	CUresult name(type argument) {                     \
		NEED(name);                                    \
		struct ending ending = begin_ending(context);  \
		CUresult result = real.name(argument);         \
		if (result == CUDA_SUCCESS && (has_ended))     \
			finish_ending(ending);                     \
		return result;                                 \
	}

DEFINE_END(cuCtxDestroy, CUcontext, argument, true)
DEFINE_END(cuCtxDestroy_v2, CUcontext, argument, true)
DEFINE_END(cuDevicePrimaryCtxReset, CUdevice, primary_of(argument), true)
DEFINE_END(cuDevicePrimaryCtxReset_v2, CUdevice, primary_of(argument), true)
DEFINE_END(cuDevicePrimaryCtxRelease, CUdevice, primary_of(argument), !primary_active(argument))
DEFINE_END(cuDevicePrimaryCtxRelease_v2, CUdevice, primary_of(argument), !primary_active(argument))
