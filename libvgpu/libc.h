// What the library takes from libc. It may use only what glibc 2.17 has. Every file includes this first.
#pragma once

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define OLDEST_GLIBC "GLIBC_2.17"
#else
#error "only x86-64 and arm64 are supported"
#endif

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

typedef uint64_t bytes_t;
typedef int64_t nanos_t;

#define MIB ((bytes_t)1 << 20)
#define MICROSECOND ((nanos_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

static inline void restore_errno(const int *saved) { errno = *saved; }

// The program's errno is its own: this puts it back when the enclosing block ends.
#define KEEP_ERRNO __attribute__((cleanup(restore_errno), unused)) const int kept_errno = errno

static inline nanos_t clock_now(clockid_t clock) {
	struct timespec t;
	clock_gettime(clock, &t);
	return t.tv_sec * SECOND + t.tv_nsec;
}

static inline void pause_for(nanos_t time) {
	KEEP_ERRNO;
	nanosleep(&(struct timespec){time / SECOND, time % SECOND}, NULL);
}

// Sizes come from the program, and must not wrap around into small ones.
static inline bytes_t plus(bytes_t a, bytes_t b) { return a + b < a ? UINT64_MAX : a + b; }
static inline bytes_t minus(bytes_t a, bytes_t b) { return a > b ? a - b : 0; }
static inline bytes_t times(bytes_t a, bytes_t b) { return b && a > UINT64_MAX / b ? UINT64_MAX : a * b; }
static inline bytes_t least(bytes_t a, bytes_t b) { return a < b ? a : b; }
static inline bytes_t round_up(bytes_t a, bytes_t unit) { return plus(a, unit - 1) / unit * unit; }
