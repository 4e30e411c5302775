# SPDX-License-Identifier: MIT
"""Passes through a dense model and a mixture of experts."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from ...cache import Stats
from ...source import Checkpoint
from ..model import stats
from .rig import Rig, memory, qwen3_moe, reset_peak_memory, run

SETTLING = 3
# Bytes a second. A PCIe 4 link stays below this.
PCIE_5 = 35e9


def settled(rig: Rig, model: Any) -> Any:
    run(model, rig.tokens(SETTLING, 1))
    return model


def times(rig: Rig, who: str, model: Any, jobs: dict[str, list[torch.Tensor]]) -> dict[str, float]:
    seconds = {}
    for name, inputs in jobs.items():
        run(model, inputs[:1])
        seconds[name] = rig.pass_seconds(model, inputs)
        rig.report.timing(f"{name}: {who}", 1e3 * seconds[name], "ms")
    return seconds


def check_logits(rig: Rig, name: str, actual: torch.Tensor, resident: Any) -> None:
    if not torch.equal(actual.float(), run(resident, rig.tokens(2, 1)).float()):
        rig.report.fail(f"{name}: the paged model's logits are not the resident model's")


def host_budget_of(counters: Stats) -> int:
    """With one tier, weights take none of it."""
    return counters.host_budget_bytes if counters.tiers > 1 else 0


def growth_beyond_budgets(rig: Rig, model: Any, before: int | None) -> float | None:
    """Of the process's peak, in MiB. A GPU's budget is not the process's memory."""
    counters = stats(model)
    budgets = host_budget_of(counters) + (0 if rig.gpu else counters.budget_bytes or 0)
    return None if before is None else (memory("VmHWM") - before - budgets) / 2**20


def report_memory(rig: Rig, name: str, model: Any, total: int, before: int | None) -> None:
    counters, figure = stats(model), rig.report.figure
    figure(f"{name}: peak in the device tier", 100 * counters.peak_device_bytes / total, "%")
    figure(f"{name}: host budget", 100 * host_budget_of(counters) / total, "%")
    beyond = growth_beyond_budgets(rig, model, before)
    figure(f"{name}: the process's peak growth, less the budgets", beyond, "MiB")


def dense(rig: Rig) -> None:
    report, checkpoint = rig.report, rig.dense_checkpoint()
    total, link = Checkpoint(checkpoint).bytes, rig.link_speed()
    length = 8192 if rig.gpu and not rig.quick else 16
    token, prompt = "dense, 1 token", f"dense, {length} tokens"
    jobs = {token: rig.tokens(2 if rig.quick else 16, 1), prompt: rig.tokens(3, length)}
    report.figure("dense: model", total / 1e9, "GB")
    report.timing("link, from pinned memory", link / 1e9, "GB/s")

    before = reset_peak_memory()
    model = settled(rig, rig.paged(checkpoint, "50%"))
    uploaded = stats(model).bytes_uploaded
    run(model, jobs[token])
    moved = (stats(model).bytes_uploaded - uploaded) / len(jobs[token])
    report.figure("dense: uploaded for each token", 100 * moved / total, "%")
    report_memory(rig, "dense", model, total, before)
    paged, logits = times(rig, "vramp", model, jobs), run(model, rig.tokens(2, 1))
    del model
    rig.free()

    model = settled(rig, rig.resident(checkpoint))
    check_logits(rig, "dense", logits, model)
    resident = times(rig, "resident", model, jobs)
    for job in jobs:
        floor = max(resident[job], total / 2 / link)
        report.goal(f"{job}: time over the floor", paged[job] / floor, most=1.1)
    del model
    rig.free()

    whole = times(rig, "vramp at 100%", settled(rig, rig.paged(checkpoint, "100%")), jobs)
    for job in jobs:
        report.goal(f"{job}: at 100%, time over resident", whole[job] / resident[job], most=1.02)
    rig.free()

    peer = times(rig, "accelerate", rig.accelerated(checkpoint), jobs) if rig.gpu else {}
    speedup = peer[token] / paged[token] if peer and link > PCIE_5 else None
    report.goal(f"{token}: speed over accelerate's, on PCIe 5", speedup, least=4)


def decoding_tokens(rig: Rig) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """To fill the pools with, and to time."""
    tokens = rig.tokens(8 if rig.quick else 512, 1)
    return tokens[: len(tokens) // 2], tokens[len(tokens) // 2 :]


def accelerate_seconds(
    rig: Rig, checkpoint: Path, name: str, tokens: list[torch.Tensor]
) -> float | None:
    """It moves the same bytes for any token, so a few tell its time."""
    if not rig.gpu:
        return None
    return times(rig, "accelerate", rig.accelerated(checkpoint), {name: tokens[:8]})[name]


def moe(rig: Rig) -> None:
    config = qwen3_moe(rig.narrowing, rig.moe_layers)
    report, checkpoint = rig.report, rig.checkpoint("qwen3-moe", config)
    warming, decoding = decoding_tokens(rig)
    total, count = Checkpoint(checkpoint).bytes, len(decoding)
    report.figure("moe: model", total / 1e9, "GB")

    before = reset_peak_memory()
    model = rig.paged(checkpoint, "50%")
    run(model, warming)
    start = stats(model)
    paged = rig.pass_seconds(model, decoding)
    end = stats(model)
    name = f"moe, each of {count} tokens"
    report.timing(f"{name}: vramp", 1e3 * paged, "ms")
    moved = (end.bytes_uploaded - start.bytes_uploaded) / count
    # By bytes, since a token's row of the embedding is a miss too.
    expert = 3 * config.hidden_size * config.moe_intermediate_size * model.dtype.itemsize
    chosen = config.num_hidden_layers * config.num_experts_per_tok * expert
    report.figure("moe: experts' hit rate", 100 - 100 * moved / chosen, "%")
    report.figure("moe: uploaded for each token", 100 * moved / total, "%")
    report_memory(rig, "moe", model, total, before)
    logits = run(model, rig.tokens(2, 1))
    del model
    rig.free()

    model = settled(rig, rig.resident(checkpoint))
    check_logits(rig, "moe", logits, model)
    report.timing(f"{name}: resident", 1e3 * rig.pass_seconds(model, decoding[:32]), "ms")
    del model
    rig.free()

    peer = accelerate_seconds(rig, checkpoint, name, decoding)
    report.goal(f"{name}: speed over accelerate's", peer and peer / paged, least=10)
