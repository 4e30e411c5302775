#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# vramp info, on whatever this machine has and on the fake CUDA driver.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

on_fake_cuda() {
	[[ -e $build_root/tests/fake-cuda/.libs/libcuda.so.1 ]] || skip "there is no fake CUDA driver"
	VRAMP_BUILD=$build_root exits 0 "$source_root/tests/support/on-fake-cuda.sh" "$vramp" info "$@"
}

test_the_host_and_the_fast_paths_are_listed() {
	succeeds info --json
	json '.devices[-1] | .name == "host" and .total_bytes > 0 and .link == null'
	json '.io == if .uring.works then "uring" else "threads" end'
	json '.uring, .fixed_buffers, .direct | .works == (.remedy == null)'
	json '.available_host_bytes > 0 and .available_host_bytes <= .devices[-1].total_bytes'
	succeeds info
	has out host io_uring O_DIRECT memlock "NUMA NODE"
	[[ $(ls -A) == $'err\nout' ]] || fail "it left files: $(ls -A)"
}

test_gpus_come_first() {
	FAKE_CUDA=gpus=2 on_fake_cuda --json
	json '[.devices[].name | select(startswith("drm") | not)] == ["cuda:0", "cuda:1", "host"] and .no_gpu == null'
	json '.devices[0] | (.uuid | startswith("GPU-")) and .granularity_bytes == 2097152'
	FAKE_CUDA=version=12040 on_fake_cuda
	has out "CUDA 12.4" "no batch copies" "remedy: a driver for CUDA 12.8"
	VRAMP_NO_VMM=1 VRAMP_NO_BATCH_COPY=1 on_fake_cuda
	has out "remedy: unset VRAMP_NO_VMM" "remedy: unset VRAMP_NO_BATCH_COPY"
}

test_a_missing_gpu_is_explained() {
	FAKE_CUDA_FAIL=cuInit:0:100 on_fake_cuda --json
	json '[.devices[].name | select(startswith("drm") | not)] == ["host"] and (.no_gpu | length) > 20'
}

test_a_refused_io_uring_has_a_remedy() {
	local refusing=$build_root/tests/support/without-uring
	"$refusing" true || skip "seccomp filters cannot be installed here"
	exits 0 "$refusing" "$vramp" info --json
	json '.io == "threads" and (.fallbacks | index("no_uring"))'
	exits 0 "$refusing" "$vramp" info
	has out "refused: Operation not permitted" remedy: io_uring_setup
}

test_the_memlock_limit_is_the_processes_own() {
	ulimit -S -l 32
	succeeds info --json
	json '.memlock_bytes == 32768'
}

test_direct_reads_are_tried_at_the_path() {
	head -c 8192 /dev/zero >weights
	succeeds info weights
	has out " at weights"
	fails absent info absent
	misused "one PATH is expected" info a b
}

run_tests "$@"
