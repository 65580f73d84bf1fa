// Waiting for the GPU is when pools give memory back and timed launches end. Only this process
// can see either, and it may then idle while the container's others need the room.
#include "meter.h"

#include "pool.h"

#define DEFINE_WAIT(name, params, ...)            \
	CUresult name params {                        \
		NEED(name);                               \
		CUresult result = real.name(__VA_ARGS__); \
		pools_refresh();                          \
		meter_collect(NULL);                      \
		return result;                            \
	}

DEFINE_WAIT(cuStreamSynchronize, (CUstream stream), stream)
DEFINE_WAIT(cuStreamSynchronize_ptsz, (CUstream stream), stream)
DEFINE_WAIT(cuEventSynchronize, (CUevent event), event)
DEFINE_WAIT(cuCtxSynchronize, (void), )
DEFINE_WAIT(cuCtxSynchronize_v2, (CUcontext context), context)
