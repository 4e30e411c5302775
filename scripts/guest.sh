# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: what tests/drm/guest.sh needs to boot a real kernel.

# Debian 12's usual kernel, 6.1, has neither udmabuf nor a DMA heap.
guest_kernel_pattern='^linux-image-6\.12\.[0-9]+\+deb[0-9]+-amd64$'
# In an order that they can be loaded in.
guest_modules=(virtio_blk crc16 crc32c_generic mbcache jbd2 ext4
	drm drm_kms_helper drm_shmem_helper vgem virtio_dma_buf virtio-gpu)

# The name changes with each update, and the mirrors drop the old ones.
newest_guest_kernel() {
	((EUID)) || quietly apt-get -q update || say "going on with the lists at hand"
	apt-cache pkgnames linux-image-6.12 | grep -E "$guest_kernel_pattern" | sort -V | tail -n 1
}

# Unpacks the kernel and its modules into a folder. Nothing of the package is installed.
fetch_guest_kernel() {
	local package=$1 folder=$2 download=$2.download module patterns=()

	say "getting $package for the guest"
	rm -rf "$download"
	mkdir -p "$download/kernel"
	for module in "${guest_modules[@]}"; do
		patterns+=("*/$module.ko.xz")
	done
	quietly env -C "$download" apt-get download "$package" || return
	dpkg-deb --fsys-tarfile "$download"/*.deb |
		tar -x -C "$download/kernel" --transform 's|.*/||;s|^vmlinuz.*|vmlinuz|' \
			--wildcards './boot/vmlinuz-*' "${patterns[@]}" || return
	xz -d "$download"/kernel/*.xz || return
	printf '%s\n' "${guest_modules[@]}" >"$download/kernel/modules"
	mv "$download/kernel" "$folder" && rm -r "$download"
}

# The suite skips with this reason, unless CI is running.
do_without_guest() {
	[[ ! ${CI-} ]] || die "$1, and CI must run the DRM guest"
	export VRAMP_GUEST_SKIP=$1
}

prepare_guest() {
	local folder=$root/build-deps/guest-kernel package

	if [[ $variant ]]; then
		export VRAMP_GUEST_SKIP="the guest runs the plain build only"
	elif ! is_configured_with HAVE_DRM; then
		do_without_guest "this build has no libdrm"
	elif [[ $(dpkg --print-architecture 2>/dev/null) != amd64 ]]; then
		do_without_guest "the guest needs Debian's packages for amd64"
	elif [[ ! -d $folder ]] && ! package=$(newest_guest_kernel); then
		do_without_guest "apt has no package of Debian's 6.12 kernel"
	else
		install_packages "${guest_packages[@]}"
		if [[ -d $folder ]] || fetch_guest_kernel "$package" "$folder"; then
			export VRAMP_GUEST_KERNEL=$folder
		else
			do_without_guest "$package could not be fetched (try apt-get update)"
		fi
	fi
}
