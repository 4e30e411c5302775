// SPDX-License-Identifier: MIT
/* Takes the CUDA back end's place in a build without cuda.h, to say why there is none. */
#include "drv/backend.h"

const struct backend cuda_backend = {
	.name = "cuda",
	.absent = "this vramp was built without CUDA: install NVIDIA's cuda.h and configure again, "
		  "with --with-cuda=DIR if it is not found",
};
