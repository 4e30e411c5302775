#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# The udev rule and the command, in the guest. card0 and renderD128 are vgem; the others virtio-gpu.
# shellcheck source=../command/lib.sh
. "$(dirname "$0")/../command/lib.sh"

VIDEO=44
KVM=104
RENDER=105

# as GROUPS STATUS COMMAND...: `exits`, for an ordinary user.
as() {
	chmod 777 . ..
	exits "$2" setpriv --reuid 1000 --regid 1000 --groups "$1" "${@:3}"
}

# replay_events ACTION
replay_events() {
	udevadm trigger --action "$1" -s drm -s misc -s dma_heap
	udevadm settle --timeout 300
}

# Not through `test -w`, which may only look at the mode.
open_both() {
	as "$1" "$2" sh -c 'true <>/dev/udmabuf'
	as "$1" "$3" sh -c 'true <>/dev/dma_heap/system'
}

test_the_missing_group_is_named() {
	replay_events add
	as 1000 0 "$vramp" info --json
	json '[.drm[].access] == [false, false, false, false] and .drm[0].driver == "vgem" and
		(.drm[0].remedy | contains("group render")) and
		(.drm[2].remedy | contains("group video"))'
}

test_the_missing_rule_and_limit_are_named() {
	as "$VIDEO,$RENDER" 0 "$vramp" info
	has out "/dev/dri/card0: vgem, open to you, dumb buffers" "install 70-vramp.rules" \
		"raise the memlock limit" "8.00 MiB"
}

test_the_rule_lets_one_group_in_and_shuts_nobody_out() {
	local action

	open_both "$RENDER" 1 1
	cp "$source_root/udev/70-vramp.rules" /etc/udev/rules.d/
	udevadm control --reload --timeout 300
	for action in add change; do
		replay_events "$action"
		open_both "$RENDER" 0 0
		open_both "$KVM" 0 1
		open_both "$VIDEO" 1 1
	done
}

test_each_node_is_described() {
	as "$VIDEO,$RENDER" 0 "$vramp" info --json
	json '[.drm[] | [.node, .driver, .pci_address, .arena]] == [
		["/dev/dri/renderD128", "vgem", null, "udmabuf"],
		["/dev/dri/renderD129", "virtio_gpu", "0000:00:01.0", null],
		["/dev/dri/card0", "vgem", null, "udmabuf"],
		["/dev/dri/card1", "virtio_gpu", "0000:00:01.0", "dumb"]] and .no_gpu != null'
}

test_a_missing_udmabuf_is_explained() {
	mv /dev/udmabuf /dev/aside
	trap 'mv /dev/aside /dev/udmabuf' EXIT
	succeeds info
	has out "vgem, open to you, dumb buffers" CONFIG_UDMABUF "name the card node"
}

test_a_model_streams_through_both_kinds_of_arena() {
	local node

	succeeds sample model.safetensors --size 16MiB
	for node in card0 card1; do
		as "$VIDEO,$RENDER" 0 "$vramp" stream model.safetensors --device "drm:/dev/dri/$node" \
			--budget 8MiB --passes 2 --verify --json
		json '.evictions > 0 and .peak_device_bytes <= 8388608'
	done
}

# Each starts from the machine that the one before it left.
run_tests test_the_missing_group_is_named test_the_missing_rule_and_limit_are_named \
	test_the_rule_lets_one_group_in_and_shuts_nobody_out test_each_node_is_described \
	test_a_missing_udmabuf_is_explained test_a_model_streams_through_both_kinds_of_arena
