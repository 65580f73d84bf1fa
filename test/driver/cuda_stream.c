// Streams, events, launches and graphs. Streams run side by side, and only waiting takes real time.
#include "cuda.h"

#include <stdlib.h>
#include <time.h>

struct CUevent_st {
	int64_t at;
};

static struct CUstream_st default_streams[MAX_GPUS];
static struct {
	int64_t busy_until, busy, since;
} activity[MAX_GPUS];
static int captures;
static __thread int capture_mode;

struct CUstream_st *stream_of(CUstream stream) {
	if ((uintptr_t)stream > (uintptr_t)STREAM_PER_THREAD)
		return stream;
	if (!current)
		return NULL;
	default_streams[current->device].context = current;
	return &default_streams[current->device];
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
	(void)flags;
	*stream = calloc(1, sizeof **stream);
	(*stream)->context = current;
	return CUDA_SUCCESS;
}

// Defines a call on a stream, which it has as s.
#define ON_STREAM(name, params, ...)               \
	CUresult name params {                         \
		LOCKED;                                    \
		struct CUstream_st *s = stream_of(stream); \
		if (!s)                                    \
			return CUDA_ERROR_INVALID_CONTEXT;     \
		__VA_ARGS__;                               \
		return CUDA_SUCCESS;                       \
	}

static int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }

static void run(struct CUstream_st *s, int64_t duration) {
	if (s->capture) {
		s->capture->duration += duration;
		return;
	}
	CUdevice device = s->context->device;
	int64_t now = now_ns(), start = later(now, s->busy_until), window = now - activity[device].since;
	s->busy_until = start + duration;
	activity[device].busy += later(0, s->busy_until - later(start, activity[device].busy_until));
	activity[device].busy_until = later(activity[device].busy_until, s->busy_until);
	if (window > 300000000) {
		int64_t percent = 100 * activity[device].busy / window;
		own_process()->percent[devices[device].line] = percent < 100 ? percent : 100;
		own_process()->measured[devices[device].line] = now;
		activity[device].busy = 0;
		activity[device].since = now;
	}
}

static CUresult wait_until(int64_t time) {
	for (int64_t left = 0; (left = time - now_ns()) > 0;)
		nanosleep(&(struct timespec){left / 1000000000, left % 1000000000}, NULL);
	LOCKED;
	release_idle_pools();
	return CUDA_SUCCESS;
}

static ON_STREAM(stream_end, (CUstream stream, int64_t *time), *time = s->busy_until)
static ON_STREAM(device_end, (CUstream stream, int64_t *time), *time = activity[s->context->device].busy_until)
static ON_STREAM(launch, (CUstream stream, int64_t blocks), run(s, 1000 * blocks))

