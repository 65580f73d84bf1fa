#include "libc.h"

#include "lock.h"

#include <pthread.h>

#include "graph.h"
#include "ledger.h"
#include "meter.h"
#include "pool.h"
#include "table.h"

static pthread_mutex_t mutexes[LOCKS] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

// Only the state lock is taken for a fork. The others can be held during a long driver call, and
// the child can't use CUDA anyway.
static void before_fork(void) { pthread_mutex_lock(&mutexes[STATE_LOCK]); }
static void in_parent(void) { pthread_mutex_unlock(&mutexes[STATE_LOCK]); }

// The parent's memory is not the child's to count, or to give back.
static void in_child(void) {
	ledger_forget();
	table_forget();
	pools_forget();
	graphs_forget();
	meters_forget();
	mutexes[POOL_LOCK] = mutexes[METER_LOCK] = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_unlock(&mutexes[STATE_LOCK]);
}

enum lock lock(enum lock which) {
	static atomic_bool registered;
	if (!registered && !atomic_exchange(&registered, true))
		pthread_atfork(before_fork, in_parent, in_child);
	pthread_mutex_lock(&mutexes[which]);
	return which;
}

void unlock(const enum lock *which) { pthread_mutex_unlock(&mutexes[*which]); }
