#include "grant.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "log.h"
#include "variables.h"
#include "words.h"

struct file {
	bytes_t context;
	size_t count;
	struct {
		char uuid[UUID_SIZE];
		struct limit limit;
	} gpus[MAX_GPUS];
};

static enum { UNDECIDED, FROM_FILE, FROM_VARIABLES } source;
static enum grant_state state;
static char directory[PATH_MAX / 2];
static struct file file;

// The format is written by libvgpu-config/limits.go.
static bool parse(const char *text, struct file *into) {
	const bytes_t most_mib = (bytes_t)1 << 32;
	uint64_t context = 0;
	if (!skip(&text, "gpuslice-limits 1\ncontext ") || !number(&text, most_mib, &context) || !skip(&text, "\n"))
		return false;
	into->context = context * MIB;
	for (into->count = 0; *text; into->count++) {
		uint64_t memory = 0, cores = 0, unseen = 0;
		if (into->count == MAX_GPUS || !skip(&text, "gpu ") || !word(&text, into->gpus[into->count].uuid, UUID_SIZE) ||
		    !skip(&text, " ") || !number(&text, most_mib, &memory) || !skip(&text, " ") || !number(&text, 100, &cores) ||
		    !skip(&text, " ") || !number(&text, most_mib, &unseen) || !skip(&text, "\n"))
			return false;
		into->gpus[into->count].limit = (struct limit){memory * MIB, unseen * MIB, into->context, (unsigned)cores % 100};
	}
	return into->count > 0;
}

static void read_file(bool first) {
	static char text[16384];
	static struct file parsed;
	char path[PATH_MAX];
	(void)snprintf(path, sizeof path, "%s/limits/limits", directory);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
	const char *problem = length < 0 ? strerror(errno) : "it is malformed, or of a newer version";
	if (fd >= 0)
		close(fd);
	text[length < 0 ? 0 : length] = '\0';
	if (parse(text, &parsed)) {
		file = parsed;
		state = GRANT_READ;
	} else if (first) {
		state = GRANT_BROKEN;
		say("can't read the limits in %s (%s), so CUDA calls fail: restart the container, and run gpuslice doctor on its node", path, problem);
	}
}

// The files are found from the library's own path, which a process can't change as it can a variable.
const char *grant_library(void) {
	static const char *_Atomic path;
	Dl_info self;
	if (!path)
		path = dladdr(&source, &self) && self.dli_fname ? self.dli_fname : "";
	return path;
}

static bool has_limits_directory(const char *library) {
	const char *slash = strrchr(library, '/');
	if (!slash)
		return false;
	(void)snprintf(directory, sizeof directory, "%.*s", (int)(slash - library), library);
	char path[PATH_MAX];
	(void)snprintf(path, sizeof path, "%s/limits", directory);
	return access(path, F_OK) == 0;
}

enum grant_state grant_read(const char *library) {
	KEEP_ERRNO;
	bool first = source == UNDECIDED;
	if (first)
		source = has_limits_directory(library) ? FROM_FILE : FROM_VARIABLES;
	if (source == FROM_FILE)
		read_file(first);
	else if (first)
		state = variables_read();
	return state;
}

struct limit grant_limit(const char *uuid, int ordinal, int index) {
	if (source == FROM_VARIABLES)
		return variables_limit(ordinal, index);
	for (size_t i = 0; i < file.count; i++)
		if (strcmp(file.gpus[i].uuid, uuid) == 0)
			return file.gpus[i].limit;
	// A privileged container can see GPUs that aren't its own.
	return (struct limit){0};
}

void grant_path(char *path, size_t size, const char *name) {
	const char *cache = getenv("CUDA_DEVICE_MEMORY_SHARED_CACHE");
	if (source == FROM_FILE)
		(void)snprintf(path, size, "%s/%s", directory, name);
	else
		(void)snprintf(path, size, "%s.%s", cache && *cache ? cache : "/tmp/cudevshr.cache", name);
}

bool grant_caps_cores(void) {
	for (int i = 0; i < MAX_GPUS; i++)
		if (source == FROM_VARIABLES ? variables_limit(-1, i).cores : (size_t)i < file.count && file.gpus[i].limit.cores)
			return true;
	return false;
}
