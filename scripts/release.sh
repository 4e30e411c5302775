# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: the tarball, and the Debian packages that are built from it.

# shellcheck disable=SC2016
tarball() {
	echo "$build/$(make_value '$(distdir)').tar.gz"
}

# Leaves the packages in the folder $1. Automake refuses a source path that holds a space, so they
# are built elsewhere.
build_debs() {
	local scratch flags=${DEB_CONFIGURE_FLAGS-}

	scratch=$(mktemp -d)
	make_tree dist
	tar -C "$scratch" -xf "$(tarball)"
	if [[ -d $root/$cuda_headers ]]; then
		cp -r "$root/$cuda_headers" "$scratch/cuda"
		flags="--with-cuda=$scratch/cuda $flags"
	fi
	say "building the packages in $scratch"
	quietly env -C "$scratch"/vramp-*/ "DEB_CONFIGURE_FLAGS=$flags" \
		dpkg-buildpackage --build=binary --no-sign || die "the packages could not be built"
	mkdir -p "$1"
	mv "$scratch"/*.deb "$1"
	rm -rf "$scratch"
	say "the packages are in $1"
}
