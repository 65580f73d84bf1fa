#pragma once

#include "real.h"

// In a _ptsz function the null stream is the thread's own. Naming it lets any helper take it.
static inline CUstream per_thread(CUstream stream) { return stream ? stream : STREAM_PER_THREAD; }
static inline CUstream as_given(CUstream stream) { return stream; }

// Work given to a capturing stream is only recorded into a graph.
static inline bool capturing(CUstream stream) {
	int status = 0;
	return CALL(cuStreamIsCapturing, stream, &status) == CUDA_SUCCESS && status != 0;
}

static inline int relax_capture(void) {
	int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	(void)CALL(cuThreadExchangeStreamCaptureMode, &mode);
	return mode;
}

static inline void restore_capture(const int *saved) {
	int mode = *saved;
	(void)CALL(cuThreadExchangeStreamCaptureMode, &mode);
}

// Until the enclosing block ends, our own calls don't spoil a capture that is going on elsewhere.
#define RELAX_CAPTURE __attribute__((cleanup(restore_capture), unused)) const int capture_mode = relax_capture()
