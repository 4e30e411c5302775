# SPDX-License-Identifier: MIT
"""Measures paged PyTorch models beside resident ones and beside accelerate's offload."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import sys
import tempfile
import traceback
from pathlib import Path

import torch
import transformers

from ... import __version__
from ...device import Device
from ..model import device_name
from . import loading, models
from .report import Report
from .rig import Rig

JOBS = {"dense": models.dense, "moe": models.moe, "hooks": models.hooks, "load": loading.load}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m vramp.torch.bench", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--device", default="auto", help="cuda, cuda:N or host")
    folder = os.environ.get("TMPDIR") or "/var/tmp"
    parser.add_argument("--dir", default=folder, help="on the disk to measure; a GPU's need 35 GB")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the results as JSON")
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the method")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)!r}")

    opened = Device(device_name(arguments.device))
    device = torch.device(opened.name if opened.is_cuda else "cpu")
    versions = {m.__name__: str(m.__version__) for m in (torch, transformers)}
    report = Report(opened.info.description, opened.is_cuda, {"vramp": __version__, **versions})
    print(f"{opened.name}: {report.device}; a % of bytes is of the model's size")
    if opened.is_cuda:
        torch.cuda.set_device(device)
    else:
        print("This is no GPU: the models are narrowed, and no speed is measured.")
    transformers.utils.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory(prefix="vramp-bench-", dir=arguments.dir) as scratch:
        rig = Rig(device, Path(scratch), arguments.quick, report)
        for job in arguments.jobs or JOBS:
            try:
                JOBS[job](rig)
            except Exception as error:  # the other jobs are still worth their time on a GPU
                traceback.print_exc()
                report.failed.append(f"{job}: {error}")
            rig.free()
    if arguments.output:
        arguments.output.write_text(json.dumps(dataclasses.asdict(report), indent=1) + "\n")
    for failure in report.failed:
        print(f"FAILED: {failure}", file=sys.stderr)
    return 1 if report.failed else 0


if __name__ == "__main__":
    sys.exit(main())
