// The simulated driver's GPUs, and what processes hold on them.
//
// Each is a file under the driver's root, with the name of one of NVIDIA's sockets, because the
// CDI spec mounts those into every GPU container. SIMGPU_ROOT names another root for the two.
#pragma once

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "../../libvgpu/driver.h"
#include "../../libvgpu/functions.h"

#define EXPORT __attribute__((visibility("default")))
#define MIB ((uint64_t)1 << 20)
enum { MAX_GPUS = 16, MAX_PROCESSES = 256 };

// One line of the file of GPUs, which sim.go writes. Tests change it while the driver runs.
struct gpu {
	// Its line in the file, which is its column in the table of processes.
	int line;
	char uuid[48], model[64];
	unsigned minor, memory, reserved, context, numa, island, mig, unified, lost, ecc, xid, xids;
};

// Reads the GPUs whose device nodes this process may open. Returns -1 if there is no driver.
int read_gpus(struct gpu *gpus);

struct process {
	_Atomic uint64_t bytes[MAX_GPUS];
	// How busy it kept each GPU, and when that was measured.
	_Atomic int64_t percent[MAX_GPUS], measured[MAX_GPUS];
};

// Returns this process's row, claiming one if need be.
struct process *own_process(void);
// Returns a live process's row, or NULL. Its PID is as this process sees it.
const struct process *live_process(int row, int *pid);
// Without the check it is fast, and may count dead processes.
uint64_t used_bytes(const struct gpu *gpu, bool check_alive);

int64_t now_ns(void);
