// Every way to allocate, in one process. Each of the two GPUs has a limit of 1024 MiB.
#include "check.h"

static CUdeviceptr p, q;
static const CUmemAllocationProp on_device = {.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};

// 600 MiB fits once and not twice, and fits again after the release.
#define ONCE(allocate, release) \
	do {                        \
		OK(allocate);           \
		REFUSED(allocate);      \
		OK(release);            \
		OK(cuCtxSynchronize()); \
		IS(free_mib(), 1024);   \
	} while (0)

static void linear(void) {
	unsigned narrow = 0, narrow_pitch = 0;
	size_t pitch = 0;
	ONCE(cuMemAlloc_v2(&p, 600 * MIB), cuMemFree_v2(p));
	ONCE(cuMemAlloc(&narrow, 600 * MIB), cuMemFree(narrow));
	ONCE(cuMemAllocManaged(&p, 600 * MIB, 1), cuMemFreeAsync(p, NULL));
	ONCE(cuMemAllocPitch_v2(&p, &pitch, MIB, 600, 4), cuMemFreeAsync_ptsz(p, NULL));
	ONCE(cuMemAllocPitch(&narrow, &narrow_pitch, MIB, 600, 4), cuMemFree(narrow));
	// Rows of 4 bytes take 512 each.
	REFUSED(cuMemAllocPitch_v2(&p, &pitch, 4, 4 * MIB, 4));
	REFUSED(cuMemAllocPitch_v2(&p, &pitch, 1ULL << 32, 1ULL << 32, 4));
	REFUSED(cuMemAlloc_v2(&p, SIZE_MAX));
	OK(cuMemAlloc_v2(&p, 1024 * MIB));
	REFUSED(cuMemAlloc_v2(&q, 1));
}

static void arrays(void) {
	enum { FLOAT = 0x20 };
	CUarray a = NULL;
	CUmipmappedArray m = NULL;
	ONCE(cuArrayCreate(&a, &(CUDA_ARRAY_DESCRIPTOR_v1){16384, 2400, FLOAT, 4}), cuArrayDestroy(a));
	ONCE(cuArrayCreate_v2(&a, &(CUDA_ARRAY_DESCRIPTOR){16384, 2400, FLOAT, 4}), cuArrayDestroy(a));
	ONCE(cuArray3DCreate(&a, &(CUDA_ARRAY3D_DESCRIPTOR_v1){512, 512, 600, FLOAT, 1, 0}), cuArrayDestroy(a));
	ONCE(cuArray3DCreate_v2(&a, &(CUDA_ARRAY3D_DESCRIPTOR){512, 512, 600, FLOAT, 1, 0}), cuArrayDestroy(a));
	ONCE(cuMipmappedArrayCreate(&m, &(CUDA_ARRAY3D_DESCRIPTOR){512, 512, 600, FLOAT, 1, 0}, 3), cuMipmappedArrayDestroy(m));
	REFUSED(cuArrayCreate_v2(&a, &(CUDA_ARRAY_DESCRIPTOR){16384, 16384, FLOAT, 4}));
}

static void pools(void) {
	CUmemoryPool pool = NULL, host = NULL;
	OK(cuMemPoolCreate(&pool, &(CUmemPoolProps){.location = on_device.location}));
	ONCE(cuMemAllocAsync(&p, 600 * MIB, NULL), cuMemFreeAsync(p, NULL));
	ONCE(cuMemAllocAsync_ptsz(&p, 600 * MIB, NULL), cuMemFree_v2(p));
	ONCE(cuMemAllocFromPoolAsync(&p, 600 * MIB, pool, NULL), cuMemFreeAsync(p, NULL));
	ONCE(cuMemAllocFromPoolAsync_ptsz(&p, 600 * MIB, pool, NULL), cuMemFreeAsync_ptsz(p, NULL));
	OK(cuMemPoolCreate(&host, &(CUmemPoolProps){.location = {3, 0}}));
	OK(cuMemAllocFromPoolAsync(&p, 2048 * MIB, host, NULL));

	// What a pool keeps is charged, and is taken back before anything is refused.
	OK(cuMemPoolSetAttribute(pool, 4, &(uint64_t){UINT64_MAX}));
	OK(cuMemAllocFromPoolAsync(&p, 640 * MIB, pool, NULL));
	OK(cuMemFreeAsync(p, NULL));
	OK(cuCtxSynchronize());
	IS(free_mib(), 384);
	ONCE(cuMemAlloc_v2(&p, 600 * MIB), cuMemFree_v2(p));

	// The pool's rounding alone goes over the limit.
	OK(cuMemAlloc_v2(&q, 1010 * MIB));
	REFUSED(cuMemAllocAsync(&p, MIB, NULL));
	OK(cuMemFree_v2(q));

	OK(cuMemAllocFromPoolAsync(&p, 640 * MIB, pool, NULL));
	OK(cuMemPoolDestroy(pool));
	IS(free_mib(), 384);
	OK(cuMemFree_v2(p));
	IS(free_mib(), 1024);
}

static void mapped_memory_outlives_its_handle(void) {
	const CUdeviceptr base = 1ULL << 40;
	for (CUdeviceptr i = 0; i < 2; i++) {
		OK(cuMemCreate(&p, 512 * MIB, &on_device, 0));
		OK(cuMemMap(base + i * 512 * MIB, 512 * MIB, 0, p, 0));
		OK(cuMemRelease(p));
	}
	REFUSED(cuMemCreate(&p, 512 * MIB, &on_device, 0));
	OK(cuMemCreate(&p, 2048 * MIB, &(CUmemAllocationProp){.location = {3, 0}}, 0));
	OK(cuMemRetainAllocationHandle(&q, (void *)(base + MIB)));
	OK(cuMemUnmap(base, 1024 * MIB));
	IS(free_mib(), 512);
	OK(cuMemRelease(q));
	IS(free_mib(), 1024);
}

