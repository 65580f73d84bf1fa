#include "real.h"

#include <dlfcn.h>

struct real real;

VERY_EARLY dlsym_t libc_dlsym(void) {
	static _Atomic dlsym_t found;
	if (!found)
		found = (dlsym_t)dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
	return found;
}

#define RESOLVE(name, params) real.name = (int(*) params)libc_dlsym()(library, #name);

static void resolve_cuda(void *library) { CUDA_CALLED(RESOLVE) CUDA_WRAPPED(RESOLVE) }
static void resolve_nvml(void *library) { NVML_CALLED(RESOLVE) NVML_WRAPPED(RESOLVE) }

// Threads that race here store the same values. A lock could deadlock with the loader's own,
// since a library's constructor may call CUDA. The handle is kept, so the driver stays loaded.
static bool find(atomic_bool *found, const char *soname, void (*resolve)(void *)) {
	if (*found)
		return true;
	KEEP_ERRNO;
	void *library = dlopen(soname, RTLD_NOLOAD | RTLD_LAZY);
	if (library) {
		resolve(library);
		*found = true;
	}
	dlerror(); // The failures were ours, not the program's.
	return library != NULL;
}

bool find_cuda(void) {
	static atomic_bool found;
	return find(&found, "libcuda.so.1", resolve_cuda);
}

bool find_nvml(void) {
	static atomic_bool found;
	return find(&found, "libnvidia-ml.so.1", resolve_nvml);
}
