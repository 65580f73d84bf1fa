#include "ledger.h"

#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "log.h"

enum { VERSION = 1, SLOTS = 1024, LOCKS_MARK = 0x67707573 };

// All zeros is a valid empty ledger.
struct ledger {
	_Atomic uint64_t version;
	// No slot from here on has ever been used.
	_Atomic uint64_t slots_used;
	uint64_t unused[6];
	// A column belongs to the GPU whose UUID hashes to its key.
	_Atomic uint64_t keys[MAX_GPUS];
	_Atomic nanos_t next_launch[MAX_GPUS];
	uint64_t padding[376];
	_Atomic bytes_t charges[SLOTS][MAX_GPUS];
	// An owner of 0 marks a free slot.
	_Atomic uint64_t owners[SLOTS];
};
_Static_assert(offsetof(struct ledger, keys) == 64 && offsetof(struct ledger, charges) == 4096, "the plugin reads this layout");

static struct ledger *ledger;
static int locks = -1, slot = -1;
static uint64_t token;
// This process's charges. The slot is a copy, which can be published again.
static bytes_t own[MAX_GPUS];

static int open_shared(const char *name) {
	char path[PATH_MAX];
	grant_path(path, sizeof path, name);
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	if (fd < 0 && errno == ENOENT && (fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_CREAT, 0666)) >= 0)
		(void)fchmod(fd, 0666); // For the container's other users, without touching the umask.
	if (fd < 0)
		say("can't open %s (%s), so GPU memory can't be counted or given out", path, strerror(errno));
	return fd;
}

static bool map_ledger(void) {
	int fd = open_shared("ledger");
	if (fd < 0)
		return false;
	struct ledger *mapped = ftruncate(fd, sizeof *ledger) ? MAP_FAILED : mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED)
		say("can't map the ledger (%s), so GPU memory can't be counted or given out", strerror(errno));
	close(fd);
	if (mapped == MAP_FAILED)
		return false;
	uint64_t version = 0;
	if (!atomic_compare_exchange_strong(&mapped->version, &version, VERSION) && version != VERSION) {
		say("the ledger has been overwritten, so GPU memory can't be counted or given out: restart the container");
		munmap(mapped, sizeof *ledger);
		return false;
	}
	ledger = mapped;
	return true;
}

static bool set_lock(int index, short type) {
	return fcntl(locks, F_SETLK, &(struct flock){.l_type = type, .l_start = index, .l_len = 1}) == 0;
}

// A program that closes all descriptors may have reused the number. The offset marks ours.
static bool locks_open(void) { return locks >= 0 && lseek(locks, 0, SEEK_CUR) == LOCKS_MARK; }

static void publish(int index, const bytes_t *charges, uint64_t owner) {
	// The owner is set first and cleared last, so a kill never leaves charges that nobody reaps.
	if (owner)
		ledger->owners[index] = owner;
	for (int column = 0; column < MAX_GPUS; column++)
		ledger->charges[index][column] = charges ? charges[column] : 0;
	ledger->owners[index] = owner;
}

static int slots_used(void) { return (int)least(ledger->slots_used, SLOTS); }

static bool claim_slot(void) {
	KEEP_ERRNO;
	if (!locks_open() && ((locks = open_shared("locks")) < 0 || lseek(locks, LOCKS_MARK, SEEK_SET) < 0))
		return false;
	// A process whose lock was dropped goes back to its own slot if it can, or it would count twice.
	int first = slot >= 0 ? slot : 0;
	for (int i = 0; i < SLOTS; i++) {
		int index = (first + i) % SLOTS;
		if (!set_lock(index, F_WRLCK))
			continue;
		for (uint64_t used = ledger->slots_used; used <= (uint64_t)index;)
			if (atomic_compare_exchange_weak(&ledger->slots_used, &used, index + 1))
				break;
		slot = index;
		token = (uint64_t)clock_now(CLOCK_MONOTONIC) << 22 | (uint64_t)getpid();
		publish(slot, own, token);
		return true;
	}
	say("more than %d processes of this container hold GPU memory, which is the limit", SLOTS);
	return false;
}

static bool has_slot(void) { return (slot >= 0 && ledger->owners[slot] == token) || claim_slot(); }

int ledger_column(const char *uuid) {
	KEEP_ERRNO;
	if (!ledger && !map_ledger())
		return -1;
	uint64_t key = 0xcbf29ce484222325; // FNV-1a
	for (const char *c = uuid; *c; c++)
		key = (key ^ (unsigned char)*c) * 0x100000001b3;
	for (int column = 0; column < MAX_GPUS; column++) {
		uint64_t found = 0;
		if (atomic_compare_exchange_strong(&ledger->keys[column], &found, key) || found == key)
			return column;
	}
	say("the ledger has no room for another GPU: restart the container");
	return -1;
}

bytes_t ledger_total(int column) {
	bytes_t total = 0;
	for (int i = slots_used() - 1; i >= 0; i--)
		total = plus(total, ledger->charges[i][column]);
	return total;
}

// Each racer writes before it reads, in one total order, so two can't both pass. Both may fail.
bool ledger_reserve(int column, bytes_t bytes, bytes_t room) {
	if (plus(own[column], bytes) > room || !has_slot())
		return false;
	ledger->charges[slot][column] = plus(own[column], bytes);
	if (ledger_total(column) > room) {
		ledger->charges[slot][column] = own[column];
		return false;
	}
	own[column] = plus(own[column], bytes);
	return true;
}

void ledger_release(int column, bytes_t bytes) {
	own[column] = minus(own[column], bytes);
	if (has_slot())
		ledger->charges[slot][column] = own[column];
}

// The reaper holds a dead slot's lock while it clears it, so no newcomer's charges are wiped.
void ledger_reap(void) {
	KEEP_ERRNO;
	if (!(locks_open() && slot >= 0 && ledger->owners[slot] == token && set_lock(slot, F_WRLCK)) && !claim_slot())
		return;
	for (int i = slots_used() - 1; i >= 0; i--) {
		if (i != slot && ledger->owners[i] && set_lock(i, F_WRLCK)) {
			publish(i, NULL, 0);
			set_lock(i, F_UNLCK);
		}
	}
}

_Atomic nanos_t *ledger_next_launch(int column) { return &ledger->next_launch[column]; }

void ledger_forget(void) {
	slot = -1;
	memset(own, 0, sizeof own);
}
