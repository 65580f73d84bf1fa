#include "libc.h"

#include "log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void say(const char *format, ...) {
	enum { FREE_LINES = 20 };
	static atomic_uint_fast64_t lines;
	static _Atomic nanos_t last;
	KEEP_ERRNO;
	nanos_t now = clock_now(CLOCK_MONOTONIC_COARSE);
	if (++lines > FREE_LINES && now - last < SECOND)
		return;
	last = now;

	char text[400], line[sizeof text + 16];
	va_list args;
	va_start(args, format);
	(void)vsnprintf(text, sizeof text, format, args); // NOLINT(clang-analyzer-valist.Uninitialized): it misses the va_start.
	va_end(args);
	for (char *c = text; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	// One write, and none through stdio, whose lock and buffer are the program's.
	int length = snprintf(line, sizeof line, "gpuslice: %s\n", text);
	if (write(STDERR_FILENO, line, (size_t)length) < 0)
		return;
}
