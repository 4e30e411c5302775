#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# usage: ptx.sh write|check [FILE.cu...]
# Compiles each kernel's source to the PTX beside it, or checks that this is current. Files are
# named from the top of the tree, and the default is all of them.
set -euo pipefail
cd "$(dirname "$0")/.."

# What release 525 of the driver reads, for any GPU that it drives. nvcc writes only its own
# version, and no longer compiles for so old a GPU, so ptxas judges whether the code keeps to these.
PTX_VERSION=8.0
PTX_TARGET=sm_50

nvcc=${NVCC-$(PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin command -v nvcc || true)}
# An older one does not know that version of PTX.
[[ $nvcc && $("$nvcc" --version) =~ release\ ([0-9]+) && ${BASH_REMATCH[1]} -ge 12 ]] || nvcc=
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Of the source, and of the tree's headers that it includes.
sources_line() {
	local files

	files=$(gcc -MM -MT '' -I. -Ilib -x c "$1" | tr -d ':\134') || return
	echo "// Sources: $(xargs cat <<<"$files" | sha256sum | cut -c 1-32)"
}

compiler_line() {
	echo "// Compiler: nvcc $("$nvcc" --version | sed -n 's/.*, V//p')"
}

oldest_gpu() {
	"$nvcc" --list-gpu-arch | sed 's/compute_//' | sort -n | sed -n 1p
}

assemble() {
	"$(dirname "$(realpath "$(command -v "$nvcc")")")/ptxas" --warning-as-error \
		"-arch=sm_$(oldest_gpu)" -o /dev/null "$1"
}

# Leaves the PTX in $scratch/new.ptx.
compile() {
	"$nvcc" --ptx "-arch=compute_$(oldest_gpu)" -Werror all-warnings -allow-unsupported-compiler \
		-I. -Ilib -o "$scratch/raw.ptx" "$1" || return
	{
		echo "// Made from $1 by ./dev ptx."
		sources_line "$1"
		compiler_line
		sed -n '/^\.version /,$p' "$scratch/raw.ptx" |
			sed "s/^\.version .*/.version $PTX_VERSION/; s/^\.target .*/.target $PTX_TARGET/"
	} | sed 's/[ \t]*$//' | cat -s | sed '${/^$/d}' >"$scratch/new.ptx"
	assemble "$scratch/new.ptx"
}

write() {
	[[ $nvcc ]] || { echo "compiling $1 needs nvcc 12 or later: set CUDA_HOME" && return 1; }
	compile "$1" && cp "$scratch/new.ptx" "${1%.cu}.ptx"
}

stale() {
	echo "$1: run ./dev ptx"
	return 1
}

check() {
	local ptx=${1%.cu}.ptx compared=.

	[[ -e $1 ]] || { echo "$ptx has no source" && return 1; }
	[[ -e $ptx ]] || stale "$1 has no PTX" || return
	grep -qxF "$(sources_line "$1" || echo none)" "$ptx" ||
		stale "$ptx was made from other sources" || return
	if [[ -z $nvcc ]]; then
		echo "skipped: there is no nvcc of release 12 or later, so only the digest in $ptx is checked"
		return
	fi
	compile "$1" && assemble "$ptx" || return
	if ! grep -qxF "$(compiler_line)" "$ptx"; then
		echo "skipped: another release of nvcc made $ptx, so its instructions are not compared"
		compared='^\.(version|target) |\.entry '
	fi
	diff -u --label "$ptx" --label nvcc <(grep -E "$compared" "$ptx") \
		<(grep -E "$compared" "$scratch/new.ptx") || stale "$ptx is not what nvcc makes"
}

[[ ${1-} == write || ${1-} == check ]] || { sed -n 's/^# usage/usage/p' scripts/ptx.sh >&2 && exit 2; }
sources=("${@:2}")
(($# > 1)) || mapfile -t sources < <(find drv lib tests tools -name '*.cu' | sort)
status=0
for source in "${sources[@]}"; do
	case $1 in
	write) write "$source" ;;
	check) check "$source" ;;
	esac || status=1
done
exit "$status"
