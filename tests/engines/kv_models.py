# SPDX-License-Identifier: MIT
"""Small models whose tokens depend on their KV blocks, and engines that offload those."""

import random
import time

from vllm_engine import BLOCK, Engine

PROMPT = random.Random(0).choices(range(256), k=7 * BLOCK + 5)
CACHED = 7 * BLOCK
SHAPE = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,
    "max_position_embeddings": 512,
}
# Two KV groups, of which the first stage of a pipeline has only one.
WINDOWED = {
    "model_type": "qwen2",
    "use_sliding_window": True,
    "sliding_window": 2 * BLOCK,
    "layer_types": ["full_attention"] * 2 + ["sliding_attention"] * 2,
}
RECURRENT = {
    "model_type": "lfm2",
    "layer_types": ["conv", "full_attention"] * 2,
    **dict.fromkeys(("conv_dim", "block_dim", "block_ff_dim"), 128),
}


def write_model(folder, seed=0, model_type="llama", **changes):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(seed)
    config = AutoConfig.for_model(model_type, **SHAPE | changes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def offloading(store=None, **options):
    options |= {"store": str(store)} if store else {}
    transfer = {"kv_connector": "VrampConnector", "kv_role": "kv_both"}
    return {"kv_transfer_config": transfer | {"kv_connector_extra_config": options}}


def small_engine(model, **arguments):
    return Engine(model, skip_tokenizer_init=True, **{"kv_cache_memory_bytes": 4 << 20} | arguments)


def empty_device(llm):
    """Drops vLLM's own prefix cache, and not the connector's."""
    assert llm.reset_prefix_cache()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_until_stored(engine):
    eventually(lambda: not any(engine.on_workers(_unstored_bytes)))


def _unstored_bytes(worker):
    from vramp.vllm.process import worker_cache

    return worker_cache(worker.vllm_config).stats().host_dirty_bytes
