// The real driver's functions. The library never links to it, and never loads it: a preload with
// a missing dependency would stop every program in the container.
#pragma once

#include "libc.h"

#include "driver.h"
#include "functions.h"

CUDA_WRAPPED(DECLARE_EXPORT)
NVML_WRAPPED(DECLARE_EXPORT)

// A member is NULL where the driver is too old to have the function.
#define REAL_MEMBER(name, params) int(*_Atomic name) params;
extern struct real {
	CUDA_WRAPPED(REAL_MEMBER)
	CUDA_CALLED(REAL_MEMBER)
	NVML_WRAPPED(REAL_MEMBER)
	NVML_CALLED(REAL_MEMBER)
} real;

// These fill in real, and return false until the program has loaded that library.
bool find_cuda(void);
bool find_nvml(void);

// Sanitizers and allocators call dlsym to set themselves up, when not even strcmp may work yet.
#define VERY_EARLY __attribute__((no_sanitize("address", "thread")))

typedef void *(*dlsym_t)(void *handle, const char *name);
dlsym_t libc_dlsym(void);

// Every CUDA wrapper starts with this.
#define NEED(name)                             \
	do {                                       \
		if (!find_cuda())                      \
			return CUDA_ERROR_NOT_INITIALIZED; \
		if (!real.name)                        \
			return CUDA_ERROR_NOT_SUPPORTED;   \
	} while (0)

// Calls a function that the driver may lack.
#define CALL(name, ...) (real.name ? real.name(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED)
