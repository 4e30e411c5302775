#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# Checks what a vendor gets: the tarball, with nothing optional, and the Debian packages, with all of
# it. Both builds are unoptimised, and the other stages have run most of the tests.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# holds WHAT COMMAND...
holds() {
	"${@:2}" >log 2>&1 || { tail -n 50 log && echo "not true: $1" && exit 1; }
	echo "$1"
}

# Only what serves a checkout is left out.
has_every_tracked_file() {
	tar -tf vramp-*.tar.gz | cut -d / -f 2- | sort >shipped
	! git -C "$root" ls-files -- . ':!.*' | sort | comm -23 - shipped | grep .
}

# It installs with DESTDIR, and fails if uninstalling or cleaning leaves a file.
passes_distcheck() {
	local flags='--without-cuda --without-drm --without-hiredis --disable-dependency-tracking'

	make -j "$(nproc)" -C "$root/build" distcheck \
		"DISTCHECK_CONFIGURE_FLAGS=$flags 'CFLAGS=-O0 -Werror=implicit-function-declaration'" \
		check_PROGRAMS=doc/examples/page check_LTLIBRARIES= \
		'TESTS=tests/command/example.sh tests/command/frame.sh' | tee distcheck.log
}

says_what_is_left_out() {
	local part

	for part in 'CUDA headers' 'DRM back end' 'shared store'; do
		grep -E "^\s$part: +no, .*left out" distcheck.log || return
	done
}

install_debs() {
	mkdir -p system/var/lib/dpkg
	dpkg --root=system --log=/dev/null --force-depends,not-root,bad-path --path-include='*' \
		--install debs/*.deb
}

# installed COMMAND...: with nothing of the checkout in reach.
installed() {
	local libraries=("$scratch"/system/usr/lib/*-linux-*)

	env -i PATH="$scratch/system/usr/bin:$PATH" LD_LIBRARY_PATH="${libraries[0]}" \
		PKG_CONFIG_PATH="${libraries[0]}/pkgconfig" PKG_CONFIG_SYSROOT_DIR="$scratch/system" "$@"
}

runs_the_main_job() {
	installed vramp sample model.safetensors --size 32MiB &&
		installed vramp stream model.safetensors --budget 50% --passes 4 --verify --json |
		jq -e '.evictions > 0 and .peak_device_bytes <= .budget_bytes and .checksums != {}'
}

# Each block of shell that the page marks, in one folder and in order.
runs_the_examples_of() {
	# shellcheck disable=SC2016
	sed -n '/^```sh example$/,/^```$/{/^```/!p}' "$root/doc/$1" >examples.sh
	[[ -s examples.sh ]] &&
		installed DOC="$scratch/system/usr/share/doc/vramp" bash -ex -o pipefail examples.sh
}

DEB_BUILD_OPTIONS='noopt nocheck noautodbgsym' "$root/dev" deb debs
cp "$root"/build/vramp-*.tar.gz .
holds "the tarball has every tracked file" has_every_tracked_file
holds "the packages install" install_debs
holds "they carry the manual" ls system/usr/share/man/man{1/vramp.1,3/vramp_release.3,7/vramp.7}.gz
holds "the installed command runs the main job" runs_the_main_job
holds "the integration guide's examples run" runs_the_examples_of integration.md
holds "the deployment page's examples run" runs_the_examples_of deployment.md
holds "the tarball passes distcheck with nothing optional" passes_distcheck
holds "configure says what is left out" says_what_is_left_out
