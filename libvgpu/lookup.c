// Hands out our wrappers to programs that look functions up, as the CUDA runtime does.
//
// The real lookup always runs first, and its answer is swapped by address. So the driver decides
// which variant a version and flag mean, and no table of versions can go stale.
#include "real.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "log.h"

struct wrapper {
	const char *name;
	void *ours;
	void *_Atomic *theirs;
};

#define WRAPPER(name, params) {#name, (void *)(name), (void *_Atomic *)&real.name},
static const struct wrapper wrappers[] = {CUDA_WRAPPED(WRAPPER) NVML_WRAPPED(WRAPPER){0}};

static void *swap(void *function) {
	for (const struct wrapper *w = wrappers; function && w->name; w++)
		if (*w->theirs == function)
			return w->ours;
	return function;
}

static bool is_ours(const void *function) {
	for (const struct wrapper *w = wrappers; w->name; w++)
		if (w->ours == function)
			return true;
	return false;
}

static const struct wrapper *named(const char *name) {
	for (const struct wrapper *w = wrappers; name && w->name; w++)
		if (strcmp(w->name, name) == 0)
			return w;
	return NULL;
}

static void *swapping_dlsym(void *handle, const char *name) { return swap(libc_dlsym()(handle, name)); }

// Without this a program would find our wrapper, and take the driver to have a function that it lacks.
static void *absent_dlsym(void *handle, const char *name) {
	(void)handle;
	return swap(libc_dlsym()(RTLD_NEXT, name));
}

static void *wrapper_dlsym(void *handle, const char *name) {
	(void)handle;
	return named(name)->ours;
}

// Chooses the function that the dlsym below jumps to.
__attribute__((used)) VERY_EARLY dlsym_t route_dlsym(void *handle, const char *name) {
	bool may_be_ours = name && ((name[0] == 'c' && name[1] == 'u') || (name[0] == 'n' && name[1] == 'v'));
	const struct wrapper *w = may_be_ours ? named(name) : NULL;
	if (!w)
		return libc_dlsym();
	bool exists = (name[0] == 'c' ? find_cuda() : find_nvml()) && *w->theirs;
	if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
		return swapping_dlsym;
	if (!exists)
		return absent_dlsym;
	return handle == RTLD_NEXT ? wrapper_dlsym : libc_dlsym();
}

// dlsym must jump to libc's, not call it: RTLD_NEXT and RTLD_DEFAULT depend on the return address.
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        ".p2align 4\n"
        "dlsym:\n"
        ".cfi_startproc\n"
#if defined(__x86_64__)
        "	endbr64\n"
        "	sub $24, %rsp\n"
        "	.cfi_adjust_cfa_offset 24\n"
        "	mov %rdi, (%rsp)\n"
        "	mov %rsi, 8(%rsp)\n"
        "	call route_dlsym\n"
        "	mov (%rsp), %rdi\n"
        "	mov 8(%rsp), %rsi\n"
        "	add $24, %rsp\n"
        "	.cfi_adjust_cfa_offset -24\n"
        "	jmp *%rax\n"
#else
        "	hint 34\n" // bti c
        "	stp x29, x30, [sp, -32]!\n"
        "	.cfi_adjust_cfa_offset 32\n"
        "	.cfi_rel_offset x30, 8\n"
        "	stp x0, x1, [sp, 16]\n"
        "	bl route_dlsym\n"
        "	mov x16, x0\n"
        "	ldp x0, x1, [sp, 16]\n"
        "	ldp x29, x30, [sp], 32\n"
        "	.cfi_adjust_cfa_offset -32\n"
        "	.cfi_restore x30\n"
        "	br x16\n"
#endif
        ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection\n");

// Returns false to refuse a variant that is newer than this library, and so can't be limited.
static bool swap_answer(const char *name, void **function) {
	if (!function || !*function)
		return true;
	*function = swap(*function);
	if (!named(name) || is_ours(*function))
		return true;
	static atomic_uint unknown;
	bool strict = getenv("GPUSLICE_LIMITER_STRICT") != NULL;
	say("this driver has a new variant of %s, which is %s (%u so far): upgrade gpuslice", name,
	    strict ? "refused" : "not limited", ++unknown);
	if (strict)
		*function = NULL;
	return !strict;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
	NEED(cuGetProcAddress);
	CUresult result = real.cuGetProcAddress(name, function, version, flags);
	return result != CUDA_SUCCESS || swap_answer(name, function) ? result : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
	NEED(cuGetProcAddress_v2);
	CUresult result = real.cuGetProcAddress_v2(name, function, version, flags, status);
	if (result == CUDA_SUCCESS && !swap_answer(name, function) && status)
		*status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
	return result;
}
