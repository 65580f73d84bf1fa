#include "meter.h"

#include <stdlib.h>

#include "ledger.h"
#include "lock.h"
#include "stream.h"

enum { SAMPLES = 16, KERNELS = 1024, SAMPLE_ONE_IN = 16, MOST_UNKNOWN = 2 };
// Idle time that may be made up for afterwards.
#define BURST (20 * MILLISECOND)
// How far ahead a container may get before it waits off all of its debt. Launches then come in
// runs, so that streams can still overlap.
#define RUN (50 * MILLISECOND)
// A kernel this long is always timed, since two events cost little beside it.
#define LONG_KERNEL (200 * MICROSECOND)
// A kernel may be waiting for a later launch, as NCCL's do, so a wait for one must end.
#define MOST_PATIENCE (100 * MILLISECOND)

struct kernel {
	uint64_t id;
	nanos_t estimate;
	bool known;
	unsigned launches;
};

struct sample {
	enum { IDLE, LAUNCHING, RUNNING } state;
	CUevent start, end;
	uint64_t kernel, order;
	nanos_t estimate;
	bool unknown;
};

// Events belong to a context, so each has a meter. The meter lock guards them all.
struct meter {
	CUcontext context;
	struct gpu *gpu;
	struct sample samples[SAMPLES];
	struct kernel kernels[KERNELS];
	uint64_t launches;
	// The end of the last work counted, so that streams that overlap count once.
	CUevent counted;
	// Set after a wait ran out, until a sample ends.
	bool stuck;
	struct meter *next;
};

static struct meter *_Atomic meters;

// A negative time is a refund.
static void charge_time(struct gpu *gpu, nanos_t time) {
	unsigned cores = gpu->cores;
	if (time == 0 || cores == 0)
		return;
	_Atomic nanos_t *next = ledger_next_launch(gpu->column);
	nanos_t earliest = clock_now(CLOCK_MONOTONIC) - BURST, old = *next;
	while (!atomic_compare_exchange_weak(next, &old, (old > earliest ? old : earliest) + time * 100 / cores))
		;
}

static nanos_t debt(const struct gpu *gpu) { return *ledger_next_launch(gpu->column) - clock_now(CLOCK_MONOTONIC); }

static void wait_for_turn(struct gpu *gpu) {
	if (debt(gpu) <= RUN)
		return;
	// Only the debt so far is waited for, or the container's other processes could keep this one out.
	for (nanos_t turn = *ledger_next_launch(gpu->column);;) {
		nanos_t left = turn - clock_now(CLOCK_MONOTONIC);
		if (left <= 0 || !limits_affect_launches() || !gpu->cores)
			return;
		pause_for(left < MOST_PATIENCE ? left : MOST_PATIENCE);
	}
}

static struct meter *find(CUcontext context) {
	struct meter *m = meters;
	while (m && m->context != context)
		m = m->next;
	return m;
}

static struct kernel *kernel_of(struct meter *m, uint64_t id) {
	struct kernel *k = &m->kernels[(id * 0x9e3779b97f4a7c15 >> 32) % KERNELS];
	if (k->id != id)
		*k = (struct kernel){.id = id};
	return k;
}

static bool elapsed(CUevent from, CUevent to, nanos_t *time) {
	float ms = 0;
	bool known = CALL(cuEventElapsedTime, &ms, from, to) == CUDA_SUCCESS;
	*time = (nanos_t)((double)ms * (double)MILLISECOND);
	return known;
}

static void settle(struct meter *m, struct sample *s) {
	nanos_t took = 0, beyond = 0;
	s->state = IDLE;
	m->stuck = false;
	if (!elapsed(s->start, s->end, &took))
		return;
	if (!m->counted || !elapsed(m->counted, s->end, &beyond))
		beyond = took;
	if (beyond > 0) {
		CUevent spare = m->counted;
		m->counted = s->end;
		s->end = spare;
	}
	took = beyond < 0 ? 0 : beyond < took ? beyond : took;
	charge_time(m->gpu, took - s->estimate);
	struct kernel *k = kernel_of(m, s->kernel);
	k->estimate = k->known ? (3 * k->estimate + took) / 4 : took;
	k->known = true;
}

// Settles ended samples, oldest first. Returns how many launches of unknown length are still out.
static int collect(struct meter *m) {
	int unknown = 0;
	for (uint64_t after = 0;;) {
		struct sample *oldest = NULL;
		for (struct sample *s = m->samples; s < m->samples + SAMPLES; s++)
			if (s->state == RUNNING && s->order > after && (!oldest || s->order < oldest->order))
				oldest = s;
		if (!oldest)
			return unknown;
		after = oldest->order;
		if (CALL(cuEventQuery, oldest->end) != CUDA_ERROR_NOT_READY)
			settle(m, oldest);
		else
			unknown += oldest->unknown;
	}
}

