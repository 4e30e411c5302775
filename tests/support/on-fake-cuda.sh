#!/bin/sh
# SPDX-License-Identifier: MIT
# usage: on-fake-cuda.sh COMMAND [ARGUMENT...]
# Runs a suite, or any command, on the fake CUDA driver of the build folder in VRAMP_BUILD.
set -eu

folder=${VRAMP_BUILD:-build}/tests/fake-cuda/.libs
if [ ! -e "$folder/libcuda.so.1" ]; then
	echo "there is no fake CUDA driver in $folder; building it needs cuda.h"
	exit 77
fi
LD_LIBRARY_PATH=$(cd "$folder" && pwd)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
VRAMP_TEST_DEVICE=cuda:0
export LD_LIBRARY_PATH VRAMP_TEST_DEVICE
exec "$@"
