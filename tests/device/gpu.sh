#!/bin/sh
# SPDX-License-Identifier: MIT
# Runs the conformance suites and the GPU suites on a real GPU, where there is one.
set -eu

# Not by asking vramp, which would turn a broken back end into a skip.
if ! nvidia-smi -L 2>/dev/null | grep -q '^GPU '; then
	echo "nvidia-smi shows no GPU to run the conformance suites on"
	exit 77
fi
status=0
for suite in $VRAMP_CONFORMANCE_SUITES; do
	VRAMP_TEST_DEVICE=cuda:0 "$VRAMP_BUILD/$suite" || status=1
done
for suite in $VRAMP_GPU_SUITES; do
	VRAMP_TEST_DEVICE=cuda:0 "$VRAMP_BUILD/$suite" || [ $? = 77 ] || status=1
done
exit "$status"
