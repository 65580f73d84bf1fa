// The process's locks. They may be taken only in this order.
#pragma once

enum lock {
	// Held across the driver's pool and graph calls, whose effect is read back afterwards.
	POOL_LOCK,
	// Held across the driver's event calls, never across a launch or a sleep.
	METER_LOCK,
	// The table, the limits and this process's slot. Never held across a call to the driver.
	STATE_LOCK,
	LOCKS
};

enum lock lock(enum lock which);
void unlock(const enum lock *which);

// Holds a lock until the enclosing block ends, so that no early return can leave it taken.
#define HOLD(which) __attribute__((cleanup(unlock), unused)) const enum lock held_##which = lock(which)
