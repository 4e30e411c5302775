#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# The shape of what `vramp bench` reports, and the figures that are counts. Never a speed.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

device=${VRAMP_TEST_DEVICE:-host}
quick=(bench --quick --device "$device" --dir .)

test_the_benchmarks_of_the_cache_report() {
	exits 0 "$build_root/tools/developer/vramp" "${quick[@]}" --json link scatter cold overtake steady hit scale bookkeeping memory
	json ".device == \"$device\" and .gpu == false and .quick and .failed == []"
	json '([.results[].benchmark] | unique) ==
		["bookkeeping", "cold", "hit", "link", "memory", "overtake", "scale", "scatter", "steady"]'
	json '.results[] | select(.benchmark != "cold") | .value | type == "number"'
	json '.results[] | select(.ratio) | (.value / .reference / .ratio - 1 | fabs) < 0.001'
	json '.results[] | select(.at_least and .ratio) | .met == (.ratio >= .at_least)'
	json '.results[] | select(.at_most) | .met == ((.ratio // .value) <= .at_most)'
	json '[.results[] | select(.benchmark == "scatter") | .at_least] == [0.85, 0.95]'

	json '.results[] | select(.name == "uploads a pass, lru") | .ratio == 1'
	json '.results[] | select(.name == "uploads a pass, schedule") | .ratio > 0.45 and .met'
	json '.results[] | select(.name == "allocations") | .value == 0'
	[[ $(ls -A) == $'err\nout' ]] || fail "it left files: $(ls -A)"
}

test_only_the_developers_command_counts_allocations() {
	succeeds "${quick[@]}" --json hit
	json '.results[0].value > 0'
	json '.results[1] | .name == "allocations" and .value == null and .at_most == 0 and .met == null'
	json '.results[1].note | contains("./dev bench")'
}

test_the_cost_of_a_trace_is_reported() {
	[[ $device == host ]] || ! is_sanitized || skip "under a sanitizer it runs on the host only"
	succeeds "${quick[@]}" --json trace
	json '[.results[].at_most] == [3e-8, 3e-8, 3e-8, 3e-8, 0.01, 0.01]'
	json '.results[].value | type == "number"'
	[[ $(ls -A) == $'err\nout' ]] || fail "it left files: $(ls -A)"
}

test_reading_a_snapshot_is_reported() {
	succeeds "${quick[@]}" --json snapshot
	json '[.results[].name] == ["time, 1 MB", "memory, 1 MB"], .results[1].reference >= 1e6'
	[[ $(ls -A) == $'err\nout' ]] || fail "it left files: $(ls -A)"
}

test_the_table_says_that_it_is_no_gpu() {
	succeeds "${quick[@]}" --output saved.json steady
	has out "not GPU figures" "steady: uploads a pass, lru" "<= 0.55"
	lacks out scatter
	mv saved.json out
	json '.gpu == false and (.results | length) == 2'
	fails "cannot write missing/saved.json" "${quick[@]}" --output missing/saved.json steady
	has out "steady: uploads a pass, lru"
}

test_fio_takes_its_arguments_and_gives_a_rate() {
	fio --name=probe --size=4k --ioengine=io_uring --direct=1 &>/dev/null ||
		skip "this needs fio, io_uring and O_DIRECT"
	succeeds "${quick[@]}" --json cold
	! grep -q "files stay in memory" out || skip "the temporary folder is not on a disk"
	json '.results[0] | .reference > 0 and (.note | endswith("100% of it with O_DIRECT"))'
}

# Runs the cold benchmark with this text as fio.
cold_with_fio() {
	printf '#!/bin/sh\n%s\n' "$1" >fio
	chmod +x fio
	PATH=$PWD:$PATH succeeds "${quick[@]}" --json cold
	! grep -q "files stay in memory" out || skip "the temporary folder is not on a disk"
}

test_the_best_of_fio_is_the_ceiling() {
	cold_with_fio 'echo "a warning"
		echo "{\"jobs\": [{\"read\": {\"bw_bytes\": 20}}, {\"read\": {\"bw_bytes\": 10}}]}"'
	json '.results[0] | .reference_name == "fio" and .reference == 20 and .met'
}

test_the_link_is_the_ceiling_when_it_is_slower() {
	cold_with_fio 'echo "{\"jobs\": [{\"read\": {\"bw_bytes\": 1000000000000000}}]}"'
	json '.results[0] | .reference_name != "fio" and .reference < 1e15'
}

test_no_fio_is_no_ceiling() {
	cold_with_fio "exit 127"
	json '.results[0] | .value > 0 and .reference == null and .met == null'
	has out "apt-get install fio"
	cold_with_fio "echo fio: refused; exit 1"
	json '.results[0] | .met == null and (.note | endswith("fio: refused"))'
}

test_a_folder_in_memory_is_not_cold() {
	[[ -w /dev/shm && $(stat -f -c %T /dev/shm) == tmpfs ]] || skip "/dev/shm is not a tmpfs"
	succeeds "${quick[@]}" --dir /dev/shm --json cold
	json '.results[0] | .value == null and .met == null and (.note | contains("--dir"))'
}

test_one_failure_loses_no_other_result() {
	trap '' XFSZ
	ulimit -f 1024
	fails "cannot write 8 MiB" "${quick[@]}" --json --device host cold steady
	json '.failed == ["cold"] and ([.results[].benchmark] | unique) == ["steady"]'
}

test_a_run_that_is_killed_keeps_what_it_had() {
	# cold starts fio, whose stand-in copies what a kill at that moment would leave.
	printf '#!/bin/sh\ncp saved.json early.json\n' >fio
	chmod +x fio
	PATH=$PWD:$PATH succeeds "${quick[@]}" --output saved.json link cold steady
	! grep -q "files stay in memory" out || skip "the temporary folder is not on a disk"
	mv early.json out
	json '[.results[].benchmark] == ["link"] and .unfinished == ["cold", "steady"]'
	mv saved.json out
	json '(.results | length) == 4 and .unfinished == []'
}

test_bad_input() {
	misused "unknown benchmark 'speed'" bench speed
	misused "--dir needs a value" bench --dir
	fails "cannot write in missing" bench --dir missing
	fails "host:99" bench --quick --device host:99
	[[ ! -s out ]] || fail "a failed run printed results"
}

run_tests "$@"
