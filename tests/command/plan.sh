#!/bin/bash
# SPDX-License-Identifier: MIT
# vramp plan.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/lib.sh"

# Its peak is 124 bytes, in c, d, e and f.
table() {
	printf '%s\n' id,lower,upper,size a,0,2,32 b,1,5,28 c,2,6,36 d,3,6,16 e,4,6,8 f,5,8,64 \
		g,6,9,10 h,7,9,40
}

# graph [FILTER]: a small graph, changed by a jq filter.
graph() {
	jq "${1-.}" <<-'END'
		{"inputs": [{"name": "x", "bytes": 400}],
		 "nodes": [
		  {"op": "log", "inputs": ["x"], "outputs": [{"name": "a", "bytes": 100}], "aliases": []},
		  {"op": "view", "inputs": ["a"], "outputs": [{"name": "v", "bytes": 999}]},
		  {"op": "exp", "inputs": ["v"], "outputs": [{"name": "b", "bytes": 80}], "aliases": []},
		  {"op": "neg", "inputs": ["b"], "outputs": [{"name": "c", "bytes": 60}], "aliases": []},
		  {"op": "slice", "inputs": ["c"], "outputs": [{"name": "r", "bytes": 4}],
		   "aliases": [[0, 0]]}],
		 "outputs": ["r"]}
	END
}

# Eight layers, each with a weight of 1 MiB and an output of 4 KiB.
layers() {
	jq -n '{inputs: ([{name: "h0", bytes: 4096}] +
			 [range(8) | {name: "w\(.)", bytes: 1048576, page: true}]),
		nodes: [range(8) | {op: "layer", inputs: ["h\(.)", "w\(.)"], aliases: [],
				    outputs: [{name: "h\(. + 1)", bytes: 4096}]}],
		outputs: ["h8"]}'
}

test_a_table_with_each_algorithm() {
	table >t.csv
	succeeds plan t.csv --json
	json '.buffers == 8, .lower_bound_bytes == 124, .arena_bytes == 124, .optimal'
	succeeds plan t.csv --json --algorithm bump
	json '.arena_bytes == 234, .optimal == false'
	succeeds plan - --algorithm groups <t.csv
	has out "150 bytes" "26 bytes (20.97%), not proved optimal"
	misused "use portfolio, bump" plan t.csv --algorithm best
}

test_the_output_has_the_offsets_and_reads_back() {
	table >t.csv
	succeeds plan t.csv --algorithm greedy --output o.csv
	[[ $(cut -d, -f5 o.csv | xargs) == "offset 0 32 64 100 116 0 104 64" ]]
	diff <(cut -d, -f1-4 o.csv) t.csv
	succeeds plan o.csv -o again.csv
	cmp o.csv again.csv
	misused "is the input" plan o.csv -o ./o.csv
	fails "cannot write /dev/full" plan t.csv -o /dev/full
}

test_the_output_is_whole_or_left_alone() {
	table >t.csv
	succeeds plan t.csv -o o.csv
	succeeds plan t.csv -o -
	cmp out o.csv
	misused "both go to standard output" plan t.csv -o - --json
	{ table && seq -f '%.0f,0,1,1' 300; } >long.csv
	(trap '' XFSZ && ulimit -f 1 && fails "cannot write o.csv" plan long.csv -o o.csv)
	succeeds plan t.csv -o -
	cmp out o.csv
}

test_cannot_fit_differs_from_gave_up() {
	table >t.csv
	fails "cannot fit" plan t.csv --capacity 123 --json --output o.csv
	json '.verdict == "cannot fit", .blame == ["c", "d", "e", "f"]'
	[[ ! -e o.csv ]]
	fails "gave up" plan t.csv --capacity 124 --algorithm bump --json
	json '.verdict == "gave up", .blame == []'
	graph >g.json
	fails "to blame: 'a', 'b'" plan g.json --capacity 179 --json
	json '.blame == ["a", "b"]'
	succeeds plan g.json --capacity 180
}

test_optional_columns_survive() {
	printf '%s\n' id,lower,upper,size,alignment,colour,gaps,offset '"a,1",0,9,8,1,0,2-4 5-7@0:2,0' \
		b,2,4,8,,,, c,5,7,4,4,,, d,0,9,3,,1,, >t.csv
	succeeds plan t.csv --json -o o.csv
	json '.arena_bytes == 11'
	has o.csv '"a,1",0,9,8,1,0,2-4 5-7@0:2,0' b,2,4,8,1,0,,0 c,5,7,4,4,0,,4 d,0,9,3,1,1,,0
}

