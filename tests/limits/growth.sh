#!/bin/bash
# SPDX-License-Identifier: MIT
# Prints the processor time and peak memory of each input at a usual size and at ten times that.
# It takes a few minutes, and needs GNU time. usage: tests/limits/growth.sh [PART_OF_A_NAME]
set -eu

here=$(cd "$(dirname "$0")" && pwd)
vramp=${VRAMP_BUILD:-$here/../../build}/tools/vramp
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

while read -r shape count command options; do
	[[ $shape == *${1-}* ]] || continue
	printf '%-24s%-7s%8d' "$shape" "$command" "$count"
	for size in "$count" $((10 * count)); do
		result=
		python3 "$here/shapes.py" "$shape" "$size" input
		# shellcheck disable=SC2086
		(ulimit -t 30 && command time -qf '%U %S %M' -o used \
			"$vramp" $command input $options >/dev/null 2>err </dev/null) || result=" (exit $?)"
		awk -v result="$result" '{ printf " %7.2f s %5d MiB%s", $1 + $2, $3 / 1024, result }' used
	done
	echo
done <<-'END'
	safetensors 20000 stream --device host --budget 50%
	gguf 20000 stream --device host --budget 50%
	graph_of_layers 10000 plan --budget 50% --json
	graph_of_training 10000 plan --budget 90%
	graph_of_views 10000 plan --json
	graph_without_aliases 10000 plan
	graph_without_aliases 10000 plan --json
	graph_all_live 10000 plan
	table_of_short_lives 10000 plan --work-limit 1
	table_of_long_lives 10000 plan --work-limit 1
	table_of_long_lives 10000 plan --algorithm greedy
	table_of_colours 10000 plan
	table_with_gaps 10000 plan --work-limit 1
	table_with_offsets 10000 plan --work-limit 1
	ids 200000 replay --budget-pages 10%
	mixed_sizes 50000 replay --budget 10%
	routes 200000 replay --budget-pages 10%
	prefix_chains 100000 replay --budget-pages 50%
	trace_of_labels 20000 report -o page.html
	trace_of_waits 20000 peak
	snapshot_of_lines 20000 report -o page.html
	snapshot_of_one_stack 10000 peak
	snapshot_of_one_event 10000 peak
	snapshot_of_one_segment 10000 peak
	hlo_of_buffers 20000 peak
	hlo_of_one_index 1000 peak
	hlo_in_pieces 20000 peak
END
