#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# Recording a trace, and vramp trace and vramp replay on it.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

actor=$build_root/tests/trace/actor
fixture=$source_root/tests/trace/version-1.trace

# record FILE NAME POLICY ROUNDS: sets $hits, $misses and $evictions to the cache's own counts.
record() {
	VRAMP_TRACE=$1 exits 0 "$actor" "${@:2}"
	read -r hits misses evictions <out
}

# lines FILTER: ./out is JSON Lines, and the filter is true of their list.
lines() {
	jq -es "[$1] | length > 0 and all" out >/dev/null || fail "not true: $1"
}

stream_into() {
	succeeds sample model.safetensors --size 16M
	succeeds stream model.safetensors --device host --budget 50% --trace "$1" --json
}

test_a_trace_of_the_first_version_stays_readable() {
	succeeds trace info "$fixture" --json
	json '.version == 1 and .cache == "fixture" and .policy == "lru" and .partial == false'
	json '.kinds | .hit == 41 and .miss == 59 and .forget == 2 and .lease == 100'
	succeeds trace dump "$fixture" --json --kind miss
	lines '.[0] | . == {time_ns: 14261106, kind: "miss", tier: "device", "label": "fixture[13]",
		key: "0000000000000001000000000000000d", owner: "odd", bytes: 32768,
		address: 139651916496896}'
}

test_stream_records_what_it_reports() {
	stream_into t
	mv out report
	succeeds trace dump t --json
	jq -s --slurpfile report report '$report[0] + {events: .}' out >both
	cp both out
	json '.misses == ([.events[] | select(.kind == "miss" and .tier == "device")] | length)'
	succeeds trace info t --json
	json '.notes == [] and .kinds.wait == .kinds.stall'
	mv both out
	json '.bytes_read <= ([.events[] | select(.kind == "read").bytes] | add)'
	json '.peak_device_bytes == ([.events[] | select(.tier == "device").resident_bytes] | max)'
	json '[.events[] | select(.kind == "evict").reason] | index("streaming")'
}

test_the_option_replaces_a_trace_and_nothing_else() {
	stream_into t
	succeeds stream model.safetensors --device host --budget 50% --trace t
	fails "model.safetensors is there and is no trace" \
		stream model.safetensors --device host --budget 50% --trace model.safetensors
	fails "cannot create the trace missing/t" \
		stream model.safetensors --device host --budget 50% --trace missing/t
}

test_the_variable_overwrites_nothing() {
	record t first lru 10
	record t second lru 10
	succeeds trace info t
	has out "Cache   first"
	succeeds trace info t.1
	has out "Cache   second"
	mkdir folder
	record folder ../a/b lru 10
	succeeds trace info folder/___a_b-*.trace
	record missing/t third lru 10
	has err "VRAMP_TRACE is ignored: cannot create the trace missing/t"
	VRAMP_TRACE_RING=lots record ring fourth lru 10
	has err "VRAMP_TRACE_RING is no size"
	VRAMP_TRACE_RING=0.0625mib record ring fifth lru 1000
	(($(stat -c %s ring) <= 65536)) || fail "the ring passed its size"
	succeeds trace dump ring --kind hit
	has out 'label=fifth[' owner=odd
	has err "The ring has wrapped"
	succeeds replay ring --budget 2M
	has out "a replay starts empty"
}

test_a_full_disk_only_stops_the_recording() {
	local apart=(unshare --user --map-root-user --mount)
	mkdir disk
	"${apart[@]}" mount -t tmpfs none disk 2>/dev/null || skip "this needs mount namespaces"
	exits 0 "${apart[@]}" sh -ec "mount -t tmpfs -o size=300k none disk
		VRAMP_TRACE=disk/t \"\$0\" w lru 3000; cp disk/t t" "$actor"
	has err "the trace cannot grow (No space left on device)"
	succeeds trace info t --json
	json '.partial and .events > 1000 and .events_lost > 1000'
}

