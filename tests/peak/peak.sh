#!/bin/bash
# SPDX-License-Identifier: MIT
# vramp peak.
# shellcheck source=tests/peak/lib.sh
. "$(dirname "$0")/lib.sh"

# peak_is BYTES FILE [OPTION...]: and its buffers sum to that, largest first.
peak_is() {
	succeeds peak "${@:2}" --json
	json ".peak_bytes == $1, ([.buffers[].bytes] | add // 0) == $1,
	      [.buffers[].bytes] == ([.buffers[].bytes] | sort | reverse)"
}

test_real_snapshots() {
	shared_data dumps
	peak_is 1736962048 "$data/torch-inference.pickle"
	json '.partial, .live_at_start_bytes == 1701310464, .sites[1].name == "model.py:532 silu"'
	peak_is 7013335044 "$data/torch-training.pickle"
	json '.live_at_start_bytes == 5095321600, ([.sites[].bytes] | add) == .peak_bytes,
	      any(.sites[]; .name == "backward: AccumulateGrad"),
	      .peak_bytes <= .packed_bytes, .packed_bytes < .allocated_bytes'
}

test_real_xla_dumps() {
	shared_data dumps
	peak_is 9961504 "$data/xla-cpu-mlp.hlo.pb"
	json '.format == "xla", .fragmentation_bytes == 0, .partial == false'
	peak_is 455082304 - <"$data/xla-cpu-transformer.hlo.pb"
	json '.fragmentation_bytes == 0'
	peak_is 965181548 "$data/xla-cpu-scanned.hlo.pb"
	json '.fragmentation_bytes == 528, .buffers[0].name == "while.29{11}"'
}

test_every_protocol_gives_the_same_report() {
	for protocol in 2 3 4 5; do
		events | snapshot s.pickle "$protocol"
		peak_is 4096 s.pickle
		cp out "$protocol.json"
		cmp 2.json out
	done
	json '.device == 1, .partial == false, .peak_event == 3, .allocated_bytes == 16384,
	      .fragmentation_bytes == 12288, .packed_bytes < 5120,
	      [.sites[] | .name, .bytes] == ["train.py:20 f", 3000, "train.py:10 f", 1096]'
	succeeds peak s.pickle --own hub/
	has out "4096 bytes (4.00 KiB)" "hub/llama.py:7"
	fails "nothing of device 0" peak s.pickle --device cuda:0
	misused "which takes --device" peak s.pickle --colour 1
}

test_running_out_of_memory_shows_what_was_live() {
	events | snapshot s.pickle
	succeeds peak s.pickle --json
	json '.out_of_memory[] | .site == "train.py:50 f", .requested_bytes == 1000000,
	      .device_free_bytes == 77, .reserved_bytes == 12288, .live_bytes == 3096,
	      .sites[0].name == "train.py:40 f"'
	succeeds peak s.pickle
	has out "out of memory (1 of 1)"
}

test_a_history_without_its_start_is_partial() {
	local dropped early=(0 0 1000 1096 1096 4096 1096 4096 4096 3096 3096 3096 3096)
	for dropped in 1 2 3 5 6 7 9 12; do
		events | snapshot s.pickle 4 "$dropped"
		peak_is $((dropped < 9 ? 4096 : 3096)) s.pickle
		json ".partial, .live_at_start_bytes == ${early[dropped]}, (.notes | length) == 1"
	done
}

test_a_history_that_is_missing_or_not_understood_is_partial() {
	snapshot s.pickle </dev/null
	peak_is 0 s.pickle
	json '.partial, (.notes[] | contains("no history"))'
	{ events && echo snapshot 0 0; } | snapshot s.pickle
	peak_is 4096 s.pickle
	json '.partial == false'
	{ events && echo realloc 1049600 8000; } | snapshot s.pickle
	peak_is 4096 s.pickle
	json '.partial, (.notes[] | contains("realloc"))'
}

