#!/bin/bash
# SPDX-License-Identifier: MIT
# The traces that `vramp replay` reads. Most here are the pages A B A C A B.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/lib.sh"

# reads FORMAT [OPTION...]: ./trace is A B A C A B, from a file and from a pipe.
reads() {
	succeeds replay trace --budget-pages 2 --policy lru,optimal --json "${@:2}"
	json ".format == \"$1\" and .requests == 6 and .unique == 3 and [.results[].hits] == [2, 2]"
	mv out from-file
	succeeds replay - --budget-pages 2 --policy lru,optimal --json "${@:2}" < <(cat trace)
	cmp out from-file
}

# refuses TEXT [OPTION...]
refuses() {
	fails "$1" replay trace --budget-pages 2 "${@:2}"
	[[ ! -s out ]] || fail "a failed run printed results"
}

lines() {
	printf '%s\n' "$@" >trace
}

# little_endian BYTES VALUE
little_endian() {
	local byte
	for ((byte = 0; byte < $1; byte++)); do
		printf '%b' "\\x$(printf %02x $(($2 >> 8 * byte & 255)))"
	done
}

# record TIME ID SIZE NEXT_USE
record() {
	little_endian 4 "$1"
	little_endian 8 "$2"
	little_endian 4 "$3"
	little_endian 8 "$4"
}

test_ids() {
	lines 1 2 1 3 1 2
	reads ids
	printf '\xef\xbb\xbfid\r\n# a comment\r\n 1 \r\n\r\n"2"\r\n01,\r\n-3\r\n1.0\r\n+2' >trace
	reads ids
	[[ ! -s err ]]
	lines 18446744073709551615 18446744073709551614 18446744073709551615 0 \
		018446744073709551615 18446744073709551614
	reads ids
	lines "Monday's run" 1 2 1 3 1 2
	reads ids
	has err "line 1: skipping 'Monday's run' as a title"

	lines 1 2 "" banana 3
	refuses "trace: line 4: id 'banana' is not a whole number"
	lines 1 2.5
	refuses "line 2: id '2.5' has a fraction"
	lines 1,4096 2,4096
	refuses "line 1: '1,4096' is not one id"
	lines 1 2 $'\e[2J'
	refuses '\x1b[2J'
}

test_names() {
	lines a b a é a b
	reads names
	lines page a id a key a id
	reads names
	lines 1 2 1 x 1 2
	reads names --format names
	lines a b "c d"
	refuses "line 3: 'c d' is not one id"
}

test_csv() {
	lines time,key,size 0,a,256 1,b,512 2,a,256 3,c,1024 4,a,256 5,b,512
	reads csv
	json '.unique_bytes == 1792 and .results[0].bytes_uploaded == 2304'
	mv out clean
	lines "A title" "" ' Size ;ID;"Key"' '256;0;"a;1"' '512.0;1;b' ';;' '256;2;"a;1"' \
		'1024;3;c' '# a comment' '256;4;"a;1"' '512;5;b'
	reads csv
	cmp out clean
	lines $'tensor\tlen\tsize' $'a\t256\t1' $'b\t512\t1' $'a\t256\t1' $'c\t1024\t1' \
		$'a\t256\t1' $'b\t512\t1'
	reads csv --key-column tensor --size-column len
	cmp out clean
	refuses "--key-column NAME"
	lines op,obj_id r,1 r,2 r,1 w,3 r,1 r,2
	reads csv
	misused "--size-column NAME" replay trace --budget 1G
}

test_malformed_csv() {
	lines key,size a,1 b
	refuses "line 3: the header has 2 cells, and this row has 1"
	lines key,size a,1 b,
	refuses "line 3: size '' is empty"
	lines key,size ,1
	refuses "line 2: the key is empty"
	lines key,size a,-1
	refuses "line 2: size '-1' is negative"
	lines key,size a,549755813889
	refuses "line 2: size '549755813889' is above the limit of 512 GiB"
	lines key,size 1.23457E+15,1
	refuses "line 2: the key '1.23457E+15' has an exponent"
	lines key,size,bytes a,1,2
	refuses "two columns for 'size'"
	refuses "no column 'length'" --size-column length
}

