// Compiles only if libvgpu/driver.h and functions.h agree with NVIDIA's headers.
#include <cstddef>
#include <cstdint>
#include <type_traits>

#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <nvml.h>

namespace ours {
#include "../../../libvgpu/driver.h"
#include "../../../libvgpu/functions.h"
#define DECLARE(name, params) int name params;
CUDA_WRAPPED(DECLARE) CUDA_CALLED(DECLARE) NVML_WRAPPED(DECLARE) NVML_CALLED(DECLARE)
}

// Two types are passed alike if they have one size, and what they point to has too, where we look inside.
template <class T, class = void> constexpr size_t size_of = 0;
template <class T> constexpr size_t size_of<T, std::void_t<decltype(sizeof(std::enable_if_t<!std::is_void_v<T>, T>))>> = sizeof(T);
template <class A, class B> constexpr bool alike() {
	using Ours = std::remove_cv_t<std::remove_pointer_t<A>>;
	constexpr size_t inside = std::is_same_v<Ours, ours::CUgraphNodeParams> ? 0 : size_of<Ours>;
	return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> && (inside == 0 || inside == size_of<std::remove_pointer_t<B>>);
}
template <class R, class... A, class S, class... B> constexpr bool same_call(R (*)(A...), S (*)(B...)) { return alike<R, S>() && (alike<A, B>() && ...); }
#define CALL(name, params) static_assert(same_call(ours::name, ::name), #name);
CUDA_WRAPPED(CALL) CUDA_CALLED(CALL) NVML_WRAPPED(CALL) NVML_CALLED(CALL)

#define VALUE(name) static_assert((int)ours::name == (int)::name, #name);
#include "values.inc"
static_assert(ours::ARRAY_LAYERED == CUDA_ARRAY3D_LAYERED && ours::ARRAY_CUBEMAP == CUDA_ARRAY3D_CUBEMAP);
static_assert(ours::ARRAY_SPARSE == CUDA_ARRAY3D_SPARSE && ours::ARRAY_DEFERRED_MAPPING == CUDA_ARRAY3D_DEFERRED_MAPPING);

#define FIELD(type, name) static_assert(offsetof(ours::type, name) == offsetof(::type, name), #type "." #name);
#define FLAT(type) FIELD(type, Width) FIELD(type, Height) FIELD(type, Format) FIELD(type, NumChannels)
#define DEEP(type) FLAT(type) FIELD(type, Depth) FIELD(type, Flags)
#define GRID(type) FIELD(type, gridDimX) FIELD(type, gridDimY) FIELD(type, gridDimZ) FIELD(type, hStream)
#define MEMORY(type) FIELD(type, total) FIELD(type, free) FIELD(type, used)
FLAT(CUDA_ARRAY_DESCRIPTOR) FLAT(CUDA_ARRAY_DESCRIPTOR_v1) DEEP(CUDA_ARRAY3D_DESCRIPTOR) DEEP(CUDA_ARRAY3D_DESCRIPTOR_v1)
GRID(CUlaunchConfig) GRID(CUDA_LAUNCH_PARAMS) FIELD(CUDA_LAUNCH_PARAMS, function)
MEMORY(nvmlMemory_t) MEMORY(nvmlMemory_v2_t) FIELD(nvmlMemory_v2_t, reserved)
FIELD(CUmemLocation, type) FIELD(CUmemLocation, id) FIELD(CUmemAllocationProp, location) FIELD(CUmemPoolProps, location)
FIELD(CUDA_MEM_ALLOC_NODE_PARAMS, poolProps) FIELD(CUDA_MEM_ALLOC_NODE_PARAMS, bytesize)
FIELD(CUgraphNodeParams, type) FIELD(CUgraphNodeParams, alloc.bytesize) FIELD(CUgraphNodeParams, alloc.poolProps)
