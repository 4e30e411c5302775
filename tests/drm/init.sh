#!/bin/bash
# SPDX-License-Identifier: MIT
# The guest's first and only job: it starts udev, runs the cases, and switches off.
export PATH=/usr/bin

mount -t devtmpfs dev /dev
exec >/dev/ttyS1 2>&1

boot() {
	local module

	mount -t proc proc /proc
	mount -t sysfs sys /sys
	ln -s /proc/self/fd /dev/fd
	while read -r module; do
		insmod "/modules/$module.ko" || return
	done </modules/modules
	mount -t ext4 /dev/vda /scratch && chmod 1777 /scratch /tmp && cd /scratch || return
	systemd-udevd --daemon 2>/dev/null
}

status=0

# suite USER DEVICE SUITE
suite() {
	local launcher=()

	echo "== $3 on $2 as $1, at $SECONDS s"
	[[ $1 == root ]] || launcher=(setpriv --reuid 1000 --regid 1000 --groups "44,105")
	VRAMP_TEST_DEVICE=$2 "${launcher[@]}" "/src/build/tests/$3" || status=1
}

boot || status=1
ulimit -l 8192
uname -r
# It leaves the rule installed, which the ordinary user needs.
TMPDIR=/scratch /src/tests/drm/cases.sh || status=1
for user in root user; do
	for device in drm:/dev/dri/renderD128 drm:/dev/dri/card1; do
		suite $user $device device/conformance
		suite $user $device drm/export
	done
	suite $user drm drm/arena
	suite $user drm drm/import
done
for name in io/extents cache/budgets cache/written; do
	suite user drm $name
done
suite user drm:/dev/dri/card1 cache/budgets

((status)) || echo "the guest passed, at $SECONDS s"
# Closing the port waits until all has been sent.
exec >/dev/null 2>&1
poweroff -f
