# SPDX-License-Identifier: MIT
"""One of the two ranks of test_distributed.py: two_ranks.py RANK MEETING_FILE CHECKPOINT."""

import copy
import sys

import torch
import transformers as tf

import vramp
from models import CAUSAL, Chain, assert_paged, assert_same, generate, weight_bytes


def main(rank, meeting, folder):
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    ids = torch.arange(2, 9)[None]

    def options():
        return {"distributed_config": tf.DistributedConfig(tp_size=2), "use_kernels": False}

    reference = CAUSAL.from_pretrained(folder, **options())
    expected = generate(reference, input_ids=ids)
    # With no scratch folder, each rank's rows and columns can only come straight from the files.
    loaded = vramp.torch.from_pretrained(
        CAUSAL, folder, "50%", device="host", scratch="/nonexistent", **options()
    )
    offloaded = vramp.torch.offload(reference, "50%", device="host")
    for model in (loaded, offloaded):
        assert_same(generate(model, input_ids=ids), expected)
        assert_paged(model)
        assert vramp.torch.stats(model).budget_bytes < 0.3 * weight_bytes(model)
        assert vramp.torch.stats(model).device_pinned_bytes > 0
    data_parallel(rank)
    torch.distributed.destroy_process_group()


def data_parallel(rank):
    """Each rank begins with weights of its own, and DDP must replace them with the first's."""
    torch.manual_seed(rank)
    module = Chain().requires_grad_(False)
    module.scale = torch.nn.Parameter(torch.randn(8, 8, dtype=torch.float64), False)  # sent alone
    module.layers[0].bias.requires_grad_()
    models = [copy.deepcopy(module), vramp.torch.offload(module, "20%", device="host")]
    x = torch.randn(3, module.layers[0].in_features)
    for model in models:
        wrapped = torch.nn.parallel.DistributedDataParallel(model)
        optimiser = torch.optim.SGD([model.layers[0].bias], 0.1)
        for _ in range(3):
            wrapped(x).square().mean().backward()
            optimiser.step()
    assert_same(models[1].state_dict(), models[0].state_dict())
    assert_paged(models[1])


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
