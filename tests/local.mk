# SPDX-License-Identifier: MIT

# Suites that take their device from VRAMP_TEST_DEVICE and are meant for real hardware too.
conformance_suites =
# Programs that run real kernels, on the CUDA device in VRAMP_TEST_DEVICE. They exit 77 to skip.
gpu_suites =
# Programs and scripts to run on the fake CUDA driver, each as SUITE-on-fake-cuda. One that is also
# in TESTS runs twice.
fake_cuda_suites =

include tests/support/local.mk
include tests/fake-cuda/local.mk
include tests/device/local.mk
include tests/cache/local.mk
include tests/store/local.mk
include tests/command/local.mk
include tests/core/local.mk
include tests/drm/local.mk
include tests/fuzz/local.mk
include tests/gpu/local.mk
include tests/io/local.mk
include tests/limits/local.mk
include tests/model/local.mk
include tests/packing/local.mk
include tests/peak/local.mk
include tests/plan/local.mk
include tests/policy/local.mk
include tests/replay/local.mk
include tests/trace/local.mk
include tests/program/local.mk
include tests/sweep/local.mk
include tests/vendor/local.mk
