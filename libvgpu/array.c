// Arrays. Their layout is the driver's secret, so the size is estimated from the descriptor.
#include "charge.h"

static bytes_t element_size(int format, unsigned channels) {
	switch (format) {
	case 0x01: // 8-bit integers
	case 0x08:
		return channels;
	case 0x02: // 16-bit integers, and half
	case 0x09:
	case 0x10:
		return 2 * (bytes_t)channels;
	case 0x03: // 32-bit integers, and float
	case 0x0a:
	case 0x20:
		return 4 * (bytes_t)channels;
	default:
		// Block-compressed formats have at most a byte to a texel. The video and normalized
		// ones have at most two to a channel.
		return format >= 0x91 && format <= 0x9e ? 1 : 2 * (bytes_t)channels;
	}
}

static bytes_t extent(bytes_t size, unsigned level) { return size >> level ? size >> level : 1; }

static bytes_t array_size(CUDA_ARRAY3D_DESCRIPTOR d, unsigned levels) {
	// These get their memory from VMM handles, which are charged themselves.
	if (d.Flags & (ARRAY_SPARSE | ARRAY_DEFERRED_MAPPING))
		return 0;
	bytes_t total = 0;
	for (unsigned level = 0; level == 0 || (level < levels && level < 32); level++) {
		bytes_t depth = extent(d.Depth, d.Flags & (ARRAY_LAYERED | ARRAY_CUBEMAP) ? 0 : level);
		total = plus(total, times(times(extent(d.Width, level), extent(d.Height, level)), times(depth, element_size(d.Format, d.NumChannels))));
	}
	return total;
}

#define FLAT(d) ((CUDA_ARRAY3D_DESCRIPTOR){(d)->Width, (d)->Height, 0, (d)->Format, (d)->NumChannels, 0})
#define DEEP(d) ((CUDA_ARRAY3D_DESCRIPTOR){(d)->Width, (d)->Height, (d)->Depth, (d)->Format, (d)->NumChannels, (d)->Flags})

#define DEFINE_CREATE(name, kind, size, params, ...)                                               \
	CUresult name params {                                                                         \
		NEED(name);                                                                                \
		struct entry *entry = NULL;                                                                \
		CUresult result = d && array ? charge_context(kind, size, &entry) : CUDA_SUCCESS;          \
		if (result == CUDA_SUCCESS)                                                                \
			result = real.name(__VA_ARGS__);                                                       \
		return allocated(entry, result, entry && result == CUDA_SUCCESS ? (uintptr_t)*array : 0);  \
	}

DEFINE_CREATE(cuArrayCreate, ARRAY, array_size(FLAT(d), 1), (CUarray * array, const CUDA_ARRAY_DESCRIPTOR_v1 *d), array, d)
DEFINE_CREATE(cuArrayCreate_v2, ARRAY, array_size(FLAT(d), 1), (CUarray * array, const CUDA_ARRAY_DESCRIPTOR *d), array, d)
DEFINE_CREATE(cuArray3DCreate, ARRAY, array_size(DEEP(d), 1), (CUarray * array, const CUDA_ARRAY3D_DESCRIPTOR_v1 *d), array, d)
DEFINE_CREATE(cuArray3DCreate_v2, ARRAY, array_size(*d, 1), (CUarray * array, const CUDA_ARRAY3D_DESCRIPTOR *d), array, d)
DEFINE_CREATE(cuMipmappedArrayCreate, MIPMAP, array_size(*d, levels), (CUmipmappedArray * array, const CUDA_ARRAY3D_DESCRIPTOR *d, unsigned levels), array, d, levels)

CUresult cuArrayDestroy(CUarray array) {
	NEED(cuArrayDestroy);
	struct entry *entry = freeing(ARRAY, (uintptr_t)array);
	return freed(entry, real.cuArrayDestroy(array));
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
	NEED(cuMipmappedArrayDestroy);
	struct entry *entry = freeing(MIPMAP, (uintptr_t)array);
	return freed(entry, real.cuMipmappedArrayDestroy(array));
}
