// Reads text from left to right. Each function moves past what it reads, or returns false.
// strtoul and sscanf would tie the library to a new glibc, and accept signs and octal.
#pragma once

#include "libc.h"

#include <string.h>

static inline bool skip(const char **text, const char *expected) {
	size_t length = strlen(expected);
	if (strncmp(*text, expected, length) != 0)
		return false;
	*text += length;
	return true;
}

static inline bool number(const char **text, uint64_t most, uint64_t *value) {
	const char *start = *text;
	for (*value = 0; **text >= '0' && **text <= '9'; ++*text)
		*value = plus(times(*value, 10), (uint64_t)(**text - '0'));
	return *text > start && *value <= most;
}

static inline bool word(const char **text, char *into, size_t size) {
	size_t length = strcspn(*text, " \n");
	if (length == 0 || length >= size)
		return false;
	memcpy(into, *text, length);
	into[length] = '\0';
	*text += length;
	return true;
}
