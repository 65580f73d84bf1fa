#pragma once

// Writes one line to stderr. After the first few, a program that retries gets one a second.
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
