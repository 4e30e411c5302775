#!/bin/bash
# SPDX-License-Identifier: MIT
# What all subcommands share.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/lib.sh"

test_version() {
	succeeds --version
	grep -qE '^vramp [0-9]+\.[0-9]+\.[0-9]+$' out
}

test_every_command_has_help() {
	succeeds --help
	local name
	sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' out >names
	while read -r name; do
		succeeds "$name" --help
		has out "Usage: vramp $name"
		misused "vramp $name --help" "$name" --no-such-option
	done <names
}

test_wrong_usage() {
	misused "Usage: vramp"
	misused "unknown command 'strem'" strem
	misused "unknown option '--jsn'" --jsn
}

test_control_characters_are_escaped() {
	misused 'é\x1b[2J\xc2\x9b\xff\x0a' $'é\e[2J\xc2\x9b\xff\n'
}

test_a_write_error_fails() {
	# shellcheck disable=SC2016
	exits 1 bash -c '"$0" --help >/dev/full' "$vramp"
	has err "No space left on device"
}

run_tests "$@"
