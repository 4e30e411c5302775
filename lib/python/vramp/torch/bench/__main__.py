# SPDX-License-Identifier: MIT
"""Measures paged PyTorch models beside resident ones and beside other ways to offload."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import transformers

from ... import __version__
from ...device import Device
from ...sizes import parse_size
from ..placement import device_name
from . import compiling, generation, hooks, loading, memory, models, pipeline, quantised
from .forms import FORMS
from .report import Report
from .rig import Rig

JOBS: dict[str, Callable[..., None]] = {
    "generate": generation.generate,
    "dense": models.dense,
    "moe": models.moe,
    "compiled": compiling.compiled,
    "hooks": hooks.hooks,
    "load": loading.load,
    "pipeline": pipeline.pipeline,
    "memory": memory.memory,
    "quantised": quantised.quantised,  # last, since its libraries change PyTorch as they load
}


def some_of(kind: str, known: Iterable[str]) -> dict[str, Any]:
    """The arguments for an option that takes a list."""

    def parse(text: str) -> list[str]:
        if unknown := set(names := text.split(",")) - set(known):
            there = f"there is no {kind} {min(unknown)!r}; there are {', '.join(known)}"
            raise argparse.ArgumentTypeError(there)
        return names

    return {"type": parse, "default": ",".join(known), "metavar": "A,B", "help": "of %(default)s"}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m vramp.torch.bench", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--device", default="auto", help="cuda, cuda:N or host")
    folder = os.environ.get("TMPDIR") or "/var/tmp"
    parser.add_argument("--dir", default=folder, help="on the disk to measure; a GPU's need 40 GB")
    parser.add_argument("--output", type=Path, metavar="FILE", help="save each result, as JSON")
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the method")
    add = parser.add_argument_group("the jobs quantised and pipeline").add_argument
    add("--forms", **some_of("form", FORMS))
    add("--layers", type=int, metavar="N", help="so many, at full width")
    add("--side", type=int, metavar="N", help="of the image; on a GPU, 1024")
    add = parser.add_argument_group("the job memory").add_argument
    add("--limit", type=parse_size, default="3GiB", metavar="SIZE", help="by default %(default)s")
    add("--budget", type=parse_size, metavar="SIZE", help="by default the limit less 768MiB")
    add("--parts", **some_of("part", memory.PARTS))
    add("--contestants", **some_of("contestant", memory.CONTESTANTS))
    cutting = "cut a contestant of memory or pipeline off after so long; by default %(default)s"
    parser.add_argument("--seconds", type=float, default=150, metavar="N", help=cutting)
    return parser


def main(argv: list[str] | None = None) -> int:
    parser = make_parser()
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)!r}")
    if arguments.layers is not None and arguments.layers < 1:
        parser.error("--layers must be at least 1")
    if arguments.side is not None and (arguments.side < 16 or arguments.side % 16):
        parser.error("--side must be a multiple of 16")
    limit, seconds = arguments.limit, arguments.seconds
    budget = limit - memory.RESERVE if arguments.budget is None else arguments.budget
    if not 0 < budget < limit:
        parser.error("--limit must be above the budget, and without --budget above 768MiB")
    contest = memory.Contest(limit, budget, arguments.parts, arguments.contestants, seconds)
    options = {"memory": (contest,), "pipeline": (arguments.side, seconds)}

    opened = Device(device_name(arguments.device))
    device = torch.device(opened.name if opened.is_cuda else "cpu")
    versions = {m.__name__: str(m.__version__) for m in (torch, transformers)}
    jobs = arguments.jobs or list(JOBS)
    report = Report(
        device=opened.info.description,
        gpu=opened.is_cuda,
        quick=arguments.quick,
        versions={"vramp": __version__, **versions},
        unfinished=list(jobs),
        output=arguments.output,
    )
    try:
        report.save()
    except OSError as error:
        parser.error(f"cannot write {arguments.output}: {error.strerror}")
    print(f"{opened.name}: {report.device}; a % of bytes is of the model's size")
    if opened.is_cuda:
        torch.cuda.set_device(device)
    else:
        print(
            "This is no GPU: only hooks and memory take times, and only --layers gives full width."
        )
    transformers.utils.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory(prefix="vramp-bench-", dir=arguments.dir) as scratch:
        rig = Rig(device, Path(scratch), arguments.quick, report, arguments.forms, arguments.layers)
        for job in jobs:
            try:
                JOBS[job](rig, *options.get(job, ()))
            except Exception as error:  # the other jobs are still worth their time on a GPU
                traceback.print_exc()
                report.fail(f"{job}: {error}")
            report.finish(job)
            rig.free()
    for failure in report.failed:
        print(f"FAILED: {failure}", file=sys.stderr)
    return 1 if report.failed else 0


def unwind(number: int, _: object) -> None:
    """So that a contestant is ended, and its cgroup and the checkpoints are removed."""
    signal.signal(number, signal.SIG_IGN)  # timeout(1) sends it twice
    sys.exit(128 + number)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, unwind)
    sys.exit(main())
