// Launches. With no cap on cores they cost one look at the clock.
#include "meter.h"

#include "graph.h"
#include "stream.h"

// The same function takes longer on a larger grid.
static uint64_t kernel_id(const void *function, uint64_t x, uint64_t y, uint64_t z) { return (uintptr_t)function ^ (x * y * z) << 40 ^ x * y * z >> 24; }

#define METERED(name, kernel, stream, ...)                                  \
	do {                                                                    \
		if (!limits_affect_launches())                                      \
			return real.name(__VA_ARGS__);                                  \
		struct launch launch;                                               \
		CUresult turn = meter_begin(&launch, kernel, stream);               \
		return turn == CUDA_SUCCESS ? meter_finish(&launch, real.name(__VA_ARGS__)) : turn; \
	} while (0)

#define DEFINE_LAUNCHES(suffix, resolve)                                                                                    \
	CUresult cuLaunchKernel##suffix(LAUNCH_SHAPE, void **extra) {                                                           \
		NEED(cuLaunchKernel##suffix);                                                                                       \
		METERED(cuLaunchKernel##suffix, kernel_id(f, gx, gy, gz), resolve(stream), f, gx, gy, gz, bx, by, bz, shared, stream, args, extra); \
	}                                                                                                                       \
	CUresult cuLaunchCooperativeKernel##suffix(LAUNCH_SHAPE) {                                                              \
		NEED(cuLaunchCooperativeKernel##suffix);                                                                            \
		METERED(cuLaunchCooperativeKernel##suffix, kernel_id(f, gx, gy, gz), resolve(stream), f, gx, gy, gz, bx, by, bz, shared, stream, args); \
	}                                                                                                                       \
	CUresult cuLaunchKernelEx##suffix(const CUlaunchConfig *config, CUfunction f, void **args, void **extra) {              \
		NEED(cuLaunchKernelEx##suffix);                                                                                     \
		if (!config)                                                                                                        \
			return real.cuLaunchKernelEx##suffix(config, f, args, extra);                                                   \
		METERED(cuLaunchKernelEx##suffix, kernel_id(f, config->gridDimX, config->gridDimY, config->gridDimZ), resolve(config->hStream), config, f, args, extra); \
	}                                                                                                                       \
	CUresult cuGraphLaunch##suffix(CUgraphExec exec, CUstream stream) {                                                     \
		NEED(cuGraphLaunch##suffix);                                                                                        \
		CUresult room = graph_prepare(exec, resolve(stream));                                                               \
		if (room != CUDA_SUCCESS)                                                                                           \
			return room;                                                                                                    \
		METERED(cuGraphLaunch##suffix, kernel_id(exec, 0, 0, 0), resolve(stream), exec, stream);                            \
	}

DEFINE_LAUNCHES(, as_given)
DEFINE_LAUNCHES(_ptsz, per_thread)

CUresult cuLaunch(CUfunction f) {
	NEED(cuLaunch);
	METERED(cuLaunch, kernel_id(f, 1, 1, 1), NULL, f);
}

CUresult cuLaunchGrid(CUfunction f, int width, int height) {
	NEED(cuLaunchGrid);
	METERED(cuLaunchGrid, kernel_id(f, (unsigned)width, (unsigned)height, 1), NULL, f, width, height);
}

CUresult cuLaunchGridAsync(CUfunction f, int width, int height, CUstream stream) {
	NEED(cuLaunchGridAsync);
	METERED(cuLaunchGridAsync, kernel_id(f, (unsigned)width, (unsigned)height, 1), stream, f, width, height, stream);
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *launches, unsigned count, unsigned flags) {
	NEED(cuLaunchCooperativeKernelMultiDevice);
	struct launch metered[MAX_GPUS];
	unsigned begun = 0;
	CUresult result = CUDA_SUCCESS;
	for (; result == CUDA_SUCCESS && launches && begun < count && begun < MAX_GPUS && limits_affect_launches(); begun++) {
		const CUDA_LAUNCH_PARAMS *l = &launches[begun];
		result = meter_begin(&metered[begun], kernel_id(l->function, l->gridDimX, l->gridDimY, l->gridDimZ), l->hStream);
	}
	if (result == CUDA_SUCCESS)
		result = real.cuLaunchCooperativeKernelMultiDevice(launches, count, flags);
	while (begun > 0)
		meter_finish(&metered[--begun], result);
	return result;
}
