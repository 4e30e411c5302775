#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# A bundle's `run`. It needs only bash, coreutils, tar and gzip, and NVIDIA's driver for a GPU.
set -uo pipefail

STEP_LIMIT=15m
bundle=$(dirname "$(readlink -f "$0")")
device=cuda
results=vramp-results
folder=${TMPDIR:-/var/tmp}
sample_size=4GiB
python=
quick=()
failed=()

usage() {
	cat <<-'END'
		usage: run [--device D] [--dir DIR] [--results DIR] [--python PATH] [--quick]

		Runs vramp info, the conformance suites, the main job, vramp bench and the
		PyTorch benchmark.

		  --device D     cuda (the default), cuda:N or host; it never falls back
		  --dir DIR      a folder on the disk to measure, with 5 GiB free
		                 (default $TMPDIR, or /var/tmp)
		  --results DIR  where the output is saved (default ./vramp-results)
		  --python PATH  a Python with torch, transformers and accelerate, for the PyTorch
		                 benchmark, which needs 35 GB in DIR (default python3, if it has them)
		  --quick        small sizes, to see that everything runs
	END
}

while (($#)); do
	case $1 in
	--device) device=${2:?--device needs a value} && shift ;;
	--dir) folder=${2:?--dir needs a value} && shift ;;
	--results) results=${2:?--results needs a value} && shift ;;
	--python) python=${2:?--python needs a value} && shift ;;
	--quick) quick=(--quick) sample_size=32MiB ;;
	-h | --help) usage && exit ;;
	*) usage >&2 && exit 2 ;;
	esac
	shift
done

# The server's own library path may be how its driver is found, so it stays, behind ours.
# A step that hangs on a new machine must not cost the rest.
bundled() {
	timeout --foreground --verbose --kill-after=10 "$STEP_LIMIT" "$bundle/lib/ld.so" \
		--library-path "$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$@"
}

vramp() {
	bundled "$bundle/bin/vramp" "$@"
}

# `vramp bench` looks for fio on the PATH.
unpack_fio() {
	tar -C "$scratch" -xzf "$bundle/fio.tar.gz" && export PATH=$scratch/fio/bin:$PATH
}

# step FILE COMMAND...: shows the command's output, and adds it to a file of the results.
step() {
	echo "== ${*:2}"
	"${@:2}" | tee -a "$results/$1" && return
	failed+=("${*:2}")
	return 1
}

describe_machine() {
	echo "built from $(cat "$bundle/BUILT_FROM"), run on $(date -u), $(uname -srm)"
	! command -v nvidia-smi >/dev/null || nvidia-smi
	vramp info
}

conformance() {
	VRAMP_TEST_DEVICE=$device TMPDIR=$scratch bundled "$bundle/suites/$1" 2>&1
}

main_job() {
	vramp sample "$scratch/sample.safetensors" --size "$sample_size" >&2 &&
		vramp stream "$scratch/sample.safetensors" --device "$device" --budget 50% \
			--passes 4 --verify
}

torch_bench() {
	local needs='import accelerate, torch, transformers
assert int(transformers.__version__.split(".")[0]) >= 5'

	if [[ -z $python ]] && ! python3 -c "$needs" 2>/dev/null; then
		echo "not measured: python3 lacks torch, transformers 5 or accelerate; use --python"
		return
	fi
	PYTHONPATH=$bundle/python timeout --foreground --verbose --kill-after=10 "$STEP_LIMIT" \
		"${python:-python3}" -m vramp.torch.bench --device "$device" --dir "$scratch" \
		"${quick[@]}" --output "$results/torch.json"
}

run_all() {
	local suite

	step info.txt describe_machine
	if ! vramp bench --device "$device" --dir "$folder" --quick link >/dev/null; then
		echo "FAILED: $device cannot be used, so nothing was run"
		return 1
	fi
	for suite in "$bundle"/suites/*; do
		step conformance.txt conformance "${suite##*/}"
	done
	step stream.txt main_job
	rm -f "$scratch/sample.safetensors"
	unpack_fio || failed+=(unpack_fio)
	step bench.txt vramp bench --device "$device" --dir "$folder" "${quick[@]}" \
		--output "$results/bench.json"
	step torch.txt torch_bench

	if ((${#failed[@]})); then
		printf 'FAILED: %s\n' "${failed[@]}"
		return 1
	fi
	echo "Every step passed on $device. The output is in $results."
}

mkdir -p "$results" && scratch=$(mktemp -d -p "$folder" vramp-bundle-XXXXXX) || exit
trap 'rm -rf "$scratch"' EXIT
rm -f "$results"/{info.txt,conformance.txt,stream.txt,bench.txt,bench.json,torch.txt,torch.json}
run_all 2>&1 | tee "$results/log.txt"
