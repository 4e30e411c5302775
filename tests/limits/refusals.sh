#!/bin/bash
# SPDX-License-Identifier: MIT
# Input past a limit of doc/limits.md is refused by name, in little memory.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/../command/lib.sh"

# cap MIB: of addresses, for the rest of the test.
cap() {
	is_sanitized || ulimit -v $(($1 * 1024))
}

shape() {
	python3 "$source_root/tests/limits/shapes.py" "$1" "$2" input
}

# huge START: a sparse file of a TiB.
huge() {
	printf '%b' "$1" >input
	truncate -s 1T input
}

# endless START CHARACTER
endless() {
	printf '%b' "$1"
	tr '\0' "$2" </dev/zero
}

# poke FILE OFFSET BYTES
poke() {
	printf '%b' "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

test_the_cap_holds() {
	! is_sanitized || skip "a sanitizer needs terabytes of addresses, so no test here has a cap"
	cap 64
	fails "out of memory" replay <(seq inf) --budget-pages 1 --policy lru
}

test_checkpoints() {
	local stream=(stream input --device host --budget 1M) zeroes='\0\0\0\0\0\0\0'
	cap 128
	huge '\xff\xff\xff\xff\0\0\0\0{'
	fails "the limit is 100000000" "${stream[@]}"
	huge '{"weight_map": {'
	fails "the limit is 100000000" "${stream[@]}"
	head -c 9999 <(endless '{"weight_map": ' '[') >input
	fails "more than 32 levels" "${stream[@]}"
	huge "GGUF\\x03\\0\\0\\0$zeroes\\x01"
	fails "the limits are 262144 and 65536" "${stream[@]}"
	huge "GGUF\\x03\\0\\0\\0\\0$zeroes\\x01$zeroes\\0\\0\\0\\0\\x01"
	fails "the limit is 100000000" "${stream[@]}"
	fails "not a regular file" stream <(yes) --device host --budget 1M
}

test_graphs() {
	cap 128
	huge "{$(printf '%999s' '')"
	fails "over the limit of 256 MiB for a graph" plan input
	fails "over the limit of 256 MiB for a graph" peak input
	fails "nested deeper than the limit of 2048" plan <(head -c 99999 <(endless '{"a":' '['))
	fails "limit of 16000000 JSON values" plan <(head -c 17M <(endless '{"a":' '['))
	printf '{"inputs": [{"name": "%04097d", "bytes": 1}], "nodes": [], "outputs": []}' 0 >input
	fails "longer than the limit of 4096 bytes" plan input
}

test_an_endless_graph() {
	! is_sanitized || skip "too slow under a sanitizer"
	cap 384
	fails "over the limit of 256 MiB for a graph" plan - < <(endless '{"a": "' x)
}

test_sources_that_grow_as_a_square() {
	shape graph_without_aliases 3000
	cap 256
	succeeds plan input
	has err "after 'h2827' the report leaves out the sources of aliases, at the limit of 4000000"
	grep -q '^h2827 .* alias of h0 and 2827 more$' out
	grep -q '^h2828 .* alias$' out
}

test_tables() {
	local header='id,lower,upper,size,gaps\n'
	cap 128
	huge "$header$(seq -f '%.0f,0,1,1,' 99)"
	fails "over the limit of 256 MiB for a table of buffers" plan input
	fails "line 2: longer than the limit of 1048576 bytes" plan <(endless "$header" x)
	fails "line 2: a quote is still open at the limit of 1048576" plan <(endless "$header\"" '\n')
	fails "below at most 1000 titles" plan <(yes)
}

test_endless_gaps() {
	local gaps
	! is_sanitized || skip "too slow under a sanitizer"
	gaps=$(paste -d- <(seq 1 2 1999) <(seq 2 2 2000) | xargs)
	cap 128
	fails "line 1002: there are more gaps than the limit of 1000000" \
		plan <(echo id,lower,upper,size,gaps && seq -f "%.0f,0,2000,1,$gaps" inf)
}

# Each free buffer fits at offset 0, below 12,000 holes that are too small.
test_settling_stops_looking_at_the_work_limit() {
	! is_sanitized || skip "too slow under a sanitizer"
	awk 'BEGIN { print "id,lower,upper,size,offset"
		     for (i = 0; i < 12000; i++)
			printf "f%d,0,12000,2,%d\nb%d,%d,%d,2,\n", i, 3 * i + 2, i, i, i + 1 }' >input
	succeeds plan input --work-limit 1 --json
	json '.arena_bytes == 36003'
	succeeds plan input --work-limit 10000000000 --json
	json '.arena_bytes == 36001'
}

test_requests() {
	local start replay=(replay - --budget-pages 1)
	cap 128
	for start in '1\n' 'a\nb\n' 'key,size\n' 'layer,expert\n' '{"hash_ids": ['; do
		fails "longer than the limit of 1048576 bytes" "${replay[@]}" < <(endless "$start" 1)
	done
	head -c 9999 <(endless '{"hash_ids": ' '[') >input
	fails "nested deeper than the limit of 2048" "${replay[@]}" <input
	fails "line 1: 'a title' is not one id" "${replay[@]}" < <(yes a title)
	misused "1024" replay input --budget-pages "$(seq -s, 1025)"
}

test_traces() {
	shape trace_of_high_ids 1000
	cap 128
	succeeds peak input --json
	json '.peak_bytes == 256000, .partial == false'
	truncate -s 1T input
	poke input 16 '\0\0\0\x80'
	fails "the limit of 16 MiB for a block" trace dump input
	poke input 24 '\x09'
	fails "the limit of 16384 MiB for a ring" peak input
	shape trace_of_labels 1
	poke input 52 '\x01\0\0\x40'
	fails "the limit of 1073741824 pages" replay input --budget 1M
	shape trace_of_waits 5000
	succeeds peak input
	has out "still waiting where the trace ends: 512 or more"
}

test_snapshots() {
	cap 128
	huge '\x80\x04'
	fails "over the limit of 4.00 GiB for a pickle" peak input
	fails "nested deeper than the limit of 64" peak <(endless '\x80\x04' '(')
	fails "cut short" peak <(printf '\x80\x04X\xff\xff\xff\x7f')
	shape snapshot_of_one_segment 1000
	fails "has the blocks of an earlier one" peak input
	shape snapshot_of_one_event 254
	fails "event 0 has no 'action'" peak input
	shape snapshot_of_one_event 253
	succeeds peak input
}

test_programs() {
	cap 128
	huge '\x1a\x02\x08\x01'
	fails "over the limit of 1.00 GiB for an HloProto" peak input
	shape hlo_in_pieces 20000
	fails "the limit of 64 times its size" peak input
	shape hlo_of_one_index 100
	succeeds peak input --json
	json '.buffers[0].name | split(",") | length == 16'
}

test_stores() {
	cp -r --no-preserve=mode "$source_root/tests/store/format-1" store
	cap 128
	truncate -s 1T store/index
	fails "over the limit of 2147483648 records" store list store
	truncate -s 1T store/vramp-store
	fails "vramp-store is damaged" store list store
}

test_status_files() {
	cap 128
	truncate -s 1T vramp-status-0123456789abcdef
	VRAMP_STATUS_DIR=. succeeds top --json
	has out "not a vramp status file"
}

run_tests "$@"
