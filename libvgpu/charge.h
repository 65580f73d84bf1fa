// The steps around a driver call that allocates or frees: charge first, and undo on failure.
#pragma once

#include "table.h"

// Charges a GPU, after taking back idle memory from this process's pools and graphs if need be.
CUresult charge(struct gpu *gpu, bytes_t bytes);

// These charge, and give the entry for allocated. It is NULL if the GPU has no limit.
CUresult charge_gpu(enum kind kind, struct gpu *gpu, bytes_t bytes, struct entry **entry);
CUresult charge_context(enum kind kind, bytes_t bytes, struct entry **entry);

// Records the entry under its key if the driver succeeded, and else drops it. Returns result.
CUresult allocated(struct entry *entry, CUresult result, uint64_t key);

// An entry is taken out before the driver frees it, since from then on another thread may be
// given the same pointer. freed drops it, or puts it back if the driver failed.
struct entry *freeing(enum kind kind, uint64_t key);
CUresult freed(struct entry *entry, CUresult result);

// Refunds and frees a list of entries that are out of the table.
void drop(struct entry *entries);
