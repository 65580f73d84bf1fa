#!/bin/sh
# Usage: get-busybox.sh BIN
# Puts a busybox in BIN if one can be had without root. The probe image can do without.
set -u
if busybox=$(command -v busybox); then
	exec cp "$busybox" "$1/busybox"
fi
work=$(mktemp -d)
if (cd "$work" && apt-get download busybox-static && dpkg-deb --extract ./*.deb .) >/dev/null 2>&1; then
	cp "$(find "$work" -type f -path '*/bin/busybox')" "$1/busybox"
else
	echo "no busybox was found, so the probe image gets this machine's sh and coreutils"
fi
rm -rf "$work"
