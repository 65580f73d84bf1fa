// The container's accounts: one mapped file that all of its processes share.
//
// Each process writes only its own slot, and there is no shared total and no shared lock, so a
// kill at any instant leaves nothing half done. A process proves that it lives by a record lock
// on its slot's byte of a second file, which the kernel drops however it ends.
//
// The caller holds the state lock. libvgpu-config/ledger.go reads the same layout.
#pragma once

#include "grant.h"

// Returns the GPU's column, or -1 if the ledger can't be used.
int ledger_column(const char *uuid);

// Adds to this process's charge if the container's total then stays within room.
bool ledger_reserve(int column, bytes_t bytes, bytes_t room);
void ledger_release(int column, bytes_t bytes);

// Returns the total, which counts dead processes until they are reaped.
bytes_t ledger_total(int column);
void ledger_reap(void);

// When the container may next launch on the GPU. Needs no lock.
_Atomic nanos_t *ledger_next_launch(int column);

// For the child of a fork.
void ledger_forget(void);
