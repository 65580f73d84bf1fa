#!/bin/sh
# Usage: image-root.sh BIN ROOT
# Lays out the image's whole file system in ROOT, from what "make programs" left in BIN. The
# Dockerfile and the lab both use it, so the lab tests the image that ships.
set -eu
mkdir -p "$2/usr/bin"
cp "$1/gpuslice" "$1/nvidia-cdi-hook" "$1/libvgpu.so" "$2/usr/bin/"
sh "$(dirname "$0")/copy-libraries.sh" "$2" "$1/gpuslice"
chmod -R a+rX "$2"
