# SPDX-License-Identifier: MIT
"""A vLLM plug-in for the tests, with the CPU kernels that vLLM's wheel lacks, in PyTorch.

The scheduler, the block manager, the model runner and the connectors remain vLLM's own.
"""

import itertools
import os

import torch


def write_kv(key, value, key_cache, value_cache, slots, *_, **__):
    """The caches are blocks by heads by tokens by channels. A negative slot is padding."""
    (tokens,) = torch.where(slots >= 0)
    block_size = key_cache.shape[2]
    for cache, new in ((key_cache, key), (value_cache, value)):
        cache[slots[tokens] // block_size, :, slots[tokens] % block_size] = new[tokens]


def attend(*, query, key_cache, value_cache, output, scale, sliding_window, **batch):
    block_size = key_cache.shape[2]
    requests = zip(
        itertools.pairwise(batch["query_start_loc"].tolist()),
        batch["seq_lens"].tolist(),
        batch["block_table"].long(),
        strict=False,
    )
    for (start, end), length, blocks in requests:
        if start == end:
            continue
        asking = torch.arange(length - (end - start), length)
        window = sliding_window if sliding_window > 0 else length
        # Blocks before the window have been given to other requests.
        seen = torch.arange(max(0, int(asking[0]) - window + 1), length)
        distance = asking[:, None] - seen
        keys, values = (
            cache[blocks[seen // block_size], :, seen % block_size].transpose(0, 1)[None]
            for cache in (key_cache, value_cache)
        )
        output[start:end] = torch.nn.functional.scaled_dot_product_attention(
            query[start:end].transpose(0, 1)[None],
            keys,
            values,
            (distance >= 0) & (distance < window),
            scale=scale,
            enable_gqa=True,
        )[0].transpose(0, 1)


def attend_to_latents(output, query, cache, scale, block_table, seq_lens):
    """MLA's decode. A token's value is the start of its key."""
    for row, length in enumerate(seq_lens.tolist()):
        blocks = block_table[row, : -(-length // cache.shape[1])].long()
        keys = cache[blocks].flatten(0, 1)[:length]
        output[row] = (query[row] @ keys.T * scale).softmax(-1) @ keys[:, : output.shape[-1]]


def run_experts(output, states, gate_up, down, _, __, shares, chosen, *___):
    """With SiLU, and no biases."""
    gate, up = torch.einsum("th,tkih->tki", states, gate_up[chosen]).chunk(2, -1)
    inner = torch.nn.functional.silu(gate) * up * shares[..., None].to(up.dtype)
    output.copy_(torch.einsum("tki,tkhi->th", inner, down[chosen]))


def step_convolution(inputs, states, weight, bias, activation, slots, *_):
    """One token of each request, with no bias or activation."""
    window = torch.cat([states[slots], inputs[..., None]], -1)
    states[slots] = window[..., 1:].to(states.dtype)
    return (window * weight).sum(-1)


def schedule_ahead():
    """Keeps asynchronous scheduling on, as it is on a GPU."""
    from vllm.platforms.cpu import CpuPlatform

    check = CpuPlatform.check_and_update_config

    def check_and_update_config(config):
        check(config)
        config.scheduler_config.async_scheduling = True

    CpuPlatform.check_and_update_config = staticmethod(check_and_update_config)


def register():
    from vllm import _cpu_ops
    from vllm.model_executor.models import registry

    _cpu_ops.cpu_attn_get_scheduler_metadata = lambda **_: None
    _cpu_ops.cpu_attn_reshape_and_cache = write_kv
    _cpu_ops.cpu_attention_with_kv_cache = attend
    _cpu_ops.mla_decode_kvcache_cpu = attend_to_latents
    _cpu_ops.cpu_fused_moe = run_experts
    _cpu_ops.cpu_prepack_moe_weight = lambda weight, isa: weight.mT.contiguous().mT
    torch.ops._C.init_cpu_memory_env = lambda nodes: None
    torch.ops._C.causal_conv1d_update_cpu_vec = step_convolution
    torch.ops._C.gelu_new = None  # GPT-2 looks it up, and does not call it
    # vLLM inspects a model's class in a new interpreter, to keep CUDA out of this one.
    registry._run_in_subprocess = lambda function: function()
    if os.environ.get("CPU_SHIM_ASYNC_SCHEDULING"):
        schedule_ahead()
