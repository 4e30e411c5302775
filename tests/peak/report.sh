#!/bin/bash
# SPDX-License-Identifier: MIT
# vramp report. Its pages are run in headless Chromium, where that is installed.
# shellcheck source=tests/peak/lib.sh
. "$(dirname "$0")/lib.sh"

# browse PAGE SCRIPT: runs the script after the page's own, and leaves what it returns in ./out.
# Chromium's sandbox cannot start as root or in a container, and these pages are the test's own.
browse() {
	command -v chromium >/dev/null || skip "chromium is not installed"
	cat "$1" - >probe.html <<-END
		<script>document.body.textContent = "RESULT" + encodeURIComponent(JSON.stringify((() => {
			const rows = id => [...document.querySelectorAll("#" + id + " tr")].slice(1)
				.map(row => [...row.cells].map(cell => cell.textContent));
			const inked = plot => plot.pen.getImageData(0, 0, plot.canvas.width, plot.canvas.height)
				.data.filter((value, i) => i % 4 == 3 && value).length /
				plot.canvas.width / plot.canvas.height;
			$2
		})()));</script>
	END
	HOME=$PWD timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
		--disable-background-networking --disable-component-update --no-first-run \
		--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$PWD/profile" \
		--enable-logging=stderr --window-size=1280,900 --dump-dom "file://$PWD/probe.html" >dom 2>err
	lacks err CONSOLE
	printf '%b' "$(sed -n 's/.*<body[^>]*>RESULT\([^<]*\).*/\1/p' dom | sed 's/%/\\x/g')" >out
}

test_usage_and_nothing_is_lost() {
	events | snapshot s.pickle
	misused "-o OUT.html" report s.pickle
	misused "s.pickle is the input" report s.pickle -o s.pickle
	ln s.pickle same
	misused "same is the input" report - -o same <s.pickle
	fails "cannot write" report s.pickle -o /dev/full
	echo kept >page.html
	fails "cannot open" report missing -o page.html
	(trap '' XFSZ && ulimit -f 4 && fails "cannot write page.html" report s.pickle -o page.html)
	has page.html kept
	succeeds report s.pickle -o -
	has out "default-src 'none'"
	lacks out "://"
}

test_a_snapshot_is_drawn_and_its_names_stay_text() {
	events | sed 's|train.py:20|</script><!--<b>x</b>.py:20|' | snapshot s.pickle
	succeeds report s.pickle -o page.html
	browse page.html '
		const seen = { buffers: rows("buffers"), ink: [timelinePlot, mapPlot].map(inked),
			bold: document.querySelectorAll("td b").length, tip: explainMap(3.5, 3000),
			shortage: document.querySelector("summary").textContent };
		document.querySelectorAll(".pick")[1].click();
		document.getElementById("to-peak").click();
		return { ...seen, picked: rows("buffers"), zoomed: mapPlot.xs };'
	json '.buffers[0] == ["</script><!--<b>x</b>.py:20 f", "2.93 KiB", "3,000", "73.2%"], .bold == 0,
	      (.ink[] > 0.05), (.tip | contains("3,000 bytes")), (.shortage | contains("train.py:50")),
	      [.picked[][2]] == ["1,000", "96"], .zoomed == [1, 5]'
}

test_a_trace_has_stalls_reloads_and_a_miss_curve() {
	record
	succeeds report run.trace -o page.html
	browse page.html 'return { ...data.cache, rows: rows("reloaded"), reasons: rows("stall-reasons"),
		height: document.getElementById("curve").clientHeight };'
	# shellcheck disable=SC2016
	json '.hits == $run[0].hits, .misses == $run[0].misses, .height > 0, (.rows | length) > 0,
	      (.reasons | length) == (.stalls_by_reason | length),
	      (.stalled_by_slice | add) <= .stalled_ns, .curve.requests == .hits + .misses,
	      .curve.misses.lru[-1] == $run[0].tensors' --slurpfile run stream.json
}

# Its 120 pages take 4800 KiB, and are forgotten and defined again.
test_the_miss_curve_is_what_a_replay_gives() {
	VRAMP_TRACE=t exits 0 "$build_root/tests/trace/actor" churn lru 6000
	succeeds report t -o page.html
	sed -n 's/.*id="data">\(.*\)<.script>/\1/p' page.html | jq .cache.curve >out
	json '.budgets[-1] <= 4800 * 1024 + 16'
	mv out curve
	succeeds replay t --policy lru --budget "$(jq -r '.budgets | join(",")' curve)" --json
	# shellcheck disable=SC2016
	json '[.results[].misses] == $curve[0].misses.lru' --slurpfile curve curve
	succeeds report t --tier host -o page.html
	has page.html '"cache":null'
}

test_times_are_those_of_a_dump_in_a_wrapped_ring_too() {
	VRAMP_TRACE=t VRAMP_TRACE_RING=64K exits 0 "$build_root/tests/trace/actor" ring lru 1000
	succeeds trace dump t --json
	mv out events
	succeeds report t -o page.html
	sed -n 's/.*id="data">\(.*\)<.script>/\1/p' page.html >out
	# shellcheck disable=SC2016
	json '(.timeline.time[0], .cache.first_ns, .cache.longest_stalls[].at_ns) |
		IN($events[].time_ns)' --slurpfile events events
}

test_a_hundred_thousand_buffers() {
	awk 'BEGIN { print "id,lower,upper,size,offset"
		for (i = 0; i < 100000; i++) print "b" i "," i "," i + 500 ",64," i % 500 * 64 }' >t.csv
	succeeds report t.csv --no-pack -o page.html
	browse page.html 'return { drawn: spans.from.length, rows: rows("buffers"), ink: inked(mapPlot) };'
	json '.drawn == 100000, .rows[-1][0:3] == ["(200 more)", "12.5 KiB", "12,800"], .ink > 0.5'
}

run_tests "$@"
