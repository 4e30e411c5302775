#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# The shape of what `vramp bench` reports, and the figures that are counts. Never a speed.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

device=${VRAMP_TEST_DEVICE:-host}
quick=(bench --quick --device "$device" --dir .)

test_the_link_is_measured() {
	succeeds "${quick[@]}" --json link
	json ".device == \"$device\" and .gpu == false and .quick and .failed == []"
	json '.results[] | (.value / .reference / .ratio - 1 | fabs) < 0.001'
	succeeds "${quick[@]}" link
	has out "not GPU figures"
}

test_bad_input() {
	misused "unknown benchmark 'speed'" bench speed
	misused "--dir needs a value" bench --dir
	fails "cannot write in missing" bench --dir missing
	fails "host:99" bench --quick --device host:99
	[[ ! -s out ]] || fail "a failed run printed results"
}

run_tests "$@"