test_filters() {
	record t w lru 200
	succeeds trace dump t --json --kind hit,MISS
	lines "length == $hits + $misses"
	succeeds trace dump t --json --kind evict
	lines "map(select(.reason == \"room\")) | length == $evictions"
	succeeds trace dump t --json --owner odd --kind lease
	lines 'length == 100 and all(.owner == "odd")'
	succeeds trace dump t --json --page 'w[1]'
	lines '.[].key == "00000000000000010000000000000001"'
	mv out by-label
	succeeds trace dump t --json --page 00000000000000010000000000000001
	cmp out by-label
	succeeds trace dump t --json --page 'w?1??'
	lines '.[]."label" | test("^w.1..$")'

	succeeds trace dump t --json --kind release
	local since until
	read -r since until < <(jq -rs '"\(.[10].time_ns) \(.[19].time_ns)"' out)
	succeeds trace dump t --json --kind release --since "${since}ns" --until "${until}ns"
	lines 'length == 10'
}

test_names_stay_text() {
	record t $'a\e[2J\n"b\xff' lru 5
	for action in dump info; do
		succeeds trace "$action" t
		has out 'a\x1b[2J\x0a'
		lacks out $'\e'
	done
	succeeds trace export t -o -
	json '.traceEvents[0].args.name | startswith("a\\x1b")'
}

test_export_has_the_four_tracks() {
	stream_into t
	local uploads
	succeeds trace info t --json
	uploads=$(jq .kinds.upload out)
	succeeds trace export t -o timeline.json
	cp timeline.json out
	json '[.traceEvents[].name] | contains(["reads", "uploads", "stalls", "resident bytes"])'
	json "[.traceEvents[] | select(.name == \"uploads\" and .ph == \"b\")] | length == $uploads"
	json '[.traceEvents[] | select(.id2)] | group_by(.id2)[] |
		map(.ph) == ["b", "e"] and .[0].ts >= 0 and .[0].ts <= .[1].ts'
	misused "t is the input" trace export t -o t
	ln t same
	misused "same is the input" trace export - -o same <t
	fails "cannot write /dev/full" trace export t -o /dev/full
}

test_a_replay_has_the_live_hits() {
	local policy
	for policy in fifo lru s3fifo adaptive; do
		record "$policy" w "$policy" 600
		succeeds replay "$policy" --budget 2M --policy "$policy,optimal" --json
		json ".format == \"vramp\" and .requests == 600 and .recorded.hits == $hits"
		json ".results[0] | .hits == $hits and .evictions == $evictions and .evictions > 0"
		json '.notes | all(contains("recorded cache") | not)'
	done
	stream_into t
	succeeds replay t --budget 50% --policy lru
	has out "Recorded " "which a replay leaves out"
}

test_a_cut_trace_says_so() {
	head -c 8000 "$fixture" >short
	succeeds trace dump short
	has out "miss "
	has err "The file is cut"
	succeeds replay short --budget 2M --json
	json .recorded.partial
	head -c 100 "$fixture" >short
	fails "cut within its header" trace dump short
}

test_other_files_are_refused_by_name() {
	cp "$fixture" newer
	printf '\x02' | dd of=newer bs=1 seek=8 conv=notrunc status=none
	fails "newer is a vramp trace of version 2" trace dump newer
	fails "newer is a vramp trace of version 2" replay newer --budget 1M
	echo '{"traceEvents": []}' >foreign
	fails "foreign is not a vramp trace" trace export foreign -o timeline
	[[ ! -e timeline ]] || fail "it wrote a timeline"
	fails ". is a folder" trace dump .
	fails "cannot open absent" trace info absent
}

test_wrong_usage() {
	misused "say info, dump or export" trace "$fixture"
	misused "FILE is missing" trace dump
	misused "-o OUT is missing" trace export "$fixture"
	misused "no event is named 'hits'" trace dump "$fixture" --kind hits
	misused "'soon' is not a time" trace dump "$fixture" --since soon
	misused "later than" trace dump "$fixture" --since 2 --until 300ms
}

run_tests "$@"
