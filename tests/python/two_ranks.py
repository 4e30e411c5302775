# SPDX-License-Identifier: MIT
"""One of the two ranks of test_distributed.py: two_ranks.py RANK MEETING_FILE CHECKPOINT."""

import sys

import torch
import transformers as tf

import vramp
from models import CAUSAL, assert_paged, assert_same, generate, weight_bytes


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
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
