#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# usage: modelled.sh [SCALE [BYTES_A_SECOND]]
# Times the schedule on the fake CUDA driver: the modelled table of doc/figures.md. The model is
# Llama-3-8B's shape divided by SCALE, over a link slow enough that the CPU's copies do not matter.
# It needs `./dev test fake-cuda` to have built that driver, in VRAMP_BUILD or build/.
set -euo pipefail
cd "$(dirname "$0")/.."

scale=${1:-64} rate=${2:-200000000}
export VRAMP_BUILD=${VRAMP_BUILD:-build}
vramp=$VRAMP_BUILD/tools/vramp
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

stream() {
	FAKE_CUDA_LINK=$rate tests/support/on-fake-cuda.sh "$vramp" stream "$@" --device cuda --json
}

# row SHAPE BUDGET SHARE GOAL: compute is SHARE times the link's time for what is over the budget.
row() {
	local model=$scratch/$1 seconds

	seconds=$(rate='' stream "$model" --budget "$2" --passes 1 |
		jq -r "(.model_bytes - .budget_bytes) / $rate * $3 * 1e9 | round")
	# The first pass reads the file, and the second fills the window.
	stream "$model" --budget "$2" --compute "${seconds}ns" --passes 7 | jq -r --args '
		def figure: . * 1000 | round / 1000;
		(.passes[2:] | map(.of_floor | figure) | sort) as $ratios
		| $ARGS.positional + ["\($ratios[2]) (\($ratios[0]) to \($ratios[4]))",
			(.schedule.streamed_bytes / (.model_bytes - .budget_bytes) | figure)]
		| "| \(join(" | ")) |"' "$@"
}

"$vramp" sample "$scratch/llama-layers" --shape llama-layers --size $((13313 * 1048576 / scale + 65536)) >&2
"$vramp" sample "$scratch/llama" --shape llama --size $((15317 * 1048576 / scale + 65536)) >&2
echo "Modelled on the fake driver, and not a GPU's: the median of five passes, and their range."
echo "| shape | budget | compute | goal | time over the floor | bytes over the least |"
row llama-layers 50% 0.3 1.04
row llama-layers 50% 1.4 1.04
row llama-layers 80% 0.7 1.10
row llama 50% 0.3 none
row llama 50% 1.4 none
row llama 80% 0.7 none
