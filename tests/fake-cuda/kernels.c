// SPDX-License-Identifier: MIT
/* Every kernel of the tree, compiled for the CPU. */
#include "tests/fake-cuda/kernel.h"

#include "drv/cuda/scatter_kernel.cu"
#include "tests/gpu/copy.cu"
#include "tools/stream/busy.cu"