CUresult cuStreamSynchronize(CUstream stream) {
	int64_t time = 0;
	return stream_end(stream, &time) == CUDA_SUCCESS ? wait_until(time) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxSynchronize(void) {
	int64_t time = 0;
	return device_end(NULL, &time) == CUDA_SUCCESS ? wait_until(time) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamSynchronize_ptsz(CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuCtxSynchronize_v2(CUcontext context) { return (void)context, cuCtxSynchronize(); }
CUresult cuEventSynchronize(CUevent event) { return wait_until(event->at); }

ON_STREAM(cuStreamGetCtx, (CUstream stream, CUcontext *context), *context = s->context)
ON_STREAM(cuStreamIsCapturing, (CUstream stream, int *status), *status = s->capture != NULL)
ON_STREAM(cuStreamBeginCapture_v2, (CUstream stream, int mode), (void)mode; captures++; cuGraphCreate(&s->capture, 0))
ON_STREAM(cuStreamEndCapture, (CUstream stream, CUgraph *graph), captures--; *graph = s->capture; s->capture = NULL)

CUresult cuThreadExchangeStreamCaptureMode(int *mode) {
	int old = capture_mode;
	capture_mode = *mode;
	*mode = old;
	return CUDA_SUCCESS;
}

// The real driver would spoil the capture for these two. Here the test ends.
ON_STREAM(cuEventRecord, (CUevent event, CUstream stream), if (s->capture) abort(); event->at = later(now_ns(), s->busy_until))

CUresult cuEventQuery(CUevent event) {
	LOCKED;
	if (captures && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
		abort();
	return now_ns() >= event->at ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) { return (void)flags, *event = calloc(1, sizeof **event), CUDA_SUCCESS; }
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) { return *ms = (float)(end->at - start->at) / 1e6F, CUDA_SUCCESS; }

// A grid of no blocks does nothing at all, for benchmarks.
CUresult cuLaunchKernel(LAUNCH_SHAPE, void **extra) {
	(void)f, (void)bx, (void)by, (void)bz, (void)shared, (void)args, (void)extra;
	return gx ? launch(stream, (int64_t)gx * gy * gz) : CUDA_SUCCESS;
}

CUresult cuLaunchKernel_ptsz(LAUNCH_SHAPE, void **extra) { return cuLaunchKernel(f, gx, gy, gz, bx, by, bz, shared, stream, args, extra); }
CUresult cuLaunchCooperativeKernel(LAUNCH_SHAPE) { return cuLaunchKernel(f, gx, gy, gz, bx, by, bz, shared, stream, args, NULL); }
CUresult cuLaunchCooperativeKernel_ptsz(LAUNCH_SHAPE) { return cuLaunchKernel(f, gx, gy, gz, bx, by, bz, shared, stream, args, NULL); }
CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction f, void **args, void **extra) { return cuLaunchKernel(f, c->gridDimX, c->gridDimY, c->gridDimZ, 1, 1, 1, 0, c->hStream, args, extra); }
CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *c, CUfunction f, void **args, void **extra) { return cuLaunchKernelEx(c, f, args, extra); }
CUresult cuLaunchGridAsync(CUfunction f, int width, int height, CUstream stream) { return (void)f, launch(stream, (int64_t)width * height); }
CUresult cuLaunchGrid(CUfunction f, int width, int height) { return cuLaunchGridAsync(f, width, height, NULL); }
CUresult cuLaunch(CUfunction f) { return cuLaunchGridAsync(f, 1, 1, NULL); }

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *launches, unsigned count, unsigned flags) {
	(void)flags;
	for (unsigned i = 0; i < count; i++)
		launch(launches[i].hStream, launches[i].gridDimX);
	return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
	(void)flags;
	*graph = calloc(1, sizeof **graph);
	(*graph)->device = current->device;
	return CUDA_SUCCESS;
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *params) {
	(void)node, (void)after, (void)count;
	graph->bytes += params->bytesize;
	return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUgraphNodeParams *params) { return cuGraphAddMemAllocNode(node, graph, after, count, &params->alloc); }
CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const void *edges, size_t count, CUgraphNodeParams *params) { return (void)edges, cuGraphAddNode(node, graph, after, count, params); }

// A graph is its own executable. With params, it is uploaded too.
CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) { return (void)flags, *exec = (CUgraphExec)graph, CUDA_SUCCESS; }
CUresult cuGraphInstantiateWithParams(CUgraphExec *exec, CUgraph graph, void *params) { return (void)params, cuGraphUpload(*exec = (CUgraphExec)graph, NULL); }
CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec *exec, CUgraph graph, void *params) { return cuGraphInstantiateWithParams(exec, graph, params); }

ON_STREAM(cuGraphUpload, (CUgraphExec exec, CUstream stream), if (reserve_graph_memory((CUgraph)exec)) return CUDA_ERROR_OUT_OF_MEMORY)
ON_STREAM(cuGraphLaunch, (CUgraphExec exec, CUstream stream), if (reserve_graph_memory((CUgraph)exec)) return CUDA_ERROR_OUT_OF_MEMORY; run(s, ((CUgraph)exec)->duration))
CUresult cuGraphUpload_ptsz(CUgraphExec exec, CUstream stream) { return cuGraphUpload(exec, stream); }
CUresult cuGraphLaunch_ptsz(CUgraphExec exec, CUstream stream) { return cuGraphLaunch(exec, stream); }
