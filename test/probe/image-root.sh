#!/bin/sh
# Usage: image-root.sh BIN ROOT
# Lays out the probe image in ROOT: glibc, the probe, and busybox or else the host's own tools.
set -eu
bin=$1 root=$2
mkdir -p "$root/bin" "$root/etc" "$root/usr/lib64"
mkdir -p -m 1777 "$root/tmp"
cp "$bin/probe" "$root/bin/"
if [ -x "$bin/busybox" ]; then
	cp "$bin/busybox" "$root/bin/"
	for applet in $("$bin/busybox" --list); do
		[ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"
	done
else
	for tool in sh cat cut env false grep head id ls mkdir printenv sed sleep sort stat touch tr true wc; do
		cp "$(env which "$tool")" "$root/bin/"
	done
fi
sh "$(dirname "$0")/../../deploy/copy-libraries.sh" "$root" $(find "$root/bin" -type f)
chmod -R a+rX "$root"
