#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# What the GPU suites say of drivers that are faulty, old or limited.
# shellcheck source=../command/lib.sh
. "$(dirname "$0")/../command/lib.sh"

suites=$build_root/tests/gpu

test_every_scenario_sees_a_fence_that_does_not_hold() {
	VRAMP_TEST_RIVAL_MS=15000 FAKE_CUDA=hasty_events=1 exits 1 "$suites/ordering"
	[[ $(grep -c '^fenced: [1-9]' out) == 4 ]] || fail "a scenario went right"
}

test_the_kernel_runs_on_the_oldest_driver() {
	FAKE_CUDA=version=12000,no_vmm=1 exits 0 "$suites/capture"
}

test_a_gpu_with_no_dma_buf_is_a_skip() {
	FAKE_CUDA=no_dma_buf=1 exits "$SKIPPED" "$suites/dma-buf"
	has out 'skipped: the driver reports no dma-buf support'
	FAKE_CUDA=no_dma_buf=2 exits "$SKIPPED" "$suites/dma-buf"
	has out 'skipped: the driver refuses' CUDA_ERROR_INVALID_VALUE
}

test_an_export_that_fails_only_through_the_library_is_no_skip() {
	FAKE_CUDA_FAIL=cuMemGetHandleForAddressRange:2:1 exits 1 "$suites/dma-buf"
}

test_another_device_is_a_skip_and_a_missing_gpu_is_a_failure() {
	VRAMP_TEST_DEVICE=host exits "$SKIPPED" "$suites/capture"
	VRAMP_TEST_DEVICE=cuda:5 exits 1 "$suites/capture"
}

run_tests "$@"
