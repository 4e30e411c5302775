# SPDX-License-Identifier: MIT
"""What a forked child finds of a paged model: an exception, and no hole in its memory."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import threading
from typing import Any, NoReturn

import torch

from ..sizes import align_up
from . import private
from .pin import Pin
from .resident import Member

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)

_lock = threading.RLock()  # held across the fork
_inherited: list[Pin] = []

# A data loader's worker may well ask for `model.device`.
_PROPERTIES = ("shape", "ndim", "dtype", "device", "layout", "requires_grad", "is_cuda", "is_meta")
_METHODS = ("size", "dim", "numel", "element_size", "is_floating_point", "is_complex", "__len__")
_HARMLESS = (
    *(getattr(torch.Tensor, name).__get__ for name in _PROPERTIES),
    *(getattr(torch.Tensor, name) for name in _METHODS),
)


def refuse() -> NoReturn:
    raise ChildProcessError(
        "a paged model stays with the process that paged it: load it after the fork, or start "
        "processes with 'spawn'"
    )


class Orphan(torch.Tensor):
    """A parameter of the parent's."""

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func not in _HARMLESS:
            refuse()
        with private.without_torch_function():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> NoReturn:
        refuse()


@functools.cache
def watch() -> None:
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_orphan)


def _before_fork() -> None:
    """A child gets none of the cache's memory, but nobody can call back a view or an array of it.

    So on the host it gets the resident pages, which no transfer is aimed at. On a GPU, PyTorch
    raises by itself.
    """
    _lock.acquire()
    pins = [reference() for reference in Pin.alive.valuerefs()]
    _inherited[:] = [pin for pin in pins if pin and pin.device.type == "cpu"]
    _advise(mmap.MADV_DOFORK)


def _after_fork() -> None:
    try:
        _advise(mmap.MADV_DONTFORK)
    finally:
        pins, _inherited[:] = _inherited[:], []
        _lock.release()
    del pins  # only now, since a finaliser may wait


def _advise(advice: int) -> None:
    """Neighbours go in one call, which leaves their huge pages whole."""
    ranges: list[list[int]] = []
    for start, size in sorted((pin.address, pin.size) for pin in _inherited):
        end = align_up(start + size, mmap.PAGESIZE)
        if ranges and start <= ranges[-1][1]:
            ranges[-1][1] = end
        else:
            ranges.append([start - start % mmap.PAGESIZE, end])
    for start, end in ranges:
        _madvise(start, end - start, advice)


def _orphan() -> None:
    global _lock
    _lock = threading.RLock()
    _inherited.clear()
    for member in list(Member.of.values()):
        if member.is_intact:
            member.tensor.__class__ = Orphan
