// Measures what only a real GPU can tell about the limiter. run.sh runs it.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../../libvgpu/driver.h"
#include "../../libvgpu/functions.h"

#define MIB ((size_t)1 << 20)

static void *find(const char *library, const char *name) {
	void *handle = dlopen(library, RTLD_NOW), *function = handle ? dlsym(handle, name) : NULL;
	if (!function) {
		printf("%s has no %s\n", library, name);
		exit(1);
	}
	return function;
}

static void check(const char *name, int result) {
	if (result != 0) {
		printf("%s returned %d\n", name, result);
		exit(1);
	}
}

#define CU(name, params, ...) check(#name, ((int(*) params)find("libcuda.so.1", #name))(__VA_ARGS__))
#define NVML(name, params, ...) check(#name, ((int(*) params)find("libnvidia-ml.so.1", #name))(__VA_ARGS__))

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

static void start(void) {
	CUcontext context = NULL;
	CU(cuInit, (unsigned), 0);
	CU(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice), &context, 0);
	CU(cuCtxSetCurrent, (CUcontext), context);
}

static void allocate(size_t bytes) {
	CUdeviceptr pointer = 0;
	CU(cuMemAlloc_v2, (CUdeviceptr *, size_t), &pointer, bytes);
}

// With the limiter preloaded this is its ledger, and without it the driver's own figure.
static long used_mib(void) {
	nvmlDevice_t device = NULL;
	nvmlMemory_t memory = {0};
	NVML(nvmlInit_v2, (void), );
	NVML(nvmlDeviceGetHandleByIndex_v2, (unsigned, nvmlDevice_t *), 0, &device);
	NVML(nvmlDeviceGetMemoryInfo, (nvmlDevice_t, nvmlMemory_t *), device, &memory);
	return (long)(memory.used / MIB);
}

// Prints the MiB that a context takes, and then that 100 allocations of each of four sizes do.
static void sizes(void) {
	long before = used_mib();
	start();
	printf("%ld", used_mib() - before);
	const size_t each[] = {1000, MIB, MIB + 1, 5 * MIB};
	for (size_t i = 0; i < 4; i++) {
		before = used_mib();
		for (int n = 0; n < 100; n++)
			allocate(each[i]);
		printf(" %ld", used_mib() - before);
	}
	printf("\n");
}

// Prints how many kernels of a fixed amount of work ran in ten seconds.
static void work(void) {
	static const char ptx[] = ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry spin() {\n"
	                          ".reg .u32 i, t; .reg .pred p; mov.u32 i, 0;\n"
	                          "again: mov.u32 t, %clock; add.u32 i, i, 1; setp.lt.u32 p, i, 100000; setp.ne.or.u32 p, t, t, p; @p bra again; ret; }";
	void *module = NULL;
	CUfunction spin = NULL;
	start();
	CU(cuModuleLoadData, (void **, const void *), &module, ptx);
	CU(cuModuleGetFunction, (CUfunction *, void *, const char *), &spin, module, "spin");
	long kernels = 0;
	for (double end = now() + 10; now() < end; kernels++) {
		CU(cuLaunchKernel, (LAUNCH_SHAPE, void **), spin, 1024, 1, 1, 256, 1, 1, 0, NULL, NULL, NULL);
		if (kernels % 8 == 7)
			CU(cuCtxSynchronize, (void), );
	}
	printf("%ld\n", kernels);
}

// Prints the milliseconds from a killed process's end, when its lock is gone, until its memory is.
static void killed(void) {
	int ends[2];
	char byte = 0;
	check("pipe", pipe(ends));
	pid_t child = fork();
	if (child == 0) {
		start();
		allocate(2048 * MIB);
		check("write", write(ends[1], "", 1) != 1);
		pause();
	}
	close(ends[1]);
	check("read", read(ends[0], &byte, 1) != 1);
	long holding = used_mib();
	check("kill", kill(child, SIGKILL));
	check("read", (int)read(ends[0], &byte, 1)); // The pipe closes with the process's other files.
	double ended = now();
	while (used_mib() > holding - 2048)
		check("waiting", now() > ended + 30);
	printf("%.0f\n", (now() - ended) * 1000);
	waitpid(child, NULL, 0);
}

int main(int argc, char **argv) {
	const char *what = argc == 2 ? argv[1] : "";
	if (strcmp(what, "sizes") == 0)
		sizes();
	else if (strcmp(what, "work") == 0)
		work();
	else if (strcmp(what, "killed") == 0)
		killed();
	else
		return puts("usage: hardware sizes|work|killed") != EOF;
	return 0;
}