static void graphs(void) {
	CUgraph graph = NULL;
	CUgraphExec exec = NULL;
	CUstream stream = NULL;
	CUgraphNodeParams node = {CU_GRAPH_NODE_TYPE_MEM_ALLOC, .alloc = {.poolProps.location = on_device.location, .bytesize = 2048 * MIB}};
	OK(cuGraphCreate(&graph, 0));
	REFUSED(cuGraphAddMemAllocNode(NULL, graph, NULL, 0, &node.alloc));
	REFUSED(cuGraphAddNode(NULL, graph, NULL, 0, &node));
	REFUSED(cuGraphAddNode_v2(NULL, graph, NULL, NULL, 0, &node));
	node.alloc.bytesize = 600 * MIB;
	OK(cuGraphAddNode(NULL, graph, NULL, 0, &node));
	OK(cuGraphInstantiateWithParams(&exec, graph, NULL));
	IS(free_mib(), 424);
	OK(cuGraphLaunch(exec, NULL));
	OK(cuDeviceGraphMemTrim(0));
	IS(free_mib(), 1024);

	// Each allocation fits, and the graph doesn't.
	OK(cuStreamCreate(&stream, 0));
	OK(cuStreamBeginCapture_v2(stream, 0));
	OK(cuMemAllocAsync(&p, 600 * MIB, stream));
	OK(cuMemAllocAsync(&p, 600 * MIB, stream));
	OK(cuStreamEndCapture(stream, &graph));
	OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
	REFUSED(cuGraphLaunch(exec, stream));
	REFUSED(cuGraphLaunch_ptsz(exec, NULL));
	REFUSED(cuGraphUpload(exec, stream));
	IS(free_mib(), 1024);
}

static void the_end_of_a_context_returns_its_charges(void) {
	CUcontext context = NULL;
	CUresult (*ends[])(CUdevice) = {cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2};
	OK(cuMemCreate(&q, 100 * MIB, &on_device, 0));
	for (size_t i = 0; i < 4; i++) {
		OK(cuMemAlloc_v2(&p, 600 * MIB));
		OK(ends[i](0));
		use_device(0);
		IS(free_mib(), 924);
	}
	OK(cuMemAlloc_v2(&p, 600 * MIB));
	OK(cuDevicePrimaryCtxRelease_v2(0)); // It is still retained.
	OK(cuCtxCreate_v4(&context, NULL, 0, 0));
	OK(cuMemAlloc_v2(&p, 300 * MIB));
	OK(cuCtxDestroy_v2(context));
	use_device(0);
	IS(free_mib(), 324);
}

static void each_gpu_has_its_own_limit(void) {
	CUstream first = NULL;
	OK(cuStreamCreate(&first, 0));
	OK(cuMemAlloc_v2(&p, 600 * MIB));
	use_device(1);
	IS(free_mib(), 1024);
	REFUSED(cuMemAllocAsync(&p, 600 * MIB, first));
	REFUSED(cuMemCreate(&p, 600 * MIB, &on_device, 0));
	OK(cuMemAlloc_v2(&p, 1024 * MIB));
}

static void failures_leave_no_charge_and_no_lock(void) {
	IS(cuMemAlloc_v2(NULL, 600 * MIB), CUDA_ERROR_INVALID_VALUE);
	IS(cuArrayCreate_v2(NULL, NULL), CUDA_ERROR_INVALID_VALUE);
	IS(cuMemCreate(NULL, MIB, NULL, 0), CUDA_ERROR_INVALID_VALUE);
	IS(cuMemFree_v2(12345), CUDA_ERROR_INVALID_VALUE);
	IS(cuDeviceTotalMem_v2(NULL, 0), CUDA_ERROR_INVALID_VALUE);
	OK(cuMemGetInfo_v2(NULL, NULL));
	OK(cuCtxSetCurrent(NULL));
	IS(setenv("SIMGPU_NO_CONTEXT", "1", 1), 0);
	IS(cuMemAlloc_v2(&p, MIB), CUDA_ERROR_NOT_INITIALIZED);
	use_device(0);
	OK(cuMemAlloc_v2(&p, 1024 * MIB));
}

static void *allocate_and_free(void *unused) {
	use_device(0);
	for (int i = 0; i < 300; i++) {
		CUdeviceptr pointer = 0;
		OK(i % 2 ? cuMemAlloc_v2(&pointer, 100 * MIB) : cuMemAllocAsync(&pointer, 64 * MIB, NULL));
		OK(cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
		OK(cuMemFree_v2(pointer));
	}
	return unused;
}

static void threads(void) {
	pthread_t all[4];
	for (int i = 0; i < 4; i++)
		IS(pthread_create(&all[i], NULL, allocate_and_free, NULL), 0);
	for (int i = 0; i < 4; i++)
		IS(pthread_join(all[i], NULL), 0);
	OK(cuCtxSynchronize());
	IS(free_mib(), 1024);
}

int main(int argc, char **argv) {
	if (argc > 1)
		use_device(0);
	return run_test((struct test[]){TEST(linear) TEST(arrays) TEST(pools) TEST(mapped_memory_outlives_its_handle) TEST(graphs)
	                                    TEST(the_end_of_a_context_returns_its_charges) TEST(each_gpu_has_its_own_limit)
	                                        TEST(failures_leave_no_charge_and_no_lock) TEST(threads){0}}, argv[1]);
}
