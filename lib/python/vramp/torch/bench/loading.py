# SPDX-License-Identifier: MIT
"""A whole checkpoint from its files to tensors on the device."""

from __future__ import annotations

import importlib.util
import os
import statistics
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.dlpack import from_dlpack

from ...cache import Cache
from ...sizes import align_up, padded
from ...source import Checkpoint
from .rig import Rig

Loader = Callable[[list[Path], torch.device], object]
# For one loader. On a slow disk, more rounds would take many minutes and tell no more.
ENOUGH_SECONDS = 20


def with_vramp(files: list[Path], device: torch.device) -> object:
    checkpoint = Checkpoint(files[0].parent)
    budget = align_up(sum(padded(t.extent.bytes) for t in checkpoint.values()), 2 << 20)
    cache = Cache(str(device) if device.type == "cuda" else "host", budget)
    for name, tensor in checkpoint.items():
        cache.define(name, tensor.extent)
    pages = zip(cache.pin(checkpoint, timeout=600), checkpoint.values(), strict=True)
    return [from_dlpack(page.view("bfloat16", tensor.shape)) for page, tensor in pages]


def with_safetensors(files: list[Path], device: torch.device) -> object:
    from safetensors.torch import load_file

    return [load_file(file, str(device)) for file in files]


def with_fastsafetensors(files: list[Path], device: torch.device) -> object:
    from fastsafetensors import fastsafe_open

    with fastsafe_open(filenames=list(map(str, files)), nogds=True, device=str(device)) as opened:
        names = opened.keys()
        return [opened.get_tensor(name).data_ptr() for name in names]


def cool(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            while file.read(16 << 20):
                pass


def seconds(rig: Rig, files: list[Path], load: Loader) -> float:
    """Taking the memory from the driver counts, and giving it back does not."""
    loaded = []
    taken = rig.seconds(lambda: loaded.append(load(files, rig.device)))
    loaded.clear()
    rig.free()
    return taken


def load(rig: Rig) -> None:
    files = sorted(rig.dense_checkpoint().glob("*.safetensors"))
    total = sum(file.stat().st_size for file in files)
    loaders: dict[str, Loader] = {
        "vramp": with_vramp,
        "safetensors": with_safetensors,
        "fastsafetensors": with_fastsafetensors,
    }
    most_rounds = 3 if rig.gpu and not rig.quick else 1
    for state, prepare in (("cold", cool), ("warm", warm)):
        speeds: dict[str, float | None] = dict.fromkeys(loaders)
        for name, loader in loaders.items():
            if importlib.util.find_spec(name):
                rounds: list[float] = []
                while len(rounds) < most_rounds and sum(rounds) < ENOUGH_SECONDS:
                    prepare(files)
                    rounds.append(seconds(rig, files, loader))
                speeds[name] = total / statistics.median(rounds) / 1e9
            rig.report.timing(f"load, {state}: {name}", speeds[name], "GB/s")
        ours = speeds.pop("vramp") or 0
        for name, speed in speeds.items():
            rig.report.goal(f"load, {state}: speed over {name}", speed and ours / speed, least=1)
