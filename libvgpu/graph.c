#include "graph.h"

#include "charge.h"
#include "lock.h"
#include "pool.h"
#include "stream.h"

// The GPUs on which some graph allocates, by column. Most programs' graphs never do, and pay nothing.
static struct gpu *_Atomic users[MAX_GPUS];
static atomic_bool in_use;
// What is charged for each. The pool lock guards it.
static bytes_t charged[MAX_GPUS];

static bytes_t reserve_of(const struct gpu *gpu) {
	uint64_t value = 0;
	return CALL(cuDeviceGetGraphMemAttribute, gpu->ordinal, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &value) == CUDA_SUCCESS ? value : charged[gpu->column];
}

// Brings the charge into line with the driver. Returns the growth that had no room, unless forced.
static bytes_t settle(struct gpu *gpu, bool force) {
	bytes_t reserved = reserve_of(gpu), grown = minus(reserved, charged[gpu->column]);
	if (force && grown)
		gpu_force_charge(gpu, grown);
	else if (!gpu_try_charge(gpu, grown))
		return grown;
	gpu_refund(gpu, minus(charged[gpu->column], reserved));
	charged[gpu->column] = reserved;
	return 0;
}

void graphs_trim(struct gpu *gpu) {
	if (users[gpu->column]) {
		RELAX_CAPTURE;
		(void)CALL(cuDeviceGraphMemTrim, gpu->ordinal);
		settle(gpu, true);
	}
}

void graphs_forget(void) {
	for (int column = 0; column < MAX_GPUS; column++)
		charged[column] = 0;
}

static CUresult settle_all(void) {
	CUresult result = CUDA_SUCCESS;
	for (int column = 0; column < MAX_GPUS; column++) {
		struct gpu *gpu = users[column];
		if (!gpu || !settle(gpu, false))
			continue;
		pools_trim(gpu);
		bytes_t excess = settle(gpu, false);
		if (excess) {
			graphs_trim(gpu);
			result = gpu_refuse(gpu, excess);
		}
	}
	return result;
}

CUresult graph_may_allocate(struct gpu *gpu, bytes_t bytes) {
	users[gpu->column] = gpu;
	in_use = true;
	HOLD(POOL_LOCK);
	// Graphs that don't run at once share their memory, so all of the reserve may serve this one.
	bytes_t growth = minus(bytes, charged[gpu->column]);
	if (!gpu_try_charge(gpu, growth)) {
		pools_trim(gpu);
		if (!gpu_try_charge(gpu, growth))
			return gpu_refuse(gpu, bytes);
	}
	gpu_refund(gpu, growth);
	return CUDA_SUCCESS;
}

static CUresult upload(CUgraphExec exec, CUstream stream) {
	HOLD(POOL_LOCK);
	CUresult result = CALL(cuGraphUpload, exec, stream);
	return result == CUDA_SUCCESS ? settle_all() : result;
}

CUresult graph_prepare(CUgraphExec exec, CUstream stream) { return in_use && !capturing(stream) ? upload(exec, stream) : CUDA_SUCCESS; }

static CUresult check_node(const CUDA_MEM_ALLOC_NODE_PARAMS *params) {
	struct gpu *gpu = NULL;
	if (!params || params->poolProps.location.type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_SUCCESS;
	CUresult result = gpu_of_device(params->poolProps.location.id, &gpu);
	return gpu ? graph_may_allocate(gpu, params->bytesize) : result;
}

static CUresult check_any_node(const CUgraphNodeParams *params) {
	return params && params->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ? check_node(&params->alloc) : CUDA_SUCCESS;
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *params) {
	NEED(cuGraphAddMemAllocNode);
	CUresult result = check_node(params);
	return result == CUDA_SUCCESS ? real.cuGraphAddMemAllocNode(node, graph, after, count, params) : result;
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUgraphNodeParams *params) {
	NEED(cuGraphAddNode);
	CUresult result = check_any_node(params);
	return result == CUDA_SUCCESS ? real.cuGraphAddNode(node, graph, after, count, params) : result;
}

CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const void *edges, size_t count, CUgraphNodeParams *params) {
	NEED(cuGraphAddNode_v2);
	CUresult result = check_any_node(params);
	return result == CUDA_SUCCESS ? real.cuGraphAddNode_v2(node, graph, after, edges, count, params) : result;
}

// An instantiation may upload. If that took too much it is given back, and the launch is refused.
#define DEFINE_UPLOADS(suffix, resolve)                                                           \
	CUresult cuGraphUpload##suffix(CUgraphExec exec, CUstream stream) {                           \
		NEED(cuGraphUpload##suffix);                                                              \
		return in_use ? upload(exec, resolve(stream)) : real.cuGraphUpload##suffix(exec, stream); \
	}                                                                                             \
	CUresult cuGraphInstantiateWithParams##suffix(CUgraphExec *exec, CUgraph graph, void *params) { \
		NEED(cuGraphInstantiateWithParams##suffix);                                               \
		CUresult result = real.cuGraphInstantiateWithParams##suffix(exec, graph, params);         \
		if (in_use) {                                                                             \
			HOLD(POOL_LOCK);                                                                      \
			(void)settle_all();                                                                   \
		}                                                                                         \
		return result;                                                                            \
	}

DEFINE_UPLOADS(, as_given)
DEFINE_UPLOADS(_ptsz, per_thread)

CUresult cuDeviceGraphMemTrim(CUdevice device) {
	NEED(cuDeviceGraphMemTrim);
	HOLD(POOL_LOCK);
	CUresult result = real.cuDeviceGraphMemTrim(device);
	(void)settle_all();
	return result;
}
