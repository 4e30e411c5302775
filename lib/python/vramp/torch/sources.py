# SPDX-License-Identifier: MIT
"""Where each weight's pages are loaded from: bytes that nothing else can change."""

from __future__ import annotations

from pathlib import Path

import torch

from ..source import Extent, Memory
from . import private, progress
from .deferred import Deferred
from .layout import Layout
from .resident import is_unbound
from .scratch import Scratch
from .tensor import become, is_shared


def meta_of(tensor: torch.Tensor) -> torch.Tensor:
    strided = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
    # That closes any gaps, and its first call imports SymPy.
    return strided if strided.is_contiguous() else torch.empty_like(strided)


def dense(tensor: torch.Tensor, copy: bool = False) -> torch.Tensor:
    """On the host, with its strides but no gaps: they decide which kernels run."""
    meta = meta_of(tensor)
    tensor = tensor.compute() if isinstance(tensor, Deferred) else tensor
    is_plain = tensor.is_cpu and not (tensor.is_conj() or tensor.is_neg())
    if is_plain and tensor.stride() == meta.stride() and not copy:
        return tensor.detach()
    return torch.empty_like(meta, device="cpu").copy_(tensor.detach())


def to_scratch(tensor: torch.Tensor, scratch: Scratch) -> Layout:
    return scratch.write(dense(tensor)) if tensor.numel() else []


def _in_memory(data: torch.Tensor) -> Layout:
    return [Extent(Memory(data.data_ptr(), data.nbytes, data), 0, data.nbytes)]


def _mapped_files() -> dict[range, bytes]:
    """The addresses of each mapping, and its permissions."""
    rows = [line.split() for line in Path("/proc/self/maps").read_bytes().splitlines()]
    return {
        range(*(int(end, 16) for end in row[0].split(b"-"))): row[1] for row in rows if int(row[4])
    }


def sources_of(
    tensors: dict[str, torch.Tensor], scratch: Scratch, in_memory: int
) -> dict[str, Layout]:
    """A write to a source would show in some passes only, so what others can reach is copied.

    Memory that maps a file may be larger than the host's, so its copy goes to a file too. So
    does what a loader computes, if it has more than `in_memory` bytes.
    """
    sources: dict[str, Layout] = {}
    unconverted: dict[str, torch.Tensor] = {}
    files = _mapped_files()
    for name, tensor in tensors.items():
        if not tensor.numel():
            sources[name] = []
        elif isinstance(tensor, Deferred):
            if meta_of(tensor).is_contiguous() and (extents := tensor.extents()):
                sources[name] = extents
            elif tensor.nbytes <= in_memory:
                sources[name] = _in_memory(dense(tensor))
            else:
                unconverted[name] = tensor
        else:
            if private.is_view(tensor) and not tensor.requires_grad and is_unbound(tensor):
                become(tensor, tensor.data)  # a loader's buffer may be all that keeps its base
            foreign = not tensor.untyped_storage().resizable()  # NumPy's, a file's or the like
            modes = [mode for file, mode in files.items() if foreign and tensor.data_ptr() in file]
            if modes and (is_shared(tensor) or modes == [b"rw-s"]):
                unconverted[name] = tensor
                continue
            sources[name] = _in_memory(dense(tensor, is_shared(tensor) or (foreign and not modes)))
    total = sum(tensor.nbytes for tensor in unconverted.values())
    with progress.bar("Converting weights", total, lambda: scratch.bytes_written):
        return sources | {name: to_scratch(tensor, scratch) for name, tensor in unconverted.items()}
