// A small CUDA program for the lab and the hardware checks. It finds the driver's functions as
// the CUDA runtime does: dlopen, one dlsym, then cuGetProcAddress.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../libvgpu/driver.h"
#include "../../libvgpu/functions.h"

static const char usage[] = "usage: probe info          print each GPU's UUID and size\n"
                            "       probe alloc MIB...  allocate each size in turn; exit 2 if out of memory\n"
                            "       probe hold MIB...   allocate, then wait\n"
                            "       probe burn MIB...   allocate, then keep a simulated GPU busy\n"
                            "       probe watch         print the first GPU's size whenever it changes\n"
                            "       probe pause         wait, with no GPU\n";

static CUresult (*get_address)(const char *, void **, int, uint64_t, int *);

static void *function(const char *name) {
	void *found = NULL;
	if (get_address(name, &found, 11030, 0, NULL) != CUDA_SUCCESS || !found) {
		(void)fprintf(stderr, "probe: the driver has no %s\n", name);
		exit(1);
	}
	return found;
}

static void check(const char *name, CUresult result) {
	if (result == CUDA_SUCCESS)
		return;
	const char *meaning = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : result == CUDA_ERROR_NO_DEVICE ? "no GPU" : "error";
	(void)fprintf(stderr, "probe: %s: %s (%d)\n", name, meaning, result);
	exit(result == CUDA_ERROR_OUT_OF_MEMORY ? 2 : 1);
}

#define CU(name, params, ...) check(#name, ((CUresult(*) params)function(#name))(__VA_ARGS__))

static void start(void) {
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	if (!driver || !(get_address = (__typeof__(get_address))dlsym(driver, "cuGetProcAddress_v2"))) {
		(void)fprintf(stderr, "probe: no GPU: this container has no CUDA driver\n");
		exit(1);
	}
	CU(cuInit, (unsigned), 0);
}

static size_t total_mib(CUdevice device) {
	size_t total = 0;
	CU(cuDeviceTotalMem, (size_t *, CUdevice), &total, device);
	return total >> 20;
}

static void info(void) {
	int count = 0;
	CU(cuDeviceGetCount, (int *), &count);
	for (CUdevice device = 0; device < count; device++) {
		CUuuid id;
		CU(cuDeviceGetUuid, (CUuuid *, CUdevice), &id, device);
		printf("uuid=GPU");
		for (int i = 0; i < 16; i++)
			printf(i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", id.bytes[i]);
		printf(" total_mib=%zu\n", total_mib(device));
	}
}

static void allocate(char **sizes) {
	CUcontext context = NULL;
	CU(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice), &context, 0);
	CU(cuCtxSetCurrent, (CUcontext), context);
	for (; *sizes; sizes++) {
		char *end = NULL;
		unsigned long long mib = strtoull(*sizes, &end, 10);
		if (*end || mib == 0 || mib > 1ULL << 32) {
			(void)fprintf(stderr, "probe: each size must be a positive number of MiB\n");
			exit(1);
		}
		CUdeviceptr pointer = 0;
		CU(cuMemAlloc, (CUdeviceptr *, size_t), &pointer, mib << 20);
		printf("allocated %llu MiB\n", mib);
	}
}

static void stop(int number) { _exit(number == SIGTERM ? 0 : 1); }

int main(int argc, char **argv) {
	const char *command = argc > 1 ? argv[1] : "";
	(void)setvbuf(stdout, NULL, _IOLBF, 0);
	(void)signal(SIGTERM, stop); // As PID 1 it would otherwise ignore that.
	if (strcmp(command, "info") == 0) {
		start();
		info();
		return 0;
	}
	if (strcmp(command, "watch") == 0) {
		start();
		for (size_t last = 0, now = 0;; last = now, usleep(100000))
			if ((now = total_mib(0)) != last)
				printf("total_mib=%zu\n", now);
	}
	if (strcmp(command, "alloc") == 0 || strcmp(command, "hold") == 0 || strcmp(command, "burn") == 0) {
		start();
		allocate(argv + 2);
	} else if (strcmp(command, "pause") != 0) {
		(void)fputs(usage, stderr);
		return 1;
	}
	while (strcmp(command, "burn") == 0) {
		CU(cuLaunchKernel, (LAUNCH_SHAPE, void **), NULL, 10000, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
		CU(cuStreamSynchronize, (CUstream), NULL);
	}
	while (strcmp(command, "alloc") != 0)
		pause();
	return 0;
}
