#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

checksums() {
	succeeds stream "$1" --device host --budget 100% --passes 1 --verify --json
	jq -c .checksums out
}

test_a_size_is_rounded_down_to_equal_layers() {
	succeeds sample m --size 1MB --layers 3 --json
	json '.layers == 3 and .tensors == 12 and .model_bytes == 999936'
	succeeds stream m --device host --budget 100% --json
	json '.tensors == 12 and .model_bytes == 999936 and .padded_bytes == 999936'
	succeeds sample tiny --size 2K --json
	json '.layers == 2 and .model_bytes == 2048'
}

test_weights_depend_on_the_seed_and_not_on_the_shards() {
	succeeds sample one --size 1MiB
	succeeds sample many --size 1MiB --shards 5
	succeeds sample other --size 1MiB --seed 1
	[[ -f many/model.safetensors.index.json && -f many/model-00005-of-00005.safetensors ]]
	[[ $(checksums one) == "$(checksums many)" ]] || fail "shards changed the weights"
	[[ $({ checksums one && checksums other; } | jq '.[]' | sort -u | wc -l) == 256 ]] ||
		fail "two tensors are alike"
}

test_a_llama_has_its_proportions() {
	succeeds sample whole --size 2MiB --shape llama --shards 3 --json
	json '.tensors == 291 and .model_bytes == (32 * 210 + 2 * 501 + 1) * 256'
	succeeds stream whole --device host --budget 50% --verify --json
	json '.tensors == 291 and .model_bytes == 1977088 and .checksums["lm_head.weight"]'
	succeeds sample layers --size 4MiB --shape llama-layers --json
	json '.tensors == 288 and .model_bytes == 32 * (2 * 208 + 2) * 256'
	misused "at least 1.89 MiB" sample small --size 1MiB --shape llama --layers 32
	misused "'gpt' is not plain" sample other --size 1MiB --shape gpt
}

test_nothing_is_replaced() {
	echo precious >m
	fails "m exists" sample m --size 1MiB
	has m precious
}

test_a_failed_write_leaves_nothing() {
	trap '' XFSZ
	ulimit -f 512
	fails "cannot write m: File too large" sample m --size 4MiB
	[[ $(ls -A) == $'err\nout' ]] || fail "it left files: $(ls -A)"
	fails "cannot create absent/m" sample absent/m --size 64K
}

test_wrong_usage() {
	misused "--size must be at least" sample m
	misused "at least 8.00 KiB" sample m --size 4K --layers 8
	misused "cannot fill 3 shards" sample m --size 1MiB --layers 2 --shards 3
}

run_tests "$@"
