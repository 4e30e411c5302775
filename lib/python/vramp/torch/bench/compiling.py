# SPDX-License-Identifier: MIT
"""Decoding with a mixture of experts under torch.compile."""

from __future__ import annotations

from typing import Any

import torch

from ..model import stats
from .models import SETTLING, accelerate_seconds, decoding_tokens
from .report import Report
from .rig import Rig, qwen3_moe, run


def prepared(rig: Rig, model: Any, warming: list[torch.Tensor]) -> Any:
    if rig.gpu or not rig.quick:  # it takes a minute
        model.compile()
    run(model, warming)
    return model


def compiled(rig: Rig) -> None:
    report = rig.report
    checkpoint = rig.checkpoint("qwen3-moe", qwen3_moe(rig.narrowing, rig.moe_layers))
    (warming, decoding), link = decoding_tokens(rig), rig.link_speed()
    name, seconds, moved = "compiled moe, 1 token", {}, 0.0
    for budget in ("", "100%", "50%"):
        model = rig.paged(checkpoint, budget) if budget else rig.resident(checkpoint)
        model = prepared(rig, model, warming if budget == "50%" else warming[:SETTLING])
        before = stats(model).bytes_uploaded if budget else 0
        seconds[budget] = rig.pass_seconds(model, decoding)
        who = f"vramp at {budget}" if budget else "resident"
        report.timing(f"{name}: {who}", 1e3 * seconds[budget], "ms")
        moved = (stats(model).bytes_uploaded - before) / len(decoding) if budget else 0
        del model
        torch.compiler.reset()  # its graphs refer to the model
        rig.free()
    report.figure(f"{name}: missed at 50%", moved / 1e6, "MB")
    judge(report, name, seconds, moved / link)
    peer = accelerate_seconds(rig, checkpoint, name, decoding)
    report.goal(f"{name}: speed over accelerate's", peer and peer / seconds["50%"], least=50)


def judge(report: Report, name: str, seconds: dict[str, float], on_the_link: float) -> None:
    """A miss is known only once its router has run, so the floor is a sum."""
    goal, resident = report.goal, seconds[""]
    goal(f"{name}: at 100%, time over resident", seconds["100%"] / resident, most=1.01)
    goal(f"{name}: time over the floor", seconds["50%"] / (resident + on_the_link), most=1.15)