test_a_column_named_end_is_inclusive() {
	printf '%s\n' buffer,start,end,size a,0,1,100 b,1,2,80 c,2,3,60 >t.csv
	succeeds plan t.csv --json -o o.csv
	json '.arena_bytes == 180'
	has o.csv c,2,4,60,0
	echo d,3,2,1 >>t.csv
	fails "line 5: buffer 'd'" plan t.csv
}

test_a_table_as_a_spreadsheet_saves_it() {
	{ printf '\xef\xbb\xbf[draft] buffers;;;\r\n\r\n' && table | sed 's/,/;/g; s/$/\r/'; } >t.csv
	succeeds plan t.csv --json
	json '.buffers == 8, .arena_bytes == 124'
}

test_rows_above_the_header_are_not_lost() {
	fails "line 1: this row lies above the header, which is on line 9" plan <(table | sort)
	succeeds plan <(printf '%s\n' capacity,1024,, '# 1,2,3,4' && table) --json
	json '.buffers == 8'
}

test_an_unknown_column_is_pointed_out() {
	succeeds plan <(printf '%s\n' ,id,lower,upper,size,hint,align 0,a,0,1,3,-1,64)
	has err "ignoring the unknown column 'align'"
	[[ $(wc -l <err) == 1 ]]
}

# bad_row ROW TEXT
bad_row() {
	printf '%s\n' id,lower,upper,size,alignment,gaps a,0,1,1,1, "$1" >t.csv
	fails "$2" plan t.csv
}

test_bad_rows_are_named() {
	bad_row b,5,4,1,1, "line 3: buffer 'b': its lifetime [5, 4) is reversed"
	bad_row b,0,1,-1,1, "line 3: buffer 'b': its size, -1, is negative"
	bad_row b,0,1,1,0, "line 3: buffer 'b': its alignment is 0"
	bad_row b,0,1,9223372036854775808,1, "line 3: size '9223372036854775808' overflows"
	bad_row b,0,1,9223372036854775807,1, "buffer 'b': with its 9223372036854775807 bytes"
	bad_row b,0,1,1,1,0to1 "line 3: gaps '0to1'"
	bad_row b,0,1,1,1,0-2 "line 3: buffer 'b': its gap [0, 2)"
	bad_row a,0,1,1,1, "line 3: duplicate id 'a': line 2"
	fails "line 10: 'Total' sums the sizes" plan <(table && echo Total,28,51,234)
	fails "'Grand Total' sums the sizes" plan <(table && echo Grand Total,28,51,234)
	misused "--budget is for a graph" plan <(table) --budget 1M
}

test_too_many_buffers_are_refused() {
	{ echo id,lower,upper,size && seq -f '%.0f,0,1,1' 1000001; } >t.csv
	fails "line 1000002: there are more buffers than the limit" plan t.csv
}

# named NAME...: a graph whose values of 8, 8 and 16 bytes are live together.
named() {
	jq -n '{inputs: [], outputs: [], nodes: [{op: "f", inputs: [], aliases: [], outputs:
		[[$ARGS.positional, [8, 8, 16]] | transpose[] | {name: .[0], bytes: .[1]}]}]}' --args "$@"
}

test_any_names_read_back_or_are_refused() {
	succeeds plan <(named a $'\ta' sum) -o o.csv
	succeeds plan o.csv -o again.csv
	cmp o.csv again.csv
	fails "'Total' sums the sizes" plan <(printf '%s\n' id,lower,upper,size,offset \
		a,0,1,8,0 b,0,1,8,8 Total,0,2,16,8)
	fails "'a ' cannot be an id" plan <(named a 'a ' c) -o o.csv
	fails "cannot be an id" plan <(named $'a\rb' $'a\nb' c) -o o.csv
	succeeds plan <(layers) --budget 3M -o -
	local load
	load=$(grep -m 1 -o '^w[0-9]@[0-9]*' out)
	fails "two buffers would have the id '$load'" plan <(layers | sed "s/h3/$load/") --budget 3M -o -
	cmp o.csv again.csv
}

test_a_graph() {
	graph >g.csv
	succeeds plan g.csv --json -o o.csv
	json '.buffers == 2, .lower_bound_bytes == 180, .arena_bytes == 180, .optimal'
	json '.values | map_values([.first, .last, .sources, .output_storage, .offset != null]) ==
		{x: [0, 1, [], false, false], a: [1, 3, [], false, true],
		 v: [2, 3, ["a"], false, false], b: [3, 4, [], false, true],
		 c: [4, 6, [], true, false], r: [5, 6, ["c"], false, false]}'
	has o.csv a,1,4,100, b,3,5,80,
	succeeds plan g.csv --alignment 64
	has out "alias of a" "256 bytes"
	misused "'48' is not a power of two" plan g.csv --alignment 48
}

