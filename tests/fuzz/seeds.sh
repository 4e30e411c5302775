#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# seeds.sh TARGET: writes the target's first inputs into the current folder. Each is a good one.
set -euo pipefail
# shellcheck source=tests/peak/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../peak/lib.sh"

# A number takes as many bytes as it needs, so only a long one can be changed into a longer.
huge=$((1 << 61))

next_file() {
	printf '\n--next file--\n'
}

# safetensors ENTRIES DATA_BYTES
safetensors() {
	printf 'LENGTH=={%s}' "$1"
	head -c "$2" /dev/zero
}

seed_safetensors() {
	local first='"w.1":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]}'

	safetensors '"__metadata__":{"format":"pt","a":"\"}"},'"$first"',
		"w.10":{"dtype":"F4","shape":[4],"data_offsets":[12,14]},
		"none":{"dtype":"F32","shape":[0,5],"data_offsets":[14,14]}' 14 >whole
	{
		printf '\xef\xbb\xbf{"metadata":{"total_size":13},"weight_map":{"w.1":"a","\\u00e9":"./b"}}'
		next_file && safetensors "$first" 12
		next_file && safetensors '"é":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]}' 1
	} >sharded
}

gguf() {
	python3 "$source_root/tests/fuzz/gguf.py" "$@"
}

seed_gguf() {
	gguf >whole
	{ gguf 1 && next_file && gguf 2; } >parts
}

seed_graph() {
	cat >weights <<-'END'
		{"inputs":[{"name":"x","bytes":400},{"name":"v","bytes":4096,"page":true},
		{"name":"w","bytes":4096,"page":"p"},{"name":"y","bytes":4096,"page":true},
		{"name":"t","bytes":4096,"page":"p"}],"nodes":[
		{"op":"f","inputs":["x","v"],"outputs":[{"name":"a","bytes":400}],"aliases":[]},
		{"op":"f","inputs":["a","w"],"outputs":[{"name":"b","bytes":9,"colour":1}],"aliases":[]},
		{"op":"f","inputs":["b","y"],"outputs":[{"name":"c","bytes":1e3,"alignment":512}],"aliases":[]},
		{"op":"f","inputs":["c","t"],"outputs":[{"name":"d","bytes":400}],"aliases":[]},
		{"op":"slice","inputs":["d"],"outputs":[{"name":"r","bytes":4}],"aliases":[[0,0]]}],
		"outputs":["r"]}
	END
	cat >lists <<-'END'
		{"inputs":[],"nodes":[
		{"op":"f","inputs":[],"outputs":[{"name":"a","bytes":8},{"name":"b","bytes":0,"color":2}]},
		{"op":"list_pack","inputs":["a","b"],"outputs":[{"name":"l"}]},
		{"op":"list_unpack","inputs":["l"],"outputs":[{"name":"c"},{"name":"d"}]},
		{"op":"g","inputs":["c"],"outputs":[{"name":"e","bytes":8}],"note":null}],"outputs":["d"]}
	END
	cat >backward <<-'END'
		{"inputs":[{"name":"w","bytes":300,"page":true}],"nodes":[
		{"op":"f","inputs":["w"],"outputs":[{"name":"a","bytes":64},{"name":"b","bytes":32},
		{"name":"k","bytes":16}],"aliases":[]}],"outputs":[],"keep":["k"],
		"backward":{"inputs":[{"name":"a","bytes":64},{"name":"b","bytes":32},
		{"name":"w","bytes":300,"page":true}],"nodes":[{"op":"g","inputs":["a","b","w"],
		"shape_only":[1],"outputs":[{"name":"g","bytes":8}],"aliases":[]}],"outputs":["g"]}}
	END
}

seed_csv() {
	printf '%s\n' id,lower,upper,size a,0,3,4 b,3,9,4 c,0,9,4 d,9,21,4 e,0,21,4 f,2,4,3 >buffers
	printf '%s\n' 'buffer,start,end,size,alignment,offset,gaps,colour,hint' \
		'a,0,9,4,2,,2-3 5-6@0:2,0,' '"b,""",-1,4,2.0,1,8,,0,' 'c,2,3,4,,,,1,7' >options
	printf '%s\r\n' $'\xef\xbb\xbfA title' '' '"ID"; Lower;UPPER;Size' '# a comment' \
		$'"a\nb";0;2;8' ';;;' 'é;1;3;+8' 'Total;0;1;17' >spreadsheet
	printf '%s\n' id 1 2 '"1",' 18446744073709551615 -3 1.0 2 >ids
	printf '%s\n' page a b a é '# a comment' a b >names
	printf '%s\t%s\t%s\n' time key size 0 a 256 1 b 512 2 a 256 3 c 1024 4 a 300 5 b 512 >keys
	printf '%s\n' '# layer=0 expert_bytes=2048' phase,layer,expert,expert_bytes \
		0,0,7,0 1,1,7,512 1,0,7,0 1,1,8,512 1,0,7,0 >route
}

seed_traces() {
	python3 "$source_root/tests/fuzz/vramp_trace.py" whole >whole.trace
	python3 "$source_root/tests/fuzz/vramp_trace.py" ring >ring.trace
	python3 "$source_root/tests/fuzz/vramp_trace.py" ring $((1 << 40)) >too-large-to-replay
	printf '\x89VRAMPS\n\1' >idle
	{
		cat idle && head -c 15 /dev/zero
		head -c 4000 /dev/zero | tr '\0' '\1'
	} >busy
	printf '{"hash_ids":[%s]}\n' 0,1 '' '0,"f3"' 0,1.0,2 >mooncake
	printf '\1\0\0\0%b\0\0\0\0\0\0\0\0%b\0\0\5\0\0\0\0\0\0\0' \
		'\1' '\1' '\2' '\2' '\1' '\1' '\3' '\4' '\2' '\2' >oracle-general
}

seed_pickle() {
	events | snapshot whole
	events | snapshot old-protocol 2 4
	events | head -n 3 | snapshot no-history 5 3
	printf "%s $huge $huge a.py:1\n" segment_alloc alloc oom free_requested alloc | snapshot huge
}

seed_hlo() {
	hlo temp:200:0 1=100@0 2=100@0 3=50@100 constant:8:0 4=8@0 temp:70:1 5=70@0 \
		trace +1 '2>1' -1 +3 -2 -3 trace +5 -5
	mv hlo.pb shared
	hlo "temp:$((2 * huge)):0" "1=$huge@0" "2=$huge@$huge" "constant:$huge:0" trace +1 +2 -1 -2
	mv hlo.pb huge
	hlo sources temp:30:0 1=10@0 2=20@10 temp:5:0 3=5@0 trace +1 +2 -1
}

seed_store() {
	local format

	for format in format-1 format-3; do
		{
			cat "$source_root/tests/store/$format/vramp-store" && next_file
			cat "$source_root/tests/store/$format/index" && next_file
			printf 12345678
		} >"$format"
	done
}

"seed_$1"