test_mooncake() {
	lines '{"timestamp": 0, "hash_ids": [0, 1]}' '' '{"hash_ids": []}' \
		'{"hash_ids": [0, "f3"]}' ' {"hash_ids":[0,1.0],"input_length":600}'
	reads mooncake
	lines '{"hash_ids": [0]}' '{"hash_ids": [0, 1'
	refuses "line 2: "
	lines '{"hash_ids": [0]}' '{"ids": [0]}'
	refuses 'line 2: not an object with an array "hash_ids"'
	lines '{"hash_ids": [0, 1.5]}'
	refuses "line 1: hash_ids[1] is neither"
	lines '{"hash_ids": [18446744073709551615]}'
	refuses "in quotes"
}

test_route() {
	local header=turn,phase,step,layer,slot,expert,weight,residency,expert_bytes
	local rows=("0,0,0,0,0,7,0.5,0,1024" "0,0,0,1,0,7,0.5,0,512" "0,1,1,0,0,7,0.5,1,0"
		"0,1,1,1,0,8,0.5,0,512" "0,1,2,0,0,7,0.5,1,0" "0,1,2,1,0,7,0.5,1,0")
	lines "# route_trace v1" "# model=m n_layer=2" "# layer=0 expert_bytes=2048 dense_bytes=9" \
		"# layer=1 expert_bytes=256 dense_bytes=9" $header "${rows[@]}"
	reads route
	json '.unique_bytes == 2560'
	succeeds replay trace --budget 1M --phase decode --json
	json '.requests == 4'
	lines $header "${rows[@]}"
	reads route
	json '.unique_bytes == 2048'
	lines layer,expert 0,7 1,7 0,7 1,8 0,7 1,7
	reads route
	refuses "no column 'phase'" --phase decode

	lines $header "${rows[2]}"
	refuses "line 2: the size of this layer's experts is unknown"
	lines "# layer=0 expert_bytes=big" $header "${rows[0]}"
	refuses "line 1: expert_bytes 'big' is not"
	lines layer,expert 0,1 65536,1
	refuses "line 3: layer '65536'"
}

test_decode_rows_are_the_published_ids() {
	shared_data traces/moe_gemma.route.csv
	succeeds replay "${data%.route.csv}.txt" --budget-pages 200,602 --policy lru,optimal --json
	mv out ids
	succeeds replay "$data" --phase decode --budget-pages 200,602 --policy lru,optimal --json
	# shellcheck disable=SC2016
	json '[.unique, .results[].misses] == ($ids[0] | [.unique, .results[].misses])' --slurpfile ids ids
}

test_oracle_general() {
	# The first time looks like gzip's magic, and A and B differ only in their high bits.
	{
		record 0x8b1f 0 256 3
		record 0x8b20 $((1 << 63)) 512 6
		record 0x8b21 0 256 5
		record 0x8b22 10 1024 -1
		record 0x8b23 0 256 0x7fffffffffffffff
		record 0x8b24 $((1 << 63)) 512 -1
	} >trace
	reads oracleGeneral
	json '.unique_bytes == 1792'
	printf 'abc' >>trace
	refuses "record 7 is cut short: 3 of 24 bytes"
	seq 100 >trace
	refuses "record 1 is damaged, or not oracleGeneral" --format oracleGeneral
}

test_empty_traces() {
	local content
	for content in '' '\n\n' '# nothing\n' 'key,size\n' 'id\n' '{"hash_ids": []}\n' 'layer,expert\n'; do
		printf '%b' "$content" >trace
		refuses "trace is empty"
	done
	fails "standard input is empty" replay - --budget-pages 1 </dev/null
}

test_what_is_no_trace() {
	seq 1000 | gzip >trace
	refuses "zcat FILE |"
	seq 1000 | iconv -t UTF-16 >trace
	refuses "is UTF-16"
	head -c 4800 /dev/zero >trace
	refuses "is not UTF-8 text"
	head -c 2000000 /dev/zero | tr '\0' 1 >trace
	refuses "line 1: longer than the limit"
}

run_tests "$@"