# bad_graph FILTER TEXT
bad_graph() {
	graph "$1" >g.json
	fails "$2" plan g.json
}

test_bad_graphs_are_named() {
	bad_graph '.nodes[0].inputs = ["c"]' "reads 'c' before node 4 has made it"
	bad_graph '.nodes[0].inputs = ["y"]' "unknown name 'y'"
	bad_graph '.outputs = ["y"]' "unknown name 'y'"
	bad_graph '.nodes[2].outputs[0].name = "a"' "duplicate name 'a'"
	bad_graph '.nodes[2].outputs[0].bytes = -1' "'b' has a negative size"
	bad_graph '.nodes[2].outputs[0].bytes = 1.5' "node 3: the \"bytes\" of 'b'"
	bad_graph 'del(.inputs[0].bytes)' "input 1: 'x' has no \"bytes\""
	bad_graph '.nodes[4].aliases = [[0, 1]]' "making 'r'): the alias pair [0, 1]"
	bad_graph '.nodes[4].aliases = [0, 0]' 'node 5: "aliases" must list [output, input] pairs'
	bad_graph '.nodes[1] = 7' "node 2: it must be an object"
	bad_graph '.nodes[2] |= {op, input: .inputs, outputs}' 'node 3: it has no "inputs"'
	bad_graph '.inputs[0] += {colour: 1, color: 2}' "'x' has both"
	bad_graph '.keep = ["y"]' "'y'"
	bad_graph '.backward = {nodes: []}' 'backward: no "outputs"'
	bad_graph '[.]' 'no "nodes"'
	graph | sed 's/: 80/: 9223372036854775807/' >g.json
	fails "overflow at 'b'" plan g.json
	graph | sed 's/: 400/: 9223372036854775808/' >g.json
	fails "line 5: a number overflows" plan g.json
	fails "line 1: not valid JSON" plan <(echo // exported && graph)
	graph | sed '9,$d' >g.json
	fails "line 9: not valid JSON" plan g.json
}

test_an_unknown_field_is_pointed_out() {
	succeeds plan <(graph '.nodes[].alias = []')
	[[ $(grep -c 'node 1: ignoring the unknown field "alias"' err) == 1 && $(wc -l <err) == 1 ]]
	succeeds plan <(graph '.nodes[0] += ([range(20) | {"f\(.)": 0}] | add)')
	has err '"f8", and any others'
}

test_names_stay_text() {
	succeeds plan <(graph | sed 's/"a"/"a\\u001b[2J"/')
	has out 'a\x1b[2J'
	lacks out $'\e'
}

test_a_budget_streams_weights() {
	layers >g.json
	succeeds plan g.json --budget 5M --json -o o.csv
	json '.smallest_budget_bytes == 1056768, .arena_bytes + .resident_bytes <= .budget_bytes,
		.streamed_bytes == (.loads | map(.bytes) | add),
		.streamed_bytes + .resident_bytes == 8388608, .resident_bytes > 0,
		(.loads[] | .start != .needed),
		([.loads[].name] | sort) ==
		(.values | with_entries(select(.value.place == "streamed")) | keys)'
	succeeds plan o.csv
	succeeds plan g.json --budget 5M --prefetch 0
	has out LOAD "moved per pass    5242880 bytes" "smallest budget   1056768 bytes"
	succeeds plan g.json --budget 100% --json
	json '.streamed_bytes == 0, .budget_bytes == 8396800'
	succeeds plan g.json --budget 1056768
	fails "the smallest budget that works is 1056768" plan g.json --budget 1056767
	fails "streaming outgrows the capacity" plan g.json --budget 5M --capacity 1M
}

test_backward_saves_what_it_reads() {
	graph '.backward = {inputs: [{name: "a", bytes: 100}, {name: "b", bytes: 80}], outputs: ["d"],
		nodes: [{op: "grad", inputs: ["a", "b"], shape_only: [1], aliases: [],
			 outputs: [{name: "d", bytes: 4}]}]}' >g.json
	succeeds plan g.json --json
	json '.values.a.saved, .values.a.last == 8, .values.b.last == 4, .backward_values.d.first == 8'
	succeeds plan g.json --json --keep-shape-only
	json '.values.b.saved'
}

run_tests "$@"
