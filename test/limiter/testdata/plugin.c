// As a library loaded with RTLD_LOCAL, it finds its own symbol only if dlsym knows who calls it.
// As a program, it has no driver, and must see no sign of one.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <dlfcn.h>

int finds_itself(void) { return dlsym(RTLD_DEFAULT, "finds_itself") != 0; }

int main(void) { return dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") || !dlerror() || dlsym(RTLD_NEXT, "nvmlDeviceGetMemoryInfo"); }
