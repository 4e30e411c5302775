#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# Runs a bundle as a server would: moved out of the tree, and with an empty environment.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d -t 'vramp bundle XXXXXX')
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# holds WHAT COMMAND...
holds() {
	"${@:2}" >log 2>&1 || { tail -n 50 log && echo "not true: $1" && exit 1; }
	echo "$1"
}

# This machine has every library, so a missing one would be found in silence.
is_self_contained() {
	local program

	for program in moved/bin/* moved/suites/*; do
		moved/lib/ld.so --library-path moved/lib --list "$program" || return
	done >libraries
	grep -q 'moved/lib/libvramp' libraries && ! grep -v -e moved/lib/ -e vdso libraries
}

# The PATH has only what `run` says that it needs, and so no fio.
run_bundle() {
	env -i PATH="$scratch/bin" LD_LIBRARY_PATH="$scratch/driver" moved/run --quick --dir . "$@"
}

refuses_a_missing_gpu() {
	! run_bundle --device cuda:99 && grep 'cuda:99 cannot be used' vramp-results/log.txt
}

"$root/dev" bundle made
make -s -C "$root/build" tests/fake-cuda/libcuda.la >/dev/null
mv made moved
mkdir bin driver
cp "$root/build/tests/fake-cuda/.libs/libcuda.so.1" driver
for program in bash cat date dirname gzip mkdir mktemp readlink rm tar tee timeout uname; do
	ln -s "$(command -v "$program")" bin
done

holds "the bundle is under 64 MiB" test "$(du -sm moved | cut -f 1)" -lt 64
holds "it has no CUDA driver of its own" test -z "$(find moved -name 'libcuda*')"
holds "its programs load only its libraries" is_self_contained
holds "it fails without the GPU that it was asked for" refuses_a_missing_gpu
holds "it runs on the fake driver when pointed to it" run_bundle
holds "its results are saved, and are not called a GPU's" \
	jq -e '.device == "cuda:0" and .gpu == false and .failed == []' vramp-results/bench.json
holds "its own fio is found" \
	jq -e 'all(.results[]; .note // "" | contains("not installed") | not)' vramp-results/bench.json
holds "it says that it found no PyTorch" grep 'not measured' vramp-results/torch.txt
holds "its Python package works in place" \
	env PYTHONPATH=moved/python python3 -S -c 'import vramp; vramp.Cache("host")'
holds "it leaves no scratch files" test -z "$(find . -name 'vramp-b*')"
