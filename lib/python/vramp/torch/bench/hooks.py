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

from ..choices import BY_PIECE, choose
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


def decoding(rig: Rig, name: str, paged: Any, resident: Any, most: float | None = None) -> None:
    """All that a pass adds is put down to its layers."""
    config, report = paged.config, rig.report
    added, alone = added_and_resident(
        lambda model, token: run(model, [token % config.vocab_size]),
        paged,
        resident,
        rig.tokens(4 if rig.quick else 100, 1),
    )
    each, name = 1e6 / config.num_hidden_layers, f"hooks, {name}"
    report.figure(f"{name}: resident", each * alone, "us")
    if most is None:
        report.figure(f"{name}: added", each * added, "us")
    else:
        report.limit(f"{name}: added", each * added, "us", most)
        report.limit(f"{name}: added, of resident", 100 * added / alone, "%", 10)


def dense(rig: Rig) -> None:
    checkpoint = rig.checkpoint("hooks-dense", llama(NARROWING, rig.dense_layers))
    resident = rig.resident(checkpoint)
    decoding(rig, "a dense layer at 50%", rig.paged(checkpoint, "50%"), resident, 25)
    decoding(rig, "a dense layer at 100%", rig.paged(checkpoint, "100%"), resident)


def experts(rig: Rig) -> None:
    """The resident grouped product pays for unchosen experts too, and batched_mm does not."""
    checkpoint = rig.checkpoint("hooks-moe", qwen3_moe(NARROWING, 2 if rig.quick else 48))
    models = rig.paged(checkpoint, "50%"), rig.resident(checkpoint)
    decoding(rig, "a layer of experts at 50%", *models, 40)
    for model in models:
        model.set_experts_implementation("batched_mm")
    decoding(rig, "the same under batched_mm", *models, 40)


@torch.no_grad()
def prefill(rig: Rig) -> None:
    """Only the layers of experts run, and so narrow that their products do not drown the rest."""
    config = qwen3_moe(NARROWING, 2 if rig.quick else 12)
    config.hidden_size, config.moe_intermediate_size = 16, 8
    checkpoint, generator = rig.checkpoint("prefill", config), torch.Generator().manual_seed(0)
    states = torch.randn(PREFILL, config.hidden_size, generator=generator).bfloat16()
    scores = torch.rand(PREFILL, config.num_experts, generator=generator).bfloat16()
    weights, routes = scores.topk(config.num_experts_per_tok)
    paged = rig.paged(checkpoint, "50%")
    layers = [*range(config.num_hidden_layers)] * (1 if rig.quick else 16)
    added, alone = added_and_resident(
        lambda model, layer: model.model.layers[layer].mlp.experts(states, routes, weights),
        paged,
        rig.resident(checkpoint),
        layers,
    )
    name = f"hooks, experts for {PREFILL} tokens at 50%"
    rig.report.figure(f"{name}: resident", 1e3 * alone, "ms")
    rig.report.limit(f"{name}: added", 1e3 * added, "ms", 1)
    # That figure gains from a sort that a GPU's resident model does not leave to the host.
    leases = [lease_seconds(paged.model.layers[n].mlp.experts.down_proj, routes) for n in layers]
    rig.report.limit(f"{name}: its lease alone", 1e3 * statistics.median(leases), "ms", 1)


def lease_seconds(experts: Any, routes: torch.Tensor) -> float:
    start = time.thread_time()
    choose(experts._weight, routes, BY_PIECE, routes.shape[-1], early=True).wait()
    return time.thread_time() - start


def hooks(rig: Rig) -> None:
    host = Rig(torch.device("cpu"), rig.folder, rig.quick, rig.report)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the calling thread would spin while it waits for the others
    try:
        for part in (dense, experts, prefill):
            part(host)
    finally:
        torch.set_num_threads(threads)
