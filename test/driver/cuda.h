// A simulated libcuda.so.1. It keeps the driver's books as NVIDIA's headers describe them, and
// runs no code: a kernel takes one microsecond for each block of its grid.
#pragma once

#include "gpus.h"

#include <pthread.h>

// Besides the limiter's list, what a test program needs.
#define CUDA_EXTRA(X)                                                              \
	X(cuInit, (unsigned flags))                                                    \
	X(cuCtxSetCurrent, (CUcontext context))                                        \
	X(cuStreamCreate, (CUstream * stream, unsigned flags))                         \
	X(cuStreamBeginCapture_v2, (CUstream stream, int mode))                        \
	X(cuStreamEndCapture, (CUstream stream, CUgraph * graph))                      \
	X(cuGraphCreate, (CUgraph * graph, unsigned flags))                            \
	X(cuGraphInstantiateWithFlags, (CUgraphExec * exec, CUgraph graph, unsigned long long flags)) \
	X(cuMemPoolSetAttribute, (CUmemoryPool pool, int attribute, void *value))

CUDA_WRAPPED(DECLARE_EXPORT)
CUDA_CALLED(DECLARE_EXPORT)
CUDA_EXTRA(DECLARE_EXPORT)

struct CUctx_st {
	CUdevice device;
	int retained;
	bool active;
};

struct CUgraph_st {
	CUdevice device;
	uint64_t bytes;
	int64_t duration;
};

struct CUstream_st {
	CUcontext context;
	int64_t busy_until;
	struct CUgraph_st *capture;
};

extern struct gpu devices[MAX_GPUS];
extern int device_count;
extern __thread CUcontext current;

// One lock guards the whole driver.
int enter(void);
void leave(const int *unused);
#define LOCKED __attribute__((cleanup(leave), unused)) const int locked = enter()

// These need the lock.
bool take_memory(CUdevice device, uint64_t bytes);
void give_memory(CUdevice device, uint64_t bytes);
void free_context_memory(CUcontext context);
void release_idle_pools(void);
CUresult reserve_graph_memory(const struct CUgraph_st *graph);
// Returns NULL with no context.
struct CUstream_st *stream_of(CUstream stream);