// The event is made in the meter's context, which need not be the current one.
static bool has_event(const struct meter *m, CUevent *event) {
	CUcontext popped = NULL;
	if (!*event && CALL(cuCtxPushCurrent_v2, m->context) == CUDA_SUCCESS) {
		(void)CALL(cuEventCreate, event, 0);
		(void)CALL(cuCtxPopCurrent_v2, &popped);
	}
	return *event != NULL;
}

static struct sample *start_sample(struct meter *m, const struct kernel *k, CUstream stream) {
	struct sample *s = m->samples;
	while (s < m->samples + SAMPLES && s->state != IDLE)
		s++;
	if (s == m->samples + SAMPLES || !has_event(m, &s->start) || !has_event(m, &s->end) || CALL(cuEventRecord, s->start, stream) != CUDA_SUCCESS)
		return NULL;
	*s = (struct sample){LAUNCHING, s->start, s->end, k->id, ++m->launches, k->estimate, !k->known};
	return s;
}

// Returns false if the launch must wait: too much unmeasured work is queued, or a debt has come to light.
static bool admit(struct launch *launch, CUcontext context, uint64_t kernel, bool out_of_patience) {
	HOLD(METER_LOCK);
	struct meter *m = find(context);
	if (!m && (m = calloc(1, sizeof *m))) {
		m->context = context;
		m->gpu = launch->gpu;
		m->next = meters;
		meters = m;
	}
	if (!m)
		return true;
	struct kernel *k = kernel_of(m, kernel);
	if (!k->known || k->estimate >= LONG_KERNEL || ++k->launches % SAMPLE_ONE_IN == 0) {
		RELAX_CAPTURE;
		int unknown = collect(m);
		k = kernel_of(m, kernel);
		m->stuck = m->stuck || out_of_patience;
		if (!out_of_patience && ((!k->known && unknown >= MOST_UNKNOWN && !m->stuck) || debt(m->gpu) > RUN))
			return false;
		launch->sample = start_sample(m, k, launch->stream);
	}
	// A kernel that is neither known nor timed must not be free.
	launch->estimate = k->known || launch->sample ? k->estimate : MILLISECOND;
	charge_time(m->gpu, launch->estimate);
	return true;
}

CUresult meter_begin(struct launch *launch, uint64_t kernel, CUstream stream) {
	*launch = (struct launch){.stream = stream};
	CUcontext context = NULL;
	struct gpu *gpu = NULL;
	CUresult result = gpu_of_stream(stream, &context, &gpu);
	if (result == CUDA_ERROR_NOT_PERMITTED)
		return result;
	// Any other failure is the driver's to report, from the launch itself.
	if (!gpu || !gpu->cores || capturing(stream))
		return CUDA_SUCCESS;
	launch->gpu = gpu;
	const nanos_t poll = 100 * MICROSECOND;
	for (nanos_t waited = 0;; waited += poll) {
		wait_for_turn(gpu);
		if (admit(launch, context, kernel, waited >= MOST_PATIENCE))
			return CUDA_SUCCESS;
		pause_for(poll);
	}
}

CUresult meter_finish(const struct launch *launch, CUresult result) {
	if (launch->gpu && result != CUDA_SUCCESS)
		charge_time(launch->gpu, -launch->estimate);
	if (launch->sample) {
		HOLD(METER_LOCK);
		launch->sample->state = result == CUDA_SUCCESS && CALL(cuEventRecord, launch->sample->end, launch->stream) == CUDA_SUCCESS ? RUNNING : IDLE;
	}
	return result;
}

void meter_collect(CUcontext context) {
	if (!meters || (!context && CALL(cuCtxGetCurrent, &context) != CUDA_SUCCESS))
		return;
	HOLD(METER_LOCK);
	RELAX_CAPTURE;
	struct meter *m = find(context);
	if (m)
		collect(m);
}

void meter_end(CUcontext context) {
	HOLD(METER_LOCK);
	struct meter *ended = find(context);
	if (!ended)
		return;
	if (meters == ended)
		meters = ended->next;
	for (struct meter *m = meters; m; m = m->next)
		if (m->next == ended)
			m->next = ended->next;
	free(ended);
}

void meters_forget(void) { meters = NULL; }
