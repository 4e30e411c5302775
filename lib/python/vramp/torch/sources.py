# SPDX-License-Identifier: MIT
"""Where each parameter's page is loaded from: bytes that nothing else can change."""

from __future__ import annotations

import ctypes
import os
import tempfile
from pathlib import Path

import torch

from ..sizes import align_up
from ..source import Extent, File, Memory
from .deferred import Deferred
from .layout import Layout
from .resident import is_shared

Folder = str | os.PathLike[str]

_BLOCK = 4096


def meta_of(tensor: torch.Tensor) -> torch.Tensor:
    strided = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
    return torch.empty_like(strided)  # closes any gaps


def _dense(tensor: torch.Tensor, meta: torch.Tensor, copy: bool = False) -> torch.Tensor:
    """On the host, with the strides of `meta`: they decide which kernels run."""
    is_plain = tensor.is_cpu and not (tensor.is_conj() or tensor.is_neg())
    if is_plain and tensor.stride() == meta.stride() and not copy:
        return tensor.detach()
    return torch.empty_like(meta, device="cpu").copy_(tensor.detach())


def _convert(tensors: dict[str, torch.Tensor], folder: Folder | None) -> dict[str, Layout]:
    """Computes one tensor at a time into a file, which has no name once it is open."""
    places = {}
    # /tmp is often memory, which would make this the full copy that paging avoids.
    folder = folder or os.environ.get("TMPDIR") or "/var/tmp"
    with tempfile.NamedTemporaryFile(prefix="vramp-", dir=folder) as output:
        for name, given in tensors.items():
            places[name] = output.seek(align_up(output.tell(), _BLOCK))
            tensor = given.compute() if isinstance(given, Deferred) else given
            tensor = _dense(tensor, meta_of(given))
            output.write((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))
            del tensor
        output.flush()
        file = File(output.name)
    return {name: [Extent(file, places[name], t.nbytes)] for name, t in tensors.items()}


def _mapped_files() -> dict[range, bytes]:
    """The addresses of each mapping, and its permissions."""
    rows = [line.split() for line in Path("/proc/self/maps").read_bytes().splitlines()]
    return {
        range(*(int(end, 16) for end in row[0].split(b"-"))): row[1] for row in rows if int(row[4])
    }


def sources_of(tensors: dict[str, torch.Tensor], scratch: Folder | None) -> dict[str, Layout]:
    """A write to a source would show in some passes only, so what others can reach is copied.

    Memory that maps a file may be larger than the host's, so its copy goes to a file too.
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
            else:
                unconverted[name] = tensor
        else:
            foreign = not tensor.untyped_storage().resizable()  # NumPy's, a file's or the like
            modes = [mode for file, mode in files.items() if foreign and tensor.data_ptr() in file]
            if modes and (is_shared(tensor) or modes == [b"rw-s"]):
                unconverted[name] = tensor
                continue
            data = _dense(tensor, meta_of(tensor), is_shared(tensor) or (foreign and not modes))
            sources[name] = [Extent(Memory(data.data_ptr(), data.nbytes, data), 0, data.nbytes)]
    return sources | (_convert(unconverted, scratch) if unconverted else {})
