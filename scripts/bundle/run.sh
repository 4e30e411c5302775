#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# A bundle's `run`. It needs only bash, coreutils and tar, and NVIDIA's driver for a GPU.
set -uo pipefail

bundle=$(dirname "$(readlink -f "$0")")
# shellcheck source=programs.sh
. "$bundle/scripts/programs.sh"
# shellcheck source=checks.sh
. "$bundle/scripts/checks.sh"
# shellcheck source=steps.sh
. "$bundle/scripts/steps.sh"

action=run_steps
chosen=("${steps[@]}")
device=cuda
folder=${TMPDIR:-/var/tmp}
results=./vramp-results
python=
step_limit=450
quick=false

usage() {
	cat <<-END
		usage: run [--steps A,B] [OPTION...]
		       run --list
		       run --summary [--results DIR]

		Checks and measures vramp on this machine's GPU. Runs into one folder add up.

		  --steps A,B    these steps, in this order (default: all, the most valuable first)
		  --list         print the steps
		  --summary      print the summary of the results so far
		  --device D     cuda (the default), cuda:N or host; it never falls back
		  --dir DIR      a folder on the disk to measure, with 25 GB free
		                 (default \$TMPDIR, or /var/tmp)
		  --results DIR  where the results are saved (default ./vramp-results)
		  --python PATH  a Python with torch, transformers and accelerate (default python3)
		  --limit N      cut a step off after N seconds (default 450)
		  --quick        small sizes, to see that everything runs
	END
}

usage_error() {
	echo "run: $*" >&2
	usage >&2
	exit 2
}

parse_arguments() {
	local name

	while (($#)); do
		[[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
		case $1 in
		--steps | --device | --dir | --results | --python | --limit)
			[[ ${2-} ]] || usage_error "$1 needs a value"
			;;&
		--steps) IFS=, read -ra chosen <<<"$2" && shift ;;
		--device) device=$2 && shift ;;
		--dir) folder=$2 && shift ;;
		--results) results=$2 && shift ;;
		--python) python=$2 && shift ;;
		--limit) step_limit=$2 && shift ;;
		--quick) quick=true ;;
		--list) action=list_steps ;;
		--summary) action=show_summary ;;
		-h | --help) usage && exit ;;
		*) usage_error "there is no option '$1'" ;;
		esac
		shift
	done
	[[ $step_limit =~ ^[1-9][0-9]{0,5}$ ]] || usage_error "--limit takes a number of seconds"
	for name in "${chosen[@]}"; do
		[[ $name && ${about[$name]-} ]] || usage_error "there is no step '$name'; see --list"
	done
}

list_steps() {
	local name

	for name in "${steps[@]}"; do
		printf '%-18s %s\n' "$name" "${about[$name]}"
	done
}

show_summary() {
	[[ -s $results/results.jsonl ]] || { echo "run: $results has no results" >&2 && return 1; }
	write_summary && cat "$results/summary.txt" &&
		[[ $(tail -n 1 "$results/summary.txt") == *", 0 failed"* ]]
}

describe_machine() {
	echo "== built from $(<"$bundle/BUILT_FROM"), run on $(date -u), $(uname -srm)"
	! command -v nvidia-smi >/dev/null || timeout 30 nvidia-smi
	timeout 60 "${vramp[@]}" info "$folder"
}

# Sets `description`, and `gpu`, which is false for the host device and the fake driver.
identify_device() {
	[[ $device != cuda ]] || device=cuda:0
	# shellcheck disable=SC2016
	description=$(timeout 60 "${vramp[@]}" info --json "$folder" |
		jq -er --arg name "$device" '.devices[] | select(.name == $name) | .description') &&
		[[ $description ]] || return
	gpu=false
	[[ $device != cuda:* || ${description,,} == *fake* ]] || gpu=true
}

run_steps() {
	local name

	mkdir -p "$results" && workspace=$(mktemp -d -p "$folder" vramp-bundle-XXXXXX) || return
	workspace=$(readlink -f "$workspace")
	trap 'rm -rf "$workspace"' EXIT
	describe_machine 2>&1 | log
	if ! identify_device; then
		echo "FAILED: $device cannot be used, so nothing was run" | log
		return 1
	fi
	trap interrupt HUP INT TERM
	for name in "${chosen[@]}"; do
		$interrupted || run_step "$name"
	done
	echo
	cat "$results/summary.txt" && ! $any_failed && ! $interrupted
}

parse_arguments "$@"
"$action"
