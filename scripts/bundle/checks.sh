# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Part of a bundle's `run`: running a step's checks within its time, and saving each result.

any_failed=false
interrupted=false
running=

log() {
	tee -a "$results/log.txt"
}

write_summary() {
	local file

	for file in "$results/results.jsonl" "$results"/*.partial.json; do
		[[ ! -e $file ]] || jq -c --arg file "${file##*/}" \
			'if .step then . else {step: ($file | rtrimstr(".partial.json")), report: .} end' \
			"$file"
	done | jq -rs --arg steps "$(list_steps)" -f "$bundle/scripts/summary.jq" \
		>"$results/summary.txt"
}

# record JQ-ARGUMENT... FILTER: adds the object to the results of the current step.
record() {
	jq -cn --arg step "$step" "${@:1:$#-1}" "{\$step} + ${*: -1}" >>"$results/results.jsonl" &&
		write_summary || any_failed=true
}

# conclude CHECK VERDICT NOTE [SKIPPED-CASES]
conclude() {
	echo "== $step: $1: $2${3:+: $3}" | log
	[[ $2 == passed || $2 == skipped ]] || any_failed=true
	record --arg check "$1" --arg verdict "$2" --arg note "$3" --arg skips "${4-}" \
		'{$check, $verdict, $note, skips: ($skips | split("\n") | map(select(. != "")) | unique)}'
}

# `timeout` passes the signal on to every process of the check.
interrupt() {
	interrupted=true
	[[ -z $running ]] || kill "$running" 2>/dev/null
}

# run_for SECONDS COMMAND...: shows and logs the output, and leaves it in the file $output.
run_for() {
	local shown status

	: >"$output"
	timeout --kill-after=10 "$@" >>"${stdout:-$output}" 2>>"$output" </dev/null &
	running=$!
	tail -c +1 -f -s 0.05 --pid "$running" "$output" | log &
	shown=$!
	wait "$running" 2>/dev/null
	status=$?
	! $interrupted || wait "$running" 2>/dev/null
	running=
	wait "$shown"
	return "$status"
}

# A judge reads $output, and may change its caller's `verdict`, `note` and `skips`.
# This one reads the cases of CMocka and of pytest.
judge_cases() {
	local line running_case='' said='' passed=false failures='' ending=${note%%:*}

	while IFS= read -r line; do
		# CMocka lists failures and skips again at its end, when no case is running.
		case ${running_case:+running }$line in
		*"[ RUN      ] "*) running_case=${line#*] } said= ;;
		"running [       OK ] "*) running_case='' passed=true ;;
		"running [  FAILED  ] "*) failures+=" $running_case" running_case= ;;
		"running [  SKIPPED ] "*) skips+=$running_case${said:+: $said}$'\n' running_case= ;;
		"running "*) said=$line ;;
		"SKIPPED ["*) skips+=${line#SKIPPED }$'\n' ;;
		*.py::*" FAILED "* | *.py::*" ERROR "*) line=${line#*::} failures+=" ${line% [FE][AR][IR]*}" ;;
		"="*" passed"*" in "*"=") note=${line//=/} note=${note:1:-1} passed=true ;;
		esac
	done <"$output"
	# A case of pytest's that did not end is the last line, with no newline.
	[[ $line != *.py::* ]] || running_case=${line#*::}
	if [[ $verdict != passed && $verdict != skipped && $failures$running_case ]]; then
		note="$ending, in${failures:0:400}${running_case:+ ${running_case% }}"
	elif [[ $verdict == passed && $skips ]] && ! $passed; then
		verdict=skipped note="every case"
	fi
}

# check NAME COMMAND...: status 77 is a skip. The command may save a JSON object in $report as it
# goes. A caller may set:
#   share   the percentage of the step's time that it may take, so that a hang leaves some
#   judge   a function in place of judge_cases
#   stdout  a file for the standard output
check() {
	local name=$1 output=$workspace/output status verdict=failed note skips='' start=$SECONDS
	local seconds=$(((step_limit * ${share:-100} + 99) / 100))

	((seconds < deadline - start)) || seconds=$((deadline - start))
	if $interrupted || ((seconds <= 0)); then
		conclude "$name" "cut off" "it was not started"
		return 1
	fi
	echo "== $step: $name" | log
	run_for "$seconds" "${@:2}"
	status=$?
	note=$(tail -n 1 "$output")
	case $status in
	0) verdict=passed note= ;;
	77) verdict=skipped note=${note#skipped: } ;;
	*) note="status $status: $note" ;;
	esac
	if [[ $verdict == failed ]] && { $interrupted || ((SECONDS - start >= seconds)); }; then
		verdict="cut off" note="after $((SECONDS - start)) s"
		judge_cases
	else
		"${judge:-judge_cases}"
	fi
	if [[ -s $report ]]; then
		mv "$report" "$scratch/report.json"
		record --arg check "$name" --slurpfile saved "$scratch/report.json" \
			'{$check, report: ($saved[0] | del(.checksums))}'
	fi
	rm -f "$report"
	conclude "$name" "$verdict" "$note" "$skips"
	[[ $verdict == passed ]]
}

# Its results replace those of an earlier run of the same step.
run_step() {
	local step=$1 scratch=$workspace/$1 report=$results/$1.partial.json
	local start=$SECONDS deadline=$((SECONDS + step_limit))

	mkdir "$scratch"
	rm -f "$report"
	record --arg device "$device" --arg description "$description" --argjson gpu "$gpu" \
		--argjson quick "$quick" --arg build "$(<"$bundle/BUILT_FROM")" \
		'{started: (now | todate), $build, $device, $description, $gpu, $quick}'
	TMPDIR=$scratch VRAMP_TEST_DEVICE=$device "step_${step//-/_}"
	rm -rf "$scratch"
	record "{seconds: $((SECONDS - start))}"
}
