# SPDX-License-Identifier: MIT
"""The time that paging adds to the calling thread.

It does not depend on the weights' sizes, so narrow models on the host show it. The paged and the
resident model take turns, and the median of their differences leaves out the noise.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .rig import Rig, llama, qwen3_moe, run

NARROWING = 32
PREFILL = 8192


def added_and_resident(
    work: Callable[[Any, Any], object], paged: Any, resident: Any, cases: Sequence[Any]
) -> tuple[float, float]:
    """Seconds for a case. The first quarter of them only warm up."""
    added, alone = [], []
    for number, case in enumerate(cases):
        spent = {}
        for model in (paged, resident) if number % 2 else (resident, paged):
            start = time.thread_time()
            work(model, case)
            spent[model] = time.thread_time() - start
        added.append(spent[paged] - spent[resident])
        alone.append(spent[resident])
    warming = len(cases) // 4
    return statistics.median(added[warming:]), statistics.median(alone[warming:])


def decoding(rig: Rig, name: str, config: Any, budget: str, most: float | None) -> None:
    """All that a pass adds is put down to its layers."""
    checkpoint, report = rig.checkpoint(name, config), rig.report
    added, resident = added_and_resident(
        lambda model, token: run(model, [token % config.vocab_size]),
        rig.paged(checkpoint, budget),
        rig.resident(checkpoint),
        rig.tokens(4 if rig.quick else 100, 1),
    )
    each, label = 1e6 / config.num_hidden_layers, f"hooks, {name} at {budget}"
    if most is None:
        report.figure(f"{label}: added", each * added, "us")
        return
    report.figure(f"hooks, {name}: resident", each * resident, "us")
    report.limit(f"{label}: added", each * added, "us", most)
    report.limit(f"{label}: added, of the resident time", 100 * added / resident, "%", 10)


@torch.no_grad()
def prefill(rig: Rig) -> None:
    """Only the layers of experts run, and so narrow that their products do not drown the rest."""
    config = qwen3_moe(NARROWING, 2 if rig.quick else 12)
    config.hidden_size, config.moe_intermediate_size = 16, 8
    checkpoint, generator = rig.checkpoint("prefill", config), torch.Generator().manual_seed(0)
    states = torch.randn(PREFILL, config.hidden_size, generator=generator).bfloat16()
    scores = torch.rand(PREFILL, config.num_experts, generator=generator).bfloat16()
    weights, routes = scores.topk(config.num_experts_per_tok)
    added, resident = added_and_resident(
        lambda model, layer: model.model.layers[layer].mlp.experts(states, routes, weights),
        rig.paged(checkpoint, "50%"),
        rig.resident(checkpoint),
        [*range(config.num_hidden_layers)] * (1 if rig.quick else 16),
    )
    name = f"hooks, experts for {PREFILL} tokens"
    rig.report.figure(f"{name}: resident", 1e3 * resident, "ms")
    rig.report.limit(f"{name} at 50%: added", 1e3 * added, "ms", 1)


def hooks(rig: Rig) -> None:
    rig, threads = (
        Rig(torch.device("cpu"), rig.folder, rig.quick, rig.report),
        torch.get_num_threads(),
    )
    torch.set_num_threads(1)  # the calling thread would spin while it waits for the others
    try:
        dense = llama(NARROWING, rig.dense_layers)
        decoding(rig, "a dense layer", dense, "50%", 25)
        decoding(rig, "a dense layer", dense, "100%", None)
        decoding(rig, "a layer of experts", qwen3_moe(NARROWING, 2 if rig.quick else 48), "50%", 40)
        prefill(rig)
    finally:
        torch.set_num_threads(threads)