test_integers_of_nine_bytes() {
	printf 'alloc %s 1\n' 9223372036854775808 18446744073709551615 | snapshot s.pickle
	peak_is 2 s.pickle
	json '[.buffers[].address] == ["0x8000000000000000", "0xffffffffffffffff"]'
	echo alloc 18446744073709551616 1 | snapshot s.pickle
	fails "an integer of 9 bytes does not fit 64 bits" peak s.pickle
	printf 'alloc %s 4611686018427387904\n' 0 1 | snapshot s.pickle
	fails "overflow 63 bits" peak s.pickle
	echo alloc 0 -1 | snapshot s.pickle
	fails "event 0: its 'size' is negative" peak s.pickle
}

test_bad_pickles_are_refused_with_the_byte_at_fault() {
	refused() {
		printf '%b' "$2" >bad
		fails "$1" peak bad
	}
	refused "byte 3: unknown pickle opcode 0xff" '\x80\x04}\xff.'
	refused "byte 2: opcode GLOBAL would run Python code" '\x80\x02cbuiltins\nlen\n.'
	refused "protocol 6" '\x80\x06}.'
	refused "byte 3: the pickle is cut short" '\x80\x04}X\x09\0\0\0ab'
	refused "no memo entry 9" '\x80\x04h\x09.'
	refused "out of order" '\x80\x04}r\xff\xff\xff\xff.'
	refused "lacks the values" '\x80\x04]a.'
	refused "not a dict" '\x80\x04]NNs.'
	refused "byte 66: nested deeper than the limit of 64" "\\x80\\x04$(printf '(%.0s' {1..99})"
	refused "no list of 'segments'" '\x80\x04]2a.'
	refused "compressed with gzip" '\x1f\x8b\x08\0'
	refused "torch.save()" 'PK\x03\x04\0'
	refused "is empty" ''
}

test_damage_gives_a_report_or_an_error() {
	local file round status
	events | snapshot s.pickle
	hlo temp:200:0 1=100@0 2=100@0 3=50@100 trace +1 '2>1' -1 +3 -2 -3
	RANDOM=1
	for file in s.pickle hlo.pb; do
		for round in {1..25}; do
			cp "$file" damaged
			printf '%b' "\\x$(printf %02x $((RANDOM % 256)))" >byte
			dd if=byte of=damaged bs=1 seek=$((RANDOM % $(stat -c %s "$file"))) conv=notrunc status=none
			status=0
			"$vramp" report damaged -o page.html >out 2>err || status=$?
			echo "$file, round $round: status $status"
			((status <= 1))
			((status == 0)) || has err "vramp report: "
			lacks err Sanitizer
		done
	done
}

test_xla_counts_a_shared_group_while_any_member_lives() {
	local room=(temp:200:0 "1=100@0" "2=100@0" "3=50@100" trace)
	hlo "${room[@]}" +1 -1 '2>1' +3 -2 -3
	peak_is 150 hlo.pb
	hlo "${room[@]}" +1 '2>1' -1 +3 -2 -3
	peak_is 150 hlo.pb
	json '[.buffers[].name] == ["b2", "b3"]'
	hlo "${room[@]}" +1 -1 +3 -3 '2>1' -2
	peak_is 100 hlo.pb
	json '.packed_bytes == 100, .reclaimable_bytes == 100'
	hlo temp:100:0 0=100@0 1=100@0 2=100@0 trace +0 '1>0' -0 -1 '2>1' -2
	peak_is 100 hlo.pb
	hlo temp:1048576:0 1=524288@0 2=524288@0 constant:1048576:0 3=1048576@0 trace +1 '2>1' -1 -2
	peak_is 1572864 hlo.pb
	json '.fragmentation_bytes == 524288, .partial == false'
}

test_xla_colours_and_repeated_traces() {
	hlo temp:10:0 1=10@0 temp:20:0 2=20@0 temp:70:1 3=70@0 \
		trace +3 -3 trace +1 +2 -1 -2 trace +1 +2 -1 -2
	peak_is 30 hlo.pb
	json '.partial == false, .events == 4, (.notes[0] | contains("--colour 1"))'
	peak_is 70 hlo.pb --colour 1
	fails "nothing has colour 2" peak hlo.pb --colour 2
	hlo temp:10:0 1=10@0
	peak_is 10 hlo.pb
	json '.partial'
}

