// Memory pools. A pool keeps freed blocks, so what is charged is what it has reserved.
#pragma once

#include "gpu.h"

// Refunds what the pools have given back to the driver, as they do when a stream is synchronized.
void pools_refresh(void);
// Makes a GPU's pools give back all that they can. The caller holds the pool lock.
void pools_trim(struct gpu *gpu);
// For the child of a fork.
void pools_forget(void);
