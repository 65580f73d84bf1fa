# Builds the limiter into $(OUT). It needs only gcc, and the result loads on glibc 2.17 and later.
OUT ?= ../bin
CFLAGS ?= -O2 -g
OLDEST_GLIBC = $(shell echo OLDEST_GLIBC | $(CC) -E -P -include libc.h - | tail -n 1 | tr -d '"')
DL := dlopen dlvsym dladdr dlerror

$(OUT)/libvgpu.so: $(wildcard *.c *.h) $(OUT)/libdl.stub
	$(CC) -std=gnu11 -Wall -Wextra -Werror -fPIC -fvisibility=hidden -U_FORTIFY_SOURCE $(CFLAGS) -shared -o $@ *.c \
		-Wl,-Bsymbolic,-z,defs,-z,now,-z,nodelete,--no-as-needed $(OUT)/libdl.stub -l:libpthread.so.0

# glibc 2.34 moved these functions from libdl to libc, where an older loader won't find them.
# Linking against a stand-in for the old libdl asks for them in a way that both understand.
$(OUT)/libdl.stub: Makefile
	mkdir -p $(OUT)
	echo '$(OLDEST_GLIBC) { $(DL:%=%;) };' > $@.map
	printf 'void %s(void) {}\n' $(DL) | $(CC) -shared -nostdlib -Wl,-soname,libdl.so.2,--version-script,$@.map -x c -o $@ -
