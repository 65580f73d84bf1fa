#include "gpu.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ledger.h"
#include "lock.h"
#include "log.h"

static struct gpu gpus[MAX_GPUS];
static int gpu_count;
static struct gpu *_Atomic by_ordinal[MAX_GPUS];

static _Atomic nanos_t next_read;
static _Atomic enum grant_state state;
static atomic_bool affects_launches;

static void apply_limit(struct gpu *gpu) {
	gpu->limit = grant_limit(gpu->uuid, gpu->ordinal, gpu->index);
	gpu->cores = gpu->limit.cores;
}

static void read_limits(void) {
	const char *library = grant_library();
	HOLD(STATE_LOCK);
	state = grant_read(library);
	for (int i = 0; i < gpu_count; i++)
		apply_limit(&gpus[i]);
	affects_launches = state == GRANT_BROKEN || (state == GRANT_READ && grant_caps_cores());
	next_read = clock_now(CLOCK_MONOTONIC_COARSE) + 100 * MILLISECOND;
}

static void refresh_limits(void) {
	if (clock_now(CLOCK_MONOTONIC_COARSE) >= next_read)
		read_limits();
}

bool limits_affect_launches(void) {
	refresh_limits();
	return affects_launches;
}

CUresult gpu_named(const char *uuid, int ordinal, int index, struct gpu **gpu) {
	*gpu = NULL;
	refresh_limits();
	if (state != GRANT_READ)
		return state == GRANT_NONE ? CUDA_SUCCESS : CUDA_ERROR_NOT_PERMITTED;
	HOLD(STATE_LOCK);
	struct gpu *found = gpus;
	while (found < gpus + gpu_count && strcmp(found->uuid, uuid) != 0)
		found++;
	if (found == gpus + gpu_count) {
		int column = gpu_count < MAX_GPUS ? ledger_column(uuid) : -1;
		if (column < 0)
			return CUDA_ERROR_NOT_PERMITTED;
		*found = (struct gpu){.ordinal = -1, .index = index, .column = column};
		(void)snprintf(found->uuid, sizeof found->uuid, "%s", uuid);
		gpu_count++;
	}
	if (ordinal >= 0 && found->ordinal < 0)
		found->ordinal = ordinal;
	apply_limit(found);
	*gpu = found;
	return CUDA_SUCCESS;
}

CUresult gpu_of_device(CUdevice device, struct gpu **gpu) {
	*gpu = NULL;
	refresh_limits();
	if (state == GRANT_NONE)
		return CUDA_SUCCESS;
	if (device < 0 || device >= MAX_GPUS)
		return CUDA_ERROR_INVALID_DEVICE;
	if ((*gpu = by_ordinal[device]))
		return CUDA_SUCCESS;
	CUuuid id;
	CUresult result = CALL(cuDeviceGetUuid, &id, device);
	if (result != CUDA_SUCCESS)
		return result;
	char uuid[UUID_SIZE] = "GPU";
	for (size_t i = 0, at = 3; i < sizeof id.bytes; i++)
		at += (size_t)snprintf(uuid + at, sizeof uuid - at, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", id.bytes[i]);
	result = gpu_named(uuid, device, -1, gpu);
	by_ordinal[device] = *gpu;
	return result;
}

CUresult gpu_of_context(CUcontext *current, struct gpu **gpu) {
	CUdevice device = 0;
	*gpu = NULL;
	CUresult result = CALL(cuCtxGetCurrent, current);
	if (result == CUDA_SUCCESS)
		result = CALL(cuCtxGetDevice, &device);
	return result == CUDA_SUCCESS ? gpu_of_device(device, gpu) : result;
}

CUresult gpu_of_stream(CUstream stream, CUcontext *context, struct gpu **gpu) {
	CUcontext owner = NULL, current = NULL;
	if (CALL(cuStreamGetCtx, stream, &owner) != CUDA_SUCCESS || (CALL(cuCtxGetCurrent, &current) == CUDA_SUCCESS && owner == current) ||
	    CALL(cuCtxPushCurrent_v2, owner) != CUDA_SUCCESS)
		return gpu_of_context(context, gpu);
	CUresult result = gpu_of_context(context, gpu);
	(void)CALL(cuCtxPopCurrent_v2, &owner);
	return result;
}

static bool reserve(struct gpu *gpu, bytes_t bytes, bool reap) {
	HOLD(STATE_LOCK);
	if (reap)
		ledger_reap();
	return ledger_reserve(gpu->column, bytes, minus(gpu->limit.memory, gpu->limit.unseen));
}

bool gpu_try_charge(struct gpu *gpu, bytes_t bytes) {
	if (!gpu || bytes == 0 || reserve(gpu, bytes, false))
		return true;
	// The slice may just have grown, a process may have died, or a racer may have failed with us.
	// Racers get out of step by pausing, not by a lock, which a stopped process could hold for ever.
	read_limits();
	for (int attempt = 0; attempt < 4; attempt++) {
		if (reserve(gpu, bytes, true))
			return true;
		pause_for((clock_now(CLOCK_MONOTONIC) + getpid()) % 97 * MICROSECOND);
	}
	return false;
}

void gpu_force_charge(struct gpu *gpu, bytes_t bytes) {
	HOLD(STATE_LOCK);
	if (gpu)
		(void)ledger_reserve(gpu->column, bytes, UNLIMITED);
}

void gpu_refund(struct gpu *gpu, bytes_t bytes) {
	if (!gpu || bytes == 0)
		return;
	HOLD(STATE_LOCK);
	ledger_release(gpu->column, bytes);
}

struct account gpu_account(struct gpu *gpu) {
	HOLD(STATE_LOCK);
	ledger_reap();
	return (struct account){gpu->limit.memory, plus(ledger_total(gpu->column), gpu->limit.unseen)};
}

bytes_t gpu_context_cost(struct gpu *gpu) {
	HOLD(STATE_LOCK);
	return gpu ? gpu->limit.context : 0;
}

CUresult gpu_refuse(struct gpu *gpu, bytes_t bytes) {
	struct account a = gpu_account(gpu);
	say("out of memory: asked for %" PRIu64 " MiB on %s, where this container uses %" PRIu64 " of its %" PRIu64
	    " MiB; free some, or raise the pod's gpumem",
	    round_up(bytes, MIB) / MIB, gpu->uuid, round_up(a.used, MIB) / MIB, a.limit / MIB);
	return CUDA_ERROR_OUT_OF_MEMORY;
}
