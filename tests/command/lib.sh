# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by each command test, which defines test_* functions and ends with run_tests.
# A test runs in an empty folder of its own, and stops at the first command that fails.
# By hand, from the source root: tests/command/frame.sh [test_name...]

set -u

source_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build_root=${VRAMP_BUILD:-$source_root/build}
vramp=$build_root/tools/vramp
SKIPPED=77

fail() {
	echo "line ${BASH_LINENO[-4]}: $*"
	local file
	for file in out err; do
		[[ ! -s $file ]] || head -c 4000 "$file" | sed "s/^/  $file: /"
	done
	exit 1
}

skip() {
	echo "$*"
	exit "$SKIPPED"
}

# exits STATUS COMMAND...: runs any command, with its output in ./out and ./err.
exits() {
	local wanted=$1 status=0
	shift
	"$@" >out 2>err || status=$?
	((status == wanted)) || fail "exit status $status, not $wanted: $*"
}

# succeeds ARGUMENT...: vramp exits 0.
succeeds() {
	exits 0 "$vramp" "$@"
}

# fails TEXT ARGUMENT...: vramp exits 1 and says TEXT on stderr.
fails() {
	exits 1 "$vramp" "${@:2}"
	has err "$1"
}

# misused TEXT ARGUMENT...: vramp exits 2 and says TEXT on stderr.
misused() {
	exits 2 "$vramp" "${@:2}"
	has err "$1"
}

# has FILE TEXT...: the file holds each text, literally.
has() {
	local text
	for text in "${@:2}"; do
		grep -qaF -- "$text" "$1" || fail "$1 lacks: $text"
	done
}

lacks() {
	! grep -qaF -- "$2" "$1" || fail "$1 holds: $2"
}

# json FILTER [JQ_OPTION...]: ./out is one JSON object, of which the filter is true.
json() {
	jq -es "${@:2}" "length == 1 and (.[0] | type == \"object\" and ([$1] | length > 0 and all))" \
		out >/dev/null || fail "not true: $1"
}

is_sanitized() {
	grep -qs '^CFLAGS = .*-fsanitize' "$build_root/Makefile"
}

# shared_data NAME: sets $data to a file or folder of the optional data, or skips the test.
shared_data() {
	data=$source_root/../shared/data/$1
	[[ -e $data ]] || skip "../shared/data/$1 is not here"
}

# Runs the tests named, or all. Returns 1 if any failed, and $SKIPPED if all were skipped.
run_tests() {
	local names=("$@") name status result=$SKIPPED failed=0
	(($#)) || mapfile -t names < <(compgen -A function test_)
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	for name in "${names[@]}"; do
		mkdir "$scratch/$name"
		(
			set -eE -o pipefail
			trap 'echo "line $LINENO: failed: $BASH_COMMAND"' ERR
			cd "$scratch/$name"
			"$name"
		) >"$scratch/log" 2>&1
		status=$?
		case $status in
		0) echo "[       OK ] $name" && result=0 ;;
		"$SKIPPED") echo "[  SKIPPED ] $name: $(cat "$scratch/log")" ;;
		*) echo "[  FAILED  ] $name" && cat "$scratch/log" && failed=1 ;;
		esac
	done
	return $((failed ? 1 : result))
}
