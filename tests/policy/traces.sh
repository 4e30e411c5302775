#!/bin/bash
# SPDX-License-Identifier: MIT
# The goals of "adaptive" on public traces, against libCacheSim's misses for LRU and the optimum.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/../command/lib.sh"

# measure POLICY TRACE...: ./out gets {pairs: [{requests, misses, lru, belady, ...}]}, with a pair
# for each trace and budget of expected.csv.
measure() {
	shared_data traces/expected.csv
	local trace budgets
	for trace in "${@:2}"; do
		grep "^${trace%.*}," "$data" | tr -d '\r' >rows
		budgets=$(cut -d, -f2 rows | uniq | paste -sd,)
		succeeds replay "${data%/*}/$trace" --budget-pages "$budgets" --policy "$1" --json
		# shellcheck disable=SC2016
		jq --rawfile rows rows '.requests as $requests | .results[] | . as $result |
			[$rows | split("\n")[] | split(",") | select(.[1] == "\($result.budget_pages)") |
				{(.[2]): (.[4] | tonumber)}] | add + {$requests, misses: $result.misses}' \
			out >>pairs
	done
	jq -s '{pairs: .}' pairs >out
}

# closes PERCENT PAIRS: the mean share of the gap, over the pairs where that is 1% of the requests.
closes() {
	json '.pairs[] | .misses - .lru <= 0.015 * .requests'
	json "[.pairs[] | select(.lru - .belady >= 0.01 * .requests) |
		(.lru - .misses) / (.lru - .belady)] | length == $2 and 100 * add / length >= $1"
}

test_real_traces() {
	measure adaptive mooncake_conversation.jsonl moe_qwen.txt moe_gemma.txt
	closes 30 13
}

test_synthetic_experts() {
	measure adaptive syn_moe.txt
	closes 45 3
}

test_loop() {
	measure adaptive syn_cyclic.txt
	closes 95 2
}

test_s3fifo_is_near_its_authors_version() {
	measure s3fifo moe_qwen.txt moe_gemma.txt
	json '.pairs[] | (.misses - .s3fifo | fabs) <= 0.015 * .requests'
}

run_tests "$@"