test_bad_xla_files() {
	hlo temp:10:0 1=10@0 trace +1 -1 -1
	fails "freed while it is not live" peak hlo.pb
	head -c -3 hlo.pb >cut.pb
	fails "cut short" peak cut.pb
	head -c 8 hlo.pb >module.pb
	fails "no buffer assignment" peak module.pb
	hlo temp:10:0 1=10@0 trace +9
	fails "buffer 9, which is not defined" peak hlo.pb
	hlo temp:10:0 1=10@1
	fails "lies outside" peak hlo.pb
}

test_plans() {
	printf '%s\n' id,lower,upper,size a,0,2,100 b,1,3,80 c,2,4,60 >t.csv
	succeeds plan t.csv --algorithm bump -o bump.csv
	peak_is 180 bump.csv
	json '.allocated_bytes == 240, .fragmentation_bytes == 60, .packed_bytes == 180'
	echo '{"inputs": [{"name": "w", "bytes": 1024, "page": true}], "outputs": ["r"], "nodes": [
	  {"op": "f", "inputs": ["w"], "outputs": [{"name": "a", "bytes": 512}], "aliases": []},
	  {"op": "g", "inputs": ["a"], "outputs": [{"name": "r", "bytes": 4}], "aliases": []}]}' >g.json
	peak_is 1536 g.json
	json '[.buffers[].name] == ["w", "a"]'
	misused "--budget is for a graph" peak t.csv --budget 1M
}

test_a_caches_trace_whole_and_cut() {
	record
	peak_is "$(jq .peak_device_bytes stream.json)" run.trace
	json '.format == "vramp", .partial == false'
	json '.notes == []'
	succeeds peak run.trace --tier host
	has out staging
	succeeds peak run.trace --tier host --json
	json '.tier == "host"'
	misused "'1' is neither device nor host" peak run.trace --tier 1
	VRAMP_TRACE=idle.trace exits 0 "$build_root/tests/trace/actor" idle lru 1
	succeeds peak idle.trace
	has out "budget that was never needed"
	misused "--device does not apply to run.trace, which takes --tier" peak run.trace --device 1
	head -c $(($(stat -c %s run.trace) * 3 / 4)) run.trace >cut.trace
	succeeds peak cut.trace --json
	json '.partial, .peak_bytes > 0, any(.notes[]; contains("cut"))'
}

test_packing_never_needs_more_than_the_cache_did() {
	VRAMP_TRACE=t exits 0 "$build_root/tests/trace/actor" churn lru 1000
	peak_is 2097152 t
	json '.packed_bytes == 2097152'
}

test_a_wrapped_ring_still_counts_the_older_pages() {
	"$vramp" sample model.safetensors --size 2MiB >/dev/null
	mkdir traces
	VRAMP_TRACE=traces VRAMP_TRACE_RING=512K succeeds stream model.safetensors --device host \
		--budget 100% --passes 200 --json
	peak_is "$(jq .peak_device_bytes out)" traces/*
	json '.partial, .live_at_start_bytes == .peak_bytes, any(.notes[]; contains("wrapped"))'
}

test_names_cannot_drive_a_terminal() {
	printf 'alloc 0 1 \033[2J.py:1\n' | snapshot s.pickle
	succeeds peak s.pickle
	has out '\x1b[2J.py:1'
	lacks out $'\033'
}

test_buffers_that_overlap_are_not_taken_for_a_packing() {
	hlo temp:20:0 1=15@0 2=10@10 trace +1 +2 -1 -2
	succeeds peak hlo.pb --json
	json '.peak_bytes == 25, .allocated_bytes == 20, .packed_bytes >= 25, .reclaimable_bytes == 0'
}

run_tests "$@"
