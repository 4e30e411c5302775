# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: one folder that runs on a server with no packages and no network.

# Libtool leaves a wrapper script in a program's place, and the program in .libs/.
real_program() {
	local hidden=$build/${1%/*}/.libs/${1##*/}

	if [[ -e $hidden ]]; then echo "$hidden"; else echo "$build/$1"; fi
}

# Prints the path of every library that the programs load, the C library and its loader too.
libraries_of() {
	LD_LIBRARY_PATH=$build/lib/.libs ldd "$@" |
		sed -nE 's|^\t(.* => )?(/.*) \(0x.*|\2|p; /not found/{p; q1}' | sort -u
}

# copy_libraries FOLDER PROGRAM...
copy_libraries() {
	local libraries

	libraries=$(libraries_of "${@:2}") || die "a library is missing: $libraries"
	[[ $libraries != *libcuda.so* ]] || die "a bundled program may not link to a CUDA driver"
	xargs -d '\n' cp -L -t "$1" <<<"$libraries"
}

# The bundle brings its own C library, since the server's may be older than the build's. The driver
# needs the parts of it that no program here links to.
copy_c_library() {
	local name

	cp -L "$(ldd "$BASH" | sed -nE 's|^\t(/.*) \(0x.*|\1|p')" "$1/ld.so"
	for name in libdl.so.2 libm.so.6 libpthread.so.0 librt.so.1; do
		cp -L "$(gcc "-print-file-name=$name")" "$1"
	done
}

# Debian's fio links to 80 MiB of libraries, so it travels compressed.
pack_fio() {
	mkdir -p "$1/fio/bin"
	cp "$(command -v fio)" "$1/lib/ld.so" "$1/fio"
	cat >"$1/fio/bin/fio" <<-'END'
		#!/bin/sh
		exec "${0%/*}/../ld.so" --library-path "${0%/*}/.." "${0%/*}/../fio" "$@"
	END
	chmod +x "$1/fio/bin/fio"
	copy_libraries "$1/fio" "$1/fio/fio"
	tar -C "$1" --remove-files -czf "$1/fio.tar.gz" fio
}

# PyTorch is too large to travel, so the package runs on the server's Python.
pack_python() {
	build_wheel "$root/build-python"
	python3 -m zipfile -e "$root"/build-python/*.whl "$1/python"
	chmod +x "$1/python/vramp/vramp"
}

bundle() {
	local folder=$1 suite suites

	is_configured_with HAVE_CUDA || die "a bundle needs the CUDA back end"
	# shellcheck disable=SC2016
	read -ra suites <<<"$(make_value '$(conformance_suites)')"
	((${#suites[@]})) || die "tests/local.mk names no conformance suites"
	[[ ! -e $folder || -e $folder/BUILT_FROM ]] ||
		die "$folder is there and is no bundle; name a new folder"
	make_tree tools/vramp "${suites[@]}"

	rm -rf "${folder:?}"/{bin,lib,python,suites}
	mkdir -p "$folder"/{bin,lib,suites}
	git -C "$root" describe --always --dirty >"$folder/BUILT_FROM" 2>/dev/null ||
		echo "no checkout" >"$folder/BUILT_FROM"
	cp "$(real_program tools/vramp)" "$folder/bin"
	for suite in "${suites[@]}"; do
		cp "$(real_program "$suite")" "$folder/suites/$(tr / - <<<"${suite#tests/}")"
	done
	# Many suites hold the whole library. Names are enough for a backtrace.
	strip --strip-debug "$folder"/suites/*
	copy_libraries "$folder/lib" "$folder"/{bin,suites}/*
	copy_c_library "$folder/lib"
	pack_fio "$folder"
	pack_python "$folder"
	install -m 755 "$root/scripts/bundle-run.sh" "$folder/run"
	say "$(du -sh "$folder" | cut -f 1) in $folder: copy the folder to the server and start its 'run'"
}
