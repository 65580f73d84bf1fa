#!/bin/sh
# Usage: copy-libraries.sh ROOT PROGRAM...
# Copies into ROOT the shared libraries that the programs need, and those that NVIDIA's need.
set -eu
root=$1
shift
libraries=$(for program; do ldd "$program" 2>/dev/null || true; done | grep -o '/[^ ]*' | sort -u)
libc=$(dirname "$(echo "$libraries" | grep '/libc\.so')")
for library in $libraries "$libc/libdl.so.2" "$libc/libpthread.so.0" "$libc/libm.so.6" "$libc/librt.so.1"; do
	mkdir -p "$root$(dirname "$library")"
	cp -L "$library" "$root$library"
done
