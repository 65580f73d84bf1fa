#include "gpus.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct table {
	atomic_int rows;
	struct process processes[MAX_PROCESSES];
};

static char root[PATH_MAX / 2];
static struct table *table;
// Never closed: that would drop this process's lock.
static int table_fd = -1;
static struct process *own;

static void after_fork(void) { own = NULL; }

static void open_table(void) {
	Dl_info self;
	const char *usr = dladdr(&root, &self) ? strstr(self.dli_fname, "/usr/lib64/") : NULL;
	if (usr)
		(void)snprintf(root, sizeof root, "%.*s", (int)(usr - self.dli_fname), self.dli_fname);
	const char *other = getenv("SIMGPU_ROOT");
	if (other)
		(void)snprintf(root, sizeof root, "%s", other);

	char path[PATH_MAX];
	(void)snprintf(path, sizeof path, "%s/tmp/nvidia-mps", root);
	int protection = PROT_READ | PROT_WRITE;
	if ((table_fd = open(path, O_RDWR | O_CLOEXEC)) < 0) {
		table_fd = open(path, O_RDONLY | O_CLOEXEC); // The plugin sees the host read-only.
		protection = PROT_READ;
	}
	void *mapped = mmap(NULL, sizeof *table, protection, MAP_SHARED, table_fd, 0);
	table = mapped == MAP_FAILED ? NULL : mapped;
	pthread_atfork(NULL, NULL, after_fork);
}

static bool loaded(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, open_table);
	return table != NULL;
}

// No kernel driver is behind the node, so ENXIO means that it exists and the cgroup allows it.
// From outside the root, as in the plugin, the mount may forbid devices altogether.
static bool reachable(const struct gpu *gpu) {
	char path[PATH_MAX];
	(void)snprintf(path, sizeof path, "%s/dev/nvidia%u", root, gpu->minor);
	if (*root)
		return true;
	int fd = open(path, O_RDWR | O_CLOEXEC);
	return fd >= 0 ? close(fd) == 0 : errno == ENXIO;
}

int read_gpus(struct gpu *gpus) {
	char path[PATH_MAX], line[512];
	if (!loaded())
		return -1;
	(void)snprintf(path, sizeof path, "%s/run/nvidia-persistenced/socket", root);
	FILE *file = fopen(path, "re");
	if (!file)
		return -1;
	int count = 0;
	for (int number = 0; number < MAX_GPUS && fgets(line, sizeof line, file); number++) {
		struct gpu *g = &gpus[count];
		g->line = number;
		// NOLINTNEXTLINE(cert-err34-c): only sim.go writes the file.
		if (sscanf(line, "%47s %u %u %u %u %u %u %u %u %u %u %u %u %63[^\n]", g->uuid, &g->minor, &g->memory, &g->reserved, &g->context, &g->numa,
		           &g->island, &g->mig, &g->unified, &g->lost, &g->ecc, &g->xid, &g->xids, g->model) == 14 && reachable(g))
			count++;
	}
	(void)fclose(file);
	return count;
}

struct process *own_process(void) {
	for (int row = 0; !own && row < MAX_PROCESSES; row++) {
		if (fcntl(table_fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = row, .l_len = 1}) != 0)
			continue;
		own = &table->processes[row];
		for (int i = 0; i < MAX_GPUS; i++) {
			own->bytes[i] = 0;
			own->percent[i] = 0;
		}
		for (int rows = table->rows; rows <= row && !atomic_compare_exchange_weak(&table->rows, &rows, row + 1);)
			;
	}
	static struct process unlisted;
	return own ? own : &unlisted;
}

const struct process *live_process(int row, int *pid) {
	// Unlike F_GETLK, this also reports the caller's own lock.
	struct flock lock = {.l_type = F_WRLCK, .l_start = row, .l_len = 1};
	if (row >= table->rows || fcntl(table_fd, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
		return NULL;
	*pid = lock.l_pid;
	return &table->processes[row];
}

uint64_t used_bytes(const struct gpu *gpu, bool check_alive) {
	uint64_t used = 0;
	for (int row = 0, pid = 0; row < table->rows; row++)
		if (!check_alive || live_process(row, &pid))
			used += table->processes[row].bytes[gpu->line];
	return used;
}

int64_t now_ns(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}
