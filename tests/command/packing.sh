#!/bin/bash
# SPDX-License-Identifier: MIT
# The published packing problems, as they are and turned around. Limits are on work, never on time.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/lib.sh"

# The same problem with time running backwards, and its rows in another order.
turned() {
	head -n 1 "$1"
	awk -F, 'NR > 1 { print $1 "," (-$3) "," (-$2) "," $4 }' "$1" | sort -t, -k4,4
}

test_the_tight_problems_fit_the_capacity_in_their_names() {
	local file capacity
	shared_data packing
	for file in "$data"/?.*.csv; do
		capacity=$(basename "$file" | cut -d. -f2)
		turned "$file" >turned.csv
		succeeds plan "$file" --capacity "$capacity" --work-limit 1000000000
		succeeds plan turned.csv --capacity "$capacity" --work-limit 1000000000
	done
}

test_the_tiny_problems_reach_the_bound_that_greedy_misses() {
	local name
	shared_data packing
	for name in a.6 b.6 c.8 d.9 e.12 f.14 g.7; do
		succeeds plan "$data/$name.csv" --json
		json ".optimal, .arena_bytes == ${name#*.}, .lower_bound_bytes == ${name#*.}"
		succeeds plan "$data/$name.csv" --algorithm greedy --json
		json '.optimal == false, .arena_bytes > .lower_bound_bytes'
	done
}

test_real_models_reach_their_bound() {
	local name
	shared_data packing
	for name in iopddl_G_1 somas_resnet50; do
		succeeds plan "$data/$name.csv" --json
		json '.optimal, .arena_bytes == .lower_bound_bytes'
		turned "$data/$name.csv" | succeeds plan - --json
		json '.optimal, .arena_bytes == .lower_bound_bytes'
	done
	succeeds plan "$data/iopddl_S_1.csv" --json
	json '.lower_bound_bytes == 1498635932, .arena_bytes <= 1.0018 * .lower_bound_bytes'
}

test_the_benchmark_reports() {
	succeeds bench --quick --device host --json packing
	json '.failed == [], (.results[0] | .value == null and (.note | contains("--data")))'
	json '.results[1:][] | .value >= 0'
	exits 1 "$vramp" bench --quick --device host --data nowhere packing
	has err nowhere/packing/A.1048576.csv
	exits 0 "$build_root/tools/developer/vramp" bench --quick --device host --json packing
	json '.results[1] | .name == "cut squares fitted, of 7" and .value >= 0'
}

run_tests "$@"
