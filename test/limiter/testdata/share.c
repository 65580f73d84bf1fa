// Prints the percentage of the time that a way of launching kept the GPU busy. The program has
// its own clock, which moves only when someone sleeps, so the result is exact and takes no time.
#include "check.h"

#include <time.h>

static int64_t clock_ns = 1000000000;

int clock_gettime(clockid_t clock, struct timespec *t) {
	(void)clock;
	*t = (struct timespec){clock_ns / 1000000000, clock_ns % 1000000000};
	return 0;
}

int nanosleep(const struct timespec *t, struct timespec *left) {
	(void)left;
	clock_ns += t->tv_sec * 1000000000 + t->tv_nsec;
	return 0;
}

static CUstream streams[2];
static CUgraphExec graph;

static int64_t kernel(unsigned micros, CUstream stream) {
	OK(cuLaunchKernel(NULL, micros, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
	return micros;
}

// Each does one step, and returns the microseconds of GPU time in it.
static int64_t step(const char *way, unsigned i) {
	if (strcmp(way, "short") == 0)
		return kernel(20, NULL);
	if (strcmp(way, "long") == 0)
		return kernel(50000, NULL);
	if (strcmp(way, "varied") == 0)
		return kernel(100 + i * 7919 % 5000, NULL);
	if (strcmp(way, "overlapping") == 0) {
		kernel(2000, streams[0]), kernel(2000, streams[1]);
		OK(cuCtxSynchronize());
		return 2000;
	}
	if (strcmp(way, "idle") == 0) {
		clock_ns += 9000000;
		kernel(1000, NULL);
		OK(cuCtxSynchronize());
		return 1000;
	}
	if (strcmp(way, "graph") == 0)
		OK(i % 2 ? cuGraphLaunch(graph, NULL) : cuGraphLaunch_ptsz(graph, NULL));
	else if (strcmp(way, "cooperative") == 0)
		OK(i % 2 ? cuLaunchCooperativeKernel(NULL, 3000, 1, 1, 1, 1, 1, 0, NULL, NULL) : cuLaunchCooperativeKernelMultiDevice(&(CUDA_LAUNCH_PARAMS){.gridDimX = 3000}, 1, 0));
	else
		OK(i % 2 ? cuLaunchGrid(NULL, 3000, 1) : cuLaunchKernelEx_ptsz(&(CUlaunchConfig){.gridDimX = 3000, .gridDimY = 1, .gridDimZ = 1}, NULL, NULL, NULL));
	return 3000;
}

int main(int argc, char **argv) {
	IS(argc, 2);
	use_device(0);
	CUgraph captured = NULL;
	OK(cuStreamCreate(&streams[0], 0));
	OK(cuStreamCreate(&streams[1], 0));
	OK(cuStreamBeginCapture_v2(streams[0], 0));
	kernel(3000, streams[0]), kernel(1, streams[1]), kernel(1, streams[1]);
	OK(cuStreamEndCapture(streams[0], &captured));
	OK(cuGraphInstantiateWithFlags(&graph, captured, 0));

	int64_t start = clock_ns, busy = 0;
	for (unsigned i = 0; busy < 10000000; i++)
		busy += step(argv[1], i);
	OK(cuCtxSynchronize());
	printf("%.0f\n", 100000.0 * (double)busy / (double)(clock_ns - start));
	return 0;
}
