// Memory that graphs allocate. It is taken when a graph is uploaded or launched, from one
// reserve for each device, and that reserve is what is charged.
#pragma once

#include "gpu.h"

// Refuses an allocation that is being recorded into a graph, if it couldn't run now.
CUresult graph_may_allocate(struct gpu *gpu, bytes_t bytes);
// Takes a graph's memory without running it, and refuses if that is too much. stream is resolved.
CUresult graph_prepare(CUgraphExec exec, CUstream stream);
// Gives back what no graph is using. The caller holds the pool lock.
void graphs_trim(struct gpu *gpu);
// For the child of a fork.
void graphs_forget(void);
