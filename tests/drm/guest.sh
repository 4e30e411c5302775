#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# Boots a real kernel with vgem, virtio-gpu and udmabuf, and runs init.sh in it. QEMU emulates in
# software, with no network. ./dev test fetches the kernel; scripts/guest.sh has that.
set -euo pipefail

if [[ ! ${VRAMP_GUEST_KERNEL-} ]]; then
	echo "${VRAMP_GUEST_SKIP:-there is no kernel for the guest: run ./dev test drm}"
	exit 77
fi
source_root=$(cd "$(dirname "$0")/../.." && pwd)
suites=(cache/budgets cache/written device/conformance drm/arena drm/export drm/import io/extents)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
image=$work/image
PATH+=:/usr/sbin:/sbin

# add FILE PLACE
add() {
	mkdir -p "$(dirname "$image/$2")"
	cp -L "$1" "$image/$2"
}

add_program() {
	local library

	add "$1" "$2"
	for library in $(ldd "$1" | grep -v libvramp | grep -o '/[^ ]*'); do
		[[ -e $image/$library ]] || add "$library" "$library"
	done
}

add_system() {
	local program applet module

	mkdir -p "$image"/{dev,etc,proc,run,scratch,sys,tmp,usr/bin}
	ln -s usr/bin "$image/bin"
	for program in bash busybox env jq setfacl setpriv udevadm; do
		add_program "$(command -v "$program")" "usr/bin/$program"
	done
	ln -s udevadm "$image/usr/bin/systemd-udevd"
	for applet in $(busybox --list); do
		[[ -e $image/usr/bin/$applet ]] || ln -s busybox "$image/usr/bin/$applet"
	done
	add /lib/udev/rules.d/50-udev-default.rules etc/udev/rules.d/50-udev-default.rules
	printf '%s\n' root:x:0: video:x:44: kvm:x:104: render:x:105: >"$image/etc/group"
	echo root:x:0:0::/:/bin/bash >"$image/etc/passwd"
	for module in "$VRAMP_GUEST_KERNEL"/{modules,*.ko}; do
		add "$module" "modules/${module##*/}"
	done
}

add_project() {
	local file

	for file in "${suites[@]}"; do
		add_program "$VRAMP_BUILD/tests/$file" "src/build/tests/$file"
	done
	add_program "$VRAMP_BUILD/tools/.libs/vramp" src/build/tools/vramp
	add_program "$VRAMP_BUILD/lib/.libs/libvramp.so.0" usr/lib/libvramp.so.0
	find "$image/src/build" "$image/usr/lib/libvramp.so.0" -type f -exec strip {} +
	for file in tests/command/lib.sh tests/drm/cases.sh udev/70-vramp.rules; do
		add "$source_root/$file" "src/$file"
	done
	add "$source_root/tests/drm/init.sh" init
}

add_system
add_project
chmod -R a+rX "$image"
(cd "$image" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"
mke2fs -q -t ext4 -b 4096 -O ^has_journal "$work/disk" 256M >/dev/null

# The second port keeps the kernel's messages out of the results.
timeout 900 qemu-system-x86_64 -accel tcg -M q35 -smp 1 -m 1024 -nodefaults -nic none \
	-display none -no-reboot -serial "file:$work/console" -serial "file:$work/results" \
	-kernel "$VRAMP_GUEST_KERNEL/vmlinuz" -initrd "$work/initrd" \
	-append 'console=ttyS0 quiet init=/init panic=-1 cryptomgr.notests no_timer_check' \
	-drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" -device virtio-gpu-pci \
	</dev/null || echo "QEMU failed, or ran out of time"

# QEMU's exit status says nothing of the tests.
tr -d '\r' <"$work/results"
grep -q '^the guest passed' "$work/results" && exit
tail -n 40 "$work/console"
exit 1
