#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# vramp top and vramp metrics, on caches in other processes.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

actor=$build_root/tests/trace/actor
export VRAMP_STATUS_DIR=.
odd_name=$'a"b\\c\e[2J\n\xff'

# await FILTER: until it is true of what top says.
await() {
	local try
	for ((try = 0; try < 400; try++)); do
		succeeds top --json
		! jq -e "$1" out >/dev/null || return 0
		sleep 0.05
	done
	fail "never true: $1"
}

# start COMMAND...: runs an actor until finish, or the end of the test. Sets $pid.
start() {
	[[ -p gate ]] || { mkfifo gate && exec 9<>gate; }
	"$@" <gate >counters 2>log 9>&- &
	pid=$!
}

finish() {
	exec 9>&-
	wait
}

test_a_running_cache() {
	umask 0
	start "$actor" decode lru 300 hold
	await '.caches[0].owners | length == 2'
	read -r hits misses _ <counters
	json ".caches[] | .state == \"running\" and .pid == $pid and .device == \"host\""
	json ".caches[] | .hits == $hits and .misses == $misses and .bytes_uploaded > 0"
	json '.caches[].tiers.device | .budget_bytes == 2097152 and .pinned_bytes == 32768'
	json '.caches[].owners | map([.name, .leased_bytes, .pinned_bytes]) ==
		[["decode", 65536, 0], ["weights", 0, 32768]]'
	json '.caches[].oldest_lease | .owner == "decode" and .age_ns > 0'
	[[ $(stat -c %a vramp-status-*) == 640 ]] || fail "others can read it"
	succeeds top
	has out "$pid  decode" running "/ 2.00 MiB" "OLDEST LEASE" weights "32.0 KiB"
	lacks out $'\e'
	finish
	succeeds top
	has out "No named cache is open"
}

test_a_killed_process_is_dead_and_its_ring_is_readable() {
	VRAMP_TRACE=ring VRAMP_TRACE_RING=64K start "$actor" victim lru 1000 hold
	await '.caches[0].owners | length == 2'
	succeeds trace dump ring --kind pin
	has out owner=weights
	kill -9 "$pid"
	finish
	succeeds top --json
	json '.caches[] | .state == "dead" and .oldest_lease.owner == "victim"'
	succeeds metrics
	grep -q '^vramp_up{cache="victim".*} 0$' out
	lacks out 'vramp_used_bytes{'
	succeeds trace dump ring --kind pin
	has out 'label=victim[1]' owner=weights
	has err "The cache was not closed"
	succeeds top --clean --json
	json '.caches == []'
}

test_a_hang_shows_live_and_after_the_kill() {
	VRAMP_TRACE=t start "$actor" stuck lru 300 hang
	await '.caches[0] | .waiters == 1 and .longest_wait_ns > 1e8'
	json '.caches[] | .stall_ns > 1e8 and .recent.stall_ns > 0'
	kill -9 "$pid"
	finish
	for command in "trace info" peak; do
		# shellcheck disable=SC2086
		succeeds $command t
		has out "still waiting where the trace ends: 1. The oldest is of greedy, for 'room'"
	done
	succeeds trace export t --kind stall -o -
	json '[.traceEvents[] | select(.name == "stalls")] | group_by(.id2) | map(select(length == 1)[]) |
		map([.ph, .args.owner, .args.reason]) == [["b", "greedy", "room"]]'
}

test_a_child_does_not_keep_its_parent_alive() {
	start "$actor" parent lru 1 fork
	await '.caches[0].owners | length == 2'
	local parent=$pid
	start "$actor" stopped lru 1 hold
	await '.caches[1].owners | length == 2'
	kill -9 "$parent"
	kill -STOP "$pid"
	trap 'kill -CONT "$pid"' EXIT
	await '[.caches[].state] == ["dead", "silent"]'
}

test_the_long_dead_are_removed_by_the_next_cache() {
	start "$actor" old lru 1 hold
	await '.caches | length == 1'
	kill -9 "$pid"
	wait "$pid" || true
	exits 0 "$actor" next lru 1
	await '.caches | length == 1'
	touch -d '1 hour ago' vramp-status-*
	exits 0 "$actor" next lru 1
	succeeds top --json
	json '.caches == []'
}

test_another_pid_namespace() {
	local apart=(unshare --user --map-root-user --pid --fork --kill-child --mount-proc)
	"${apart[@]}" true 2>/dev/null || skip "this needs pid namespaces"
	start "${apart[@]}" "$actor" inside lru 1 hold
	await '.caches[0].owners | length == 2'
	json '.caches[] | .state == "running" and .own_pid == 1 and .pid > 1'
	exits 0 "${apart[@]}" "$vramp" top
	has out "(1)  inside" running
	kill -9 "$pid"
	await '.caches[0].state == "dead"'
}

test_files_that_cannot_be_read() {
	echo hello >vramp-status-foreign
	printf '\x89VRAMPS\n\x07\0\0\0' >vramp-status-newer
	printf '\x89VRAMPS\n\x01\0\0\0\xff\xff\xff\xff' >vramp-status-damaged
	mkfifo vramp-status-pipe
	succeeds top
	has out "not a vramp status file" "version 7" "it is damaged" "not a regular file"
	succeeds metrics
	has out "vramp_unreadable_caches 4"
	fails "cannot read the status folder 'absent'" top --dir absent
	VRAMP_STATUS_DIR=absent exits 0 "$actor" lost lru 1
	has err "vramp top will not see this cache"
	misused "100ms or more" top --interval 1ms
}

# Two caches of one odd name.
write_metrics() {
	start "$actor" "$odd_name" lru 10 hold
	start "$actor" "$odd_name" lru 10 hold
	await '[.caches[].owners[]] | length == 4'
	echo old >vramp.prom
	ln vramp.prom before
	succeeds metrics -o vramp.prom
}

test_metrics() {
	write_metrics
	[[ $(<before) == old ]] || fail "the file was written in place"
	! compgen -G 'vramp.prom?*' || fail "a partial file is left"
	has vramp.prom 'vramp_up{cache="a\"b\\\\c\\x1b[2J\\x0a\\xff",device="host",id="' \
		'tier="device"} 2097152' 'owner="weights",hold="pinned"} 32768'
	[[ -z $(sed 's/ [^ ]*$//' vramp.prom | sort | uniq -d) ]] || fail "a series repeats"
	succeeds top
	lacks out $'\e'
	fails "cannot write absent/vramp.prom" metrics -o absent/vramp.prom
}

test_promtool_accepts_the_metrics() {
	command -v promtool >/dev/null || skip "this needs promtool, from the package prometheus"
	write_metrics
	exits 0 promtool check metrics <vramp.prom
}

run_tests "$@"
