// SPDX-License-Identifier: MIT
/* Every kernel of the tree, compiled for the CPU. */
#include "tests/fake-cuda/kernel.h"

#include "tests/gpu/copy.cu"
