// Asks NVIDIA's libcuda for each name on stdin, at every version and flag, both directly and as a
// program would. Prints how many answers for the limiter's functions were the wrapper of the very
// same symbol, how many were not wrapped, and how many answers were wrong in any other way.
// With an argument, it first calls cuInit, which must succeed.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "../../libvgpu/driver.h"
#include "../../libvgpu/functions.h"

typedef CUresult (*lookup_t)(const char *, void **, int, uint64_t, int *);

static int listed(const char *name) {
#define MATCHES(function, params) strcmp(name, #function) == 0 ||
	return CUDA_WRAPPED(MATCHES) 0;
}

static long wrapped, unwrapped, wrong;

static void compare(const char *name, void *theirs, void *seen) {
	Dl_info real = {0}, ours = {0};
	int named = theirs && dladdr(theirs, &real) && real.dli_saddr == theirs;
	if (theirs == seen) {
		unwrapped += listed(name) && theirs;
	} else if (named && dladdr(seen, &ours) && ours.dli_saddr == seen && strstr(ours.dli_fname, "libvgpu") && strcmp(ours.dli_sname, real.dli_sname) == 0) {
		wrapped++;
	} else {
		wrong++;
		(void)fprintf(stderr, "%s: wanted %s, got %s\n", name, real.dli_sname, ours.dli_sname);
	}
}

int main(int argc, char **argv) {
	(void)argv;
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	void *(*libc_dlsym)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
	// A preload with no versions answers to any, so libc is asked by its handle.
	void *libc = dlopen("libdl.so.2", RTLD_NOW);
	libc_dlsym = dlvsym(libc, "dlsym", libc_dlsym ? "GLIBC_2.2.5" : "GLIBC_2.17");
	if (!driver || !libc_dlsym || (argc > 1 && ((CUresult(*)(unsigned))dlsym(driver, "cuInit"))(0) != CUDA_SUCCESS)) {
		puts("the driver can't be loaded or started");
		return 1;
	}
	char name[128];
	while (scanf("%127s", name) == 1) {
		compare(name, libc_dlsym(driver, name), dlsym(driver, name));
		for (int form = 0; form < 2; form++) {
			const char *lookup = form ? "cuGetProcAddress_v2" : "cuGetProcAddress";
			lookup_t direct = (lookup_t)libc_dlsym(driver, lookup), usual = (lookup_t)dlsym(driver, lookup);
			for (int version = 2000; version < 14000; version += version % 1000 == 90 ? 910 : 10) {
				for (uint64_t flags = 0; flags < 3; flags++) {
					void *theirs = NULL, *seen = NULL;
					int their_status = -1, seen_status = -1;
					wrong += direct(name, &theirs, version, flags, &their_status) != usual(name, &seen, version, flags, &seen_status) || (form && their_status != seen_status);
					compare(name, theirs, seen);
				}
			}
		}
	}
	printf("%ld wrapped, %ld not wrapped, %ld wrong\n", wrapped, unwrapped, wrong);
	return unwrapped || wrong || !wrapped;
}
