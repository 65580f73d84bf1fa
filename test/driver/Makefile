# Builds the simulated driver into $(OUT), laid out as a driver's root.
OUT ?= ../../bin/driver
VERSION := 580.0.1
CFLAGS ?= -O2 -g
LIB := $(OUT)/usr/lib64
HEADERS := $(wildcard *.h) ../../libvgpu/driver.h ../../libvgpu/functions.h Makefile

# -Bsymbolic: like the real driver, it calls and hands out its own functions, never a preload's.
BUILD = mkdir -p $(LIB) && $(CC) -std=gnu11 -Wall -Wextra -Werror -fPIC -fvisibility=hidden $(CFLAGS) \
	-DDRIVER_VERSION='"$(VERSION)"' -shared -Wl,-Bsymbolic,-soname,$(@F:.$(VERSION)=.1) -o $@ $(filter %.c,$^) -ldl -lpthread && \
	ln -sf $(@F) $(@:.$(VERSION)=.1)

all: $(LIB)/libcuda.so.$(VERSION) $(LIB)/libnvidia-ml.so.$(VERSION)

$(LIB)/libcuda.so.$(VERSION): gpus.c $(wildcard cuda_*.c) $(HEADERS)
	$(BUILD)

$(LIB)/libnvidia-ml.so.$(VERSION): gpus.c nvml.c $(HEADERS)
	$(BUILD)
