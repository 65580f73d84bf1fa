// What the limiter's test programs share. They link to the simulated driver directly.
#pragma once

#include "../../driver/cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IS(value, wanted)                                                                                        \
	do {                                                                                                         \
		long long got_ = (long long)(value), wanted_ = (long long)(wanted);                                      \
		if (got_ != wanted_) {                                                                                   \
			printf("%s:%d: %s is %lld, not %lld\n", __FILE__, __LINE__, #value, got_, wanted_);                  \
			(void)fflush(stdout);                                                                                \
			_exit(1);                                                                                            \
		}                                                                                                        \
	} while (0)
#define OK(call) IS(call, CUDA_SUCCESS)
#define REFUSED(call) IS(call, CUDA_ERROR_OUT_OF_MEMORY)

static inline void use_device(CUdevice device) {
	CUcontext context = NULL;
	OK(cuInit(0));
	OK(cuDevicePrimaryCtxRetain(&context, device));
	OK(cuCtxSetCurrent(context));
}

static inline long free_mib(void) {
	size_t available = 0, total = 0;
	OK(cuMemGetInfo_v2(&available, &total));
	return (long)(available / MIB);
}

struct test {
	const char *name;
	void (*run)(void);
};
#define TEST(function) {#function, function},

// Runs the named test, or with no argument lists them.
static inline int run_test(const struct test *tests, const char *name) {
	for (; tests->name; tests++) {
		if (!name) {
			puts(tests->name);
		} else if (strcmp(name, tests->name) == 0) {
			tests->run();
			return 0;
		}
	}
	return name != NULL;
}
