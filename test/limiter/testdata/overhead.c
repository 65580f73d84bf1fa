// Prints the nanoseconds of one launch, and of one allocation and free beside 10,000 others.
#include "check.h"

#include <time.h>

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return (double)t.tv_sec * 1e9 + (double)t.tv_nsec;
}

int main(void) {
	enum { ROUNDS = 2000000 };
	CUdeviceptr p = 0;
	use_device(0);
	for (int i = 0; i < 10000; i++)
		OK(cuMemAlloc_v2(&p, 4096));
	double start = now();
	for (int i = 0; i < ROUNDS; i++)
		OK(cuLaunchKernel(NULL, 0, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
	double middle = now();
	for (int i = 0; i < ROUNDS; i++) {
		OK(cuMemAlloc_v2(&p, 4096));
		OK(cuMemFree_v2(p));
	}
	printf("%f %f\n", (middle - start) / ROUNDS, (now() - middle) / ROUNDS);
	return 0;
}
