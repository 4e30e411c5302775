#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# What `vramp bench kv` reports, and what it leaves behind. Never a speed.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

quick=(bench kv --quick --device "${VRAMP_TEST_DEVICE:-host}" --dir .)

# Stands in for a program: stub NAME TEXT.
stub() {
	mkdir -p bin
	printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
	chmod +x "bin/$1"
	PATH=$PWD/bin:$PATH
}

stub_fio() {
	stub fio 'echo "{\"jobs\": [{\"read\": {\"bw_bytes\": 20}, \"write\": {\"bw_bytes\": 10}}]}"'
}

need_server() {
	command -v redis-server redis-benchmark >/dev/null || skip "redis-server is not installed"
	grep -qs 'define HAVE_HIREDIS' "$build_root/config.h" || skip "this build has no hiredis"
}

test_every_row_has_its_goal_and_nothing_is_left() {
	need_server
	stub_fio
	succeeds "${quick[@]}" --json
	json '[.results[] | .at_least // .at_most // empty] == [0.9, 0.8, 0.85, 0.85, 0.8, 0.8, 2]'
	json '.results[] | select(.name != "blocks read from the store") | .value > 0'
	json '.results[] | select(.at_least and .reference_name != "fio") | .reference > 0'
	json '[.results[] | select(.reference_name == "fio") | .reference] |
		. == [10, 20] or . == [null, null]'
	[[ $(ls -A) == $'bin\nerr\nout' ]] || fail "it left files: $(ls -A)"
}

test_traffic_on_a_server_is_verified_and_removed() {
	local port tries=0

	need_server
	stub_fio
	# Below the ports that the kernel hands out. Nothing connects before the log says it is ours.
	until grep -qs "to accept connections" log; do
		if ! kill -0 "${server-}" 2>/dev/null; then
			port=$((20000 + RANDOM % 10000))
			redis-server --bind 127.0.0.1 --port "$port" --requirepass s3cret --save "" >log &
			server=$!
			trap 'kill -9 "$server"' EXIT
		fi
		((tries++ < 600)) || fail "redis-server did not start: $(cat log)"
		sleep 0.1
	done
	succeeds "${quick[@]}" --json --seconds 1 --store "redis://:s3cret@127.0.0.1:$port"
	json '.results[] | select(.name == "blocks verified") | .value > 0'
	json '.results[] | select(.name | startswith("shared")) | .ratio > 0'
	lacks out s3cret
	exits 0 env REDISCLI_AUTH=s3cret redis-cli -h 127.0.0.1 -p "$port" KEYS 'vramp:*'
	lacks out vramp
	fails "refused the user or the password" "${quick[@]}" --store "redis://:s3@127.0.0.1:$port"
}

has_pages() {
	"$vramp" store check --json "$1" 2>/dev/null | jq -e '.pages > 40' >/dev/null
}

test_a_killed_run_leaves_whole_pages_for_the_next() {
	local tries=0

	stub_fio
	stub redis-server "exit 1"
	"$vramp" "${quick[@]}" --store "my kv" --seconds 600 >out 2>err &
	until has_pages "my kv" || ((tries++ > 600)); do sleep 0.1; done
	kill -9 $!
	# Its child dies a moment later, and holds the store's lock until then.
	until "$vramp" "${quick[@]}" --store "my kv" --json >out 2>err; do
		has err "my kv"
		((tries++ < 700)) || fail "the store stayed locked"
		sleep 0.1
	done
	json '.results[] | select(.name == "blocks read from the store") | .value > 0'
	json '.results[] | select(.name | startswith("shared")) | .met == null and .note != ""'
	succeeds store check --json "my kv"
	json '.pages > 40 and .corrupt_pages == 0'
	[[ -z $(find "my kv" -mindepth 1 -type d) ]] || fail "it left a folder in the store"
}

test_bad_input() {
	misused "--seconds" "${quick[@]}" --seconds 0
	misused "--seconds" "${quick[@]}" --seconds soon
	mkdir taken && touch taken/mine
	fails "is not a store" "${quick[@]}" --store taken
	fails "no kind of store" "${quick[@]}" --store "memcached://:s3cret@"
	lacks err s3cret
}

run_tests "$@"
