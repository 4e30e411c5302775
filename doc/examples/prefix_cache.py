# SPDX-License-Identifier: MIT
"""Saves a prompt's KV blocks in a folder, so that a later process need not compute them again.

    python prefix_cache.py openai-community/gpt2 /tmp/kv "a prompt of more than 16 tokens ..."

Run it twice, or with prompts that start alike. It suits models whose only state is keys and values.
The folder belongs to one checkpoint, and is refused once that has changed.
"""

from __future__ import annotations

import argparse
import inspect
import os
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import vramp

BLOCK = 16  # tokens


def block_keys(tokens: list[int]) -> list[int]:
    """A block's keys and values depend on every token before it, and so does its hash."""
    keys = [0]
    # The last token is left out: generating starts from its logits.
    for end in range(BLOCK, len(tokens), BLOCK):
        keys.append(vramp.key_from(f"{keys[-1]} {tokens[end - BLOCK : end]}"))
    return keys[1:]


def tensors_of(past: Any) -> list[torch.Tensor]:
    """Each is [batch, head, token, feature]."""
    return [tensor for layer in past.layers for tensor in (layer.keys, layer.values)]


def given(model: Any, past: Any) -> dict[str, Any]:
    """transformers has renamed this argument, and ignores one that it does not know."""
    known = inspect.signature(model.forward).parameters
    return {"cache" if "cache" in known else "past_key_values": past}


def item(key: int, tensors: list[torch.Tensor], block: int) -> vramp.Item:
    """One page for all layers. The slices are not copied: each head's part becomes a span."""
    slices = [tensor[:, :, block * BLOCK : (block + 1) * BLOCK] for tensor in tensors]
    return vramp.Item(key, slices, page_bytes=sum(part.nbytes for part in slices))


def restore(store: vramp.Cache, model: Any, keys: list[int]) -> Any:
    """The longest stored prefix. A corrupt block ends it, as a missing one does."""
    sample, past = DynamicCache(), DynamicCache()
    model(torch.zeros(1, 1, dtype=torch.long, device=model.device), **given(model, sample))
    if not sample.get_seq_length():
        raise ValueError(f"{type(model).__name__} does not keep its state as keys and values")
    tensors = [t.new_empty(*t.shape[:2], len(keys) * BLOCK, t.shape[3]) for t in tensors_of(sample)]
    items = (item(key, tensors, block) for block, key in enumerate(keys))
    found = store.get(items, chain=True).wait(check=False).prefix
    if found:
        for layer in range(len(sample.layers)):
            past.update(*(t[:, :, : found * BLOCK] for t in tensors[2 * layer :][:2]), layer)
    return past


@torch.no_grad()
def generate(store: vramp.Cache, model: Any, tokens: list[int], count: int) -> list[int]:
    keys, ids = block_keys(tokens), torch.tensor([tokens], device=model.device)
    past = restore(store, model, keys)
    restored = past.get_seq_length() // BLOCK
    print(f"restored {restored} of {len(keys)} blocks")

    # A block at a time, so that it rounds alike however much was restored.
    for block in range(restored, len(keys)):
        model(ids[:, block * BLOCK : (block + 1) * BLOCK], **given(model, past))
    new = [item(keys[block], tensors_of(past), block) for block in range(restored, len(keys))]
    # Discardable, so that a full store makes room, from the tail of the chain that the get named.
    # It runs beside the generating.
    saving = store.put(new, discardable=True)

    output = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=count,
        do_sample=False,
        **given(model, past),
    )
    print(f"saved {saving.wait(check=False).statuses.count(0)} blocks")
    return list(output[0, len(tokens) :].tolist())


def checkpoint_of(name: str) -> str:
    """A hub name stands only for safetensors, and its folder for pickled weights too."""
    config = None if os.path.isdir(name) else try_to_load_from_cache(name, "config.json")
    return os.path.dirname(config) if isinstance(config, str) else name


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Generates text, with a prefix cache on disk.")
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument("store", help="a folder, or a redis:// URL")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20, help="how many to generate")
    options = parser.parse_args(arguments)

    device = "cuda:0" if torch.cuda.is_available() else "cpu"
    model = AutoModelForCausalLM.from_pretrained(options.model).to(device)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    with vramp.Cache(
        "host" if device == "cpu" else device,
        budget=0,  # the KV cache is PyTorch's memory
        store=options.store,
        store_namespace=vramp.namespace(checkpoint_of(options.model), str(model.dtype), BLOCK),
    ) as store:
        tokens = generate(store, model, tokenizer.encode(options.prompt), options.tokens)
    print(tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
