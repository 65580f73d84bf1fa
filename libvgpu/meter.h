// Keeps a container to its share of a GPU's time.
//
// The ledger holds when the container may next launch. Work that takes t moves that on by
// t / share. A launch is charged what its kernel took before, so a burst can't queue up unpaid.
// Some launches are timed with events, and the difference is settled when they end.
#pragma once

#include "gpu.h"

// One launch, from meter_begin to meter_finish.
struct launch {
	struct gpu *gpu;
	CUstream stream;
	nanos_t estimate;
	// NULL if this launch isn't timed.
	struct sample *sample;
};

// Waits for the container's turn. kernel tells apart work of different lengths. stream is resolved.
CUresult meter_begin(struct launch *launch, uint64_t kernel, CUstream stream);
// Takes and returns the result of the driver's launch.
CUresult meter_finish(const struct launch *launch, CUresult result);

// Settles the timed launches that have ended, in one context or with NULL in the current one.
void meter_collect(CUcontext context);
// Forgets a context, whose events have ended with it.
void meter_end(CUcontext context);
// For the child of a fork.
void meters_forget(void);
