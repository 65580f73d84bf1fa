// A GPU's limits and accounts. GPUs are known by UUID, since CUDA and NVML number them differently.
#pragma once

#include "grant.h"
#include "real.h"

struct gpu {
	char uuid[UUID_SIZE];
	int ordinal, index, column;
	// The state lock guards limit. cores is a copy for launches, which take no lock.
	struct limit limit;
	atomic_uint cores;
};

// These succeed with a NULL GPU where the process has no limits at all.
CUresult gpu_named(const char *uuid, int ordinal, int index, struct gpu **gpu);
CUresult gpu_of_device(CUdevice device, struct gpu **gpu);
CUresult gpu_of_context(CUcontext *current, struct gpu **gpu);
// Also gives the stream's context, which need not be the current one.
CUresult gpu_of_stream(CUstream stream, CUcontext *context, struct gpu **gpu);

// Rereads the limits if they are 100 ms old. Returns whether launches need more than passing on.
bool limits_affect_launches(void);

// Charges memory ahead of the driver's call. It returns false if there is no room.
bool gpu_try_charge(struct gpu *gpu, bytes_t bytes);
// Charges memory that the driver has handed out already, with or without room.
void gpu_force_charge(struct gpu *gpu, bytes_t bytes);
void gpu_refund(struct gpu *gpu, bytes_t bytes);
// Tells the user, and returns the error for the program.
CUresult gpu_refuse(struct gpu *gpu, bytes_t bytes);

struct account {
	bytes_t limit, used;
};
// Leaves out dead processes.
struct account gpu_account(struct gpu *gpu);
bytes_t gpu_context_cost(struct gpu *gpu);
