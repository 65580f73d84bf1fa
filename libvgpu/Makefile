# Builds the limiter into $(OUT). It needs only gcc.
OUT ?= ../bin
CFLAGS ?= -O2 -g

# Before glibc 2.34, dlopen and the mutexes are in libraries of their own.
$(OUT)/libvgpu.so: $(wildcard *.c *.h) Makefile
	mkdir -p $(OUT)
	$(CC) -std=gnu11 -Wall -Wextra -Werror -fPIC -fvisibility=hidden -U_FORTIFY_SOURCE $(CFLAGS) -shared -o $@ *.c \
		-Wl,-Bsymbolic,-z,defs,-z,now,-z,nodelete,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0
