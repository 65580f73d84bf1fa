#include "variables.h"

#include <stdio.h>
#include <stdlib.h>

#include "log.h"
#include "words.h"

// The place after the last GPU's holds the variable with no index. 0 means unset.
enum { GENERAL = MAX_GPUS };
static uint64_t memory[MAX_GPUS + 1], cores[MAX_GPUS + 1];

static bool read_value(const char *prefix, int index, bool sized, uint64_t *value) {
	char name[64];
	(void)snprintf(name, sizeof name, index == GENERAL ? "%s" : "%s_%d", prefix, index);
	const char *start = getenv(name), *text = start;
	if (!text || !*text)
		return true;
	bool valid = number(&text, UINT64_MAX - 1, value);
	const char *units = "kKmMgG", *unit = sized && *text ? strchr(units, *text) : NULL;
	if (unit) {
		*value = times(*value, (uint64_t)1 << (10 * ((unit - units) / 2 + 1)));
		text++;
	}
	// HAMi-core takes 1Gi for 1 byte, and 0.5g for no limit.
	if (!valid || *text)
		say("%s=%.40s is not valid, so CUDA calls fail: write a whole number%s", name, start, sized ? " of bytes, or of MiB as in 4096m" : "");
	return valid && !*text;
}

enum grant_state variables_read(void) {
	bool any = false;
	for (int i = 0; i <= GENERAL; i++) {
		if (!read_value("CUDA_DEVICE_MEMORY_LIMIT", i, true, &memory[i]) || !read_value("CUDA_DEVICE_SM_LIMIT", i, false, &cores[i]))
			return GRANT_BROKEN;
		any = any || memory[i] || cores[i];
	}
	return any ? GRANT_READ : GRANT_NONE;
}

// A process that renumbers its GPUs with CUDA_VISIBLE_DEVICES still gets each one's own limit.
static int index_of(int ordinal) {
	const char *text = getenv("CUDA_VISIBLE_DEVICES");
	uint64_t index = 0;
	for (int i = 0; i <= ordinal; i++)
		if (!text || (i > 0 && !skip(&text, ",")) || !number(&text, MAX_GPUS - 1, &index))
			return ordinal;
	return (int)index;
}

static uint64_t choose(const uint64_t *values, int ordinal, int index) {
	if (index >= 0 && index < MAX_GPUS && values[index])
		return values[index];
	return ordinal >= 0 && values[ordinal] ? values[ordinal] : values[GENERAL];
}

struct limit variables_limit(int ordinal, int index) {
	if (ordinal >= 0)
		index = index_of(ordinal);
	uint64_t bytes = choose(memory, ordinal, index), share = choose(cores, ordinal, index);
	return (struct limit){.memory = bytes ? bytes : UNLIMITED, .cores = share < 100 ? (unsigned)share : 0};
}
