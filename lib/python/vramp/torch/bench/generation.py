# SPDX-License-Identifier: MIT
"""`generate()` on paged models, which must give the resident ones' tokens."""

from __future__ import annotations

from typing import Any

import torch

from .rig import Rig, llama, qwen3_moe


def continuation(rig: Rig, model: Any) -> torch.Tensor:
    """Greedy: the logits of random weights are so even that sampling would hide wrong ones."""
    prompts = torch.cat(rig.tokens(2, 8)) % model.config.vocab_size
    count = 4 if rig.quick else 64
    tokens: torch.Tensor = model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        min_new_tokens=count,
        max_new_tokens=count,
        do_sample=False,
        pad_token_id=0,
    )
    return tokens[:, -count:].cpu()


def generate(rig: Rig) -> None:
    """With few layers, since this measures no speed."""
    for name, config in (("dense", llama(rig.narrowing, 4)), ("moe", qwen3_moe(rig.narrowing, 2))):
        checkpoint = rig.checkpoint(f"generate-{name}", config)
        expected = continuation(rig, rig.resident(checkpoint))
        wrong = int((continuation(rig, rig.paged(checkpoint, "50%")) != expected).sum())
        label = f"generate, {name}: wrong tokens of {expected.numel()}"
        rig.report.limit(label, wrong, "tokens", 0)
        if wrong:
            rig.report.fail(f"the paged {name} model's tokens are not the resident model's")
        rig.free()
