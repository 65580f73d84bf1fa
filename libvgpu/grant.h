// Where the limits come from: a read-only file beside the library, or else HAMi's variables.
// The caller holds the state lock.
#pragma once

#include "libc.h"

enum { MAX_GPUS = 64, UUID_SIZE = 97 };
#define UNLIMITED UINT64_MAX

struct limit {
	bytes_t memory;
	// Memory that the driver counts against the container and we can't see, as the plugin measures it.
	bytes_t unseen;
	// What a context costs.
	bytes_t context;
	// A percentage of the GPU's time. 0 means no cap.
	unsigned cores;
};

enum grant_state { GRANT_NONE, GRANT_READ, GRANT_BROKEN };

// Returns this library's path. It takes the loader's lock, so it alone is called without ours.
const char *grant_library(void);

// Reads the limits again. A file that breaks later leaves the last limits in force.
enum grant_state grant_read(const char *library);

// ordinal is CUDA's number for the GPU and index is NVML's. Either may be -1. Only the variables use them.
struct limit grant_limit(const char *uuid, int ordinal, int index);

// Writes the path of the container's "ledger" or "locks".
void grant_path(char *path, size_t size, const char *name);

// Whether any GPU has a cap on its time.
bool grant_caps_cores(void);
