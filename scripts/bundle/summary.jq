# SPDX-License-Identifier: MIT
# A bundle's summary, from the array of the records in results.jsonl. $steps is `run --list`.

def rounded:
	if . == 0 then 0
	else pow(10; [2 - (fabs | log10 | floor), 0] | max) as $scale | (. * $scale | round) / $scale end;

def quantity($unit):
	if $unit == "bytes/s" then "\(. / 1e9 | rounded) GB/s"
	elif $unit == "1/s" then "\(. / 1e6 | rounded) M/s"
	elif $unit == "bytes" and fabs >= 1048576 then "\(. / 1048576 | rounded) MiB"
	elif $unit == "seconds" and . < 1e-5 then "\(. * 1e9 | rounded) ns"
	elif $unit == "seconds" and . < 1 then "\(. * 1e3 | rounded) ms"
	elif $unit == "seconds" then "\(rounded) s"
	elif $unit == "count" then "\(.)"
	else "\(rounded) \($unit)" end;

# Each kind of report gives rows of {name, figure, goal, met, note}; what does not apply is null.
def bench_rows:
	.results[] | (if .reference_name then "x" else .unit end) as $unit | {
		name: "\(.benchmark): \(.name)",
		figure: (.unit as $own | .ratio as $ratio | .value
			| if . then quantity($own) + (if $ratio then ", \($ratio | quantity("x"))" else "" end)
			else null end),
		goal: (if .at_least then "at least \(.at_least | quantity($unit))"
			elif .at_most then "at most \(.at_most | quantity($unit))" else null end),
		met
	};

def torch_rows:
	.results[] | {
		name,
		note: (if .note == "" then null else .note end),
		figure: (.unit as $unit | .value | if . then quantity($unit) else null end),
		goal: (if .goal == "" then null else .goal end),
		met: {met: true, missed: false, "ruled out": false}[.status]
	};

# The first pass reads the files, and the second fills the window.
def stream_rows:
	.passes[2:] as $steady | ($steady | map(.bytes_uploaded) | add) as $bytes
	| {name: "stream: a steady pass uploads",
		figure: (100 * $bytes / ($steady | length) / .model_bytes | quantity("%"))},
	{name: "stream: the speed of its uploads",
		figure: ($bytes / ($steady | map(.seconds) | add) | quantity("bytes/s"))};

def floor_rows:
	(.report.passes[2:] | select(.[0]) | map(.of_floor) | sort | .[length / 2 | floor]) as $ratio
	| (if .check | startswith("llama-layers at 50%") then 1.04
		elif .check | startswith("llama-layers at 80%") then 1.1 else null end) as $goal
	| {name: "\(.check): time over the floor", figure: "\($ratio * 1000 | round / 1000) x",
		goal: (if $goal then "at most \($goal) x" else null end), met: ($ratio <= $goal)};

def report_rows:
	if .report.compute_seconds then floor_rows
	elif .report.passes then select(.check == "timed") | .report | select(.passes[2]) | stream_rows
	else .report | (if .versions then torch_rows else bench_rows end),
		{name: .unfinished[], goal: "its goals"} end;

# Only a GPU's figure at full size is judged.
def figure_row($run):
	[.name, .figure // "-", .goal // "",
	if .note and .figure == null then "not measured: \(.note)"
	elif .figure == null or (.goal and .met == null) then "not measured"
	elif $run.gpu | not then "not a GPU's figure"
	elif $run.quick then "too small to judge"
	elif .goal == null then ""
	else (if .met then "met" else "MISSED" end) + (if .note then ": \(.note)" else "" end) end];

def is_failure: .verdict != "passed" and .verdict != "skipped";

def verdict:
	if .run == null then "not run"
	elif any(.checks[]; is_failure) then "FAILED"
	elif all(.checks[]; .verdict == "skipped") then "SKIPPED"
	elif any(.checks[]; .verdict == "skipped" or .skips != []) then "passed, with skips"
	else "passed" end;

def place:
	if .run == null then .about
	else "\(.seconds // "?") s on \(.run.device)\(if .run.gpu then "" else ", no GPU" end)"
		+ (if .run.quick then ", quick" else "" end) end;

# A skip is "CASE: REASON". pytest puts the count of alike ones in front.
def skipped_cases:
	.skips[] | capture("^(\\[(?<count>[0-9]+)\\] )?(.*?: )?(?<reason>.*)")
	| .count |= (. // "1" | tonumber);

def check_lines:
	(.[] | select(.verdict != "passed" or .note != "") | "    \(.check): \(.verdict): \(.note)"),
	(map(skipped_cases) | group_by(.reason)[]
		| "    \(map(.count) | add) of its cases skipped: \(.[0].reason)");

def table:
	(transpose | map(map(length) | max)) as $widths
	| .[] | [to_entries[] | .value + " " * ($widths[.key] + 2 - (.value | length))]
	| add | sub(" +$"; "");

# The records of a step's latest run. A run that was killed has no last record.
def latest($name):
	reduce (.[] | select(.step == $name)) as $record ([];
		if $record.started then [$record] else . + [$record] end)
	| {$name, run: .[0], seconds: .[-1].seconds, checks: map(select(.verdict)),
		reports: map(select(.report))}
	| if .run and .seconds == null
	then .checks += [{check: "the rest", verdict: "cut off", note: "the step did not end", skips: []}]
	else . end;

def goal_rows:
	.run as $run | (.reports | map(.check)) as $reported
	| (.reports[] | report_rows | select(.figure or .goal or .note)),
	(select(.name
			| IN("torch", "bench", "floor", "experts", "compiled", "quantised", "pipeline", "load", "costs"))
		| if .reports == [] then {name: "the step \(.name)", goal: "its goals"}
		else .checks[] | select(is_failure and (.check | IN($reported[]) | not))
			| select(.check | startswith("tests") | not) | {name: .check, goal: "its goals"} end)
	| figure_row($run);

. as $records
| [$steps | split("\n")[] | capture("(?<name>\\S+) +(?<about>.*)") as $step
	| $step + ($records | latest($step.name))]
| ([.[].checks[]]) as $checks
| (map(.run // empty | "\(.device) is \(.description)\(if .gpu then "" else ", which is no GPU" end)"
	+ "; vramp \(.build)") | unique[]),
"",
([["FIGURE", "VALUE", "GOAL", "VERDICT"], (.[] | goal_rows)] | table),
"",
(([.[] | [.name, verdict, place]] | [table]) as $lines
	| to_entries[] | $lines[.key], (.value.checks | check_lines)),
"",
"\($checks | map(select(.verdict == "passed")) | length) passed, \(
	$checks | map(select(is_failure)) | length) failed, \(
	$checks | map(if .verdict == "skipped" then 1 else skipped_cases.count end) | add // 0) skipped"
