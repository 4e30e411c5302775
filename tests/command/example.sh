#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# The manual's first example.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

test_it_pages_a_model_within_its_budget() {
	succeeds sample model.safetensors --size 16MiB
	exits 0 "$build_root/doc/examples/page" model.safetensors 8
	read -r hits _ misses _ _ _ peak _ <out
	((hits > 0 && misses > hits && peak <= 8 << 20)) || fail "the counts are off"
}

test_it_gives_the_library_s_message() {
	exits 1 "$build_root/doc/examples/page" absent.safetensors 8
	has err absent.safetensors
}

run_tests "$@"
