#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# A short pass of each fuzz target, with the same inputs every time.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/../command/lib.sh"

seeded=$build_root/tests/fuzz/seeded
export LC_ALL=C
# A store's flushes cost nothing in memory.
[[ ! -w /dev/shm ]] || export TMPDIR=/dev/shm

# pass TARGET RUNS: without AddressSanitizer most faults go unseen, so a tenth of the runs will do.
pass() {
	local runs=$2

	grep -q 'fsanitize=address' "$build_root/config.status" || runs=$((runs / 10))
	mkdir seeds
	env -C seeds "$source_root/tests/fuzz/seeds.sh" "$1"
	"$seeded" "$1" "$runs" seeds/* || fail "the input, in base64: $(base64 -w 0 last-input)"
}

test_safetensors() { pass safetensors 4000; }
test_gguf() { pass gguf 4000; }
test_graph() { pass graph 1000; }
test_csv() { pass csv 500; }
test_traces() { pass traces 300; }
test_pickle() { pass pickle 1000; }
test_hlo() { pass hlo 1000; }
test_store() { pass store 300; }

run_tests "$@"
