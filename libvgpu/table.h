// What this process holds, by the pointer or handle that the driver gave for it. The caller
// holds the state lock.
#pragma once

#include "gpu.h"

enum kind { LINEAR, ARRAY, MIPMAP, CONTEXT, HANDLE, MAPPING };

struct entry {
	enum kind kind;
	uint64_t key;
	struct gpu *gpu;
	bytes_t bytes;
	// The context whose end frees it, if any.
	CUcontext context;
	// While set, the memory is charged as part of that pool.
	CUmemoryPool pool;
	// For a handle or a mapping, which are charged together.
	struct physical *physical;
	// Counts up with each entry.
	uint64_t serial;
	struct entry *next;
};

// Adds an entry from malloc. It can't fail.
void table_put(struct entry *entry);
struct entry *table_find(enum kind kind, uint64_t key);
// Removes and returns an entry, or NULL.
struct entry *table_take(enum kind kind, uint64_t key);
// Calls visit for every entry, and removes those for which it returns true. Returns them as a list.
struct entry *table_sift(bool (*visit)(struct entry *, void *), void *argument);
uint64_t table_serial(void);

// For the child of a fork.
void table_forget(void);
