# SPDX-License-Identifier: MIT
"""Tensors that stand for weights and layers in a compiled graph.

A handle is an input of the graph, so layers that differ only in their weights share one. Its
address tells what it stands for, and its bytes are never read.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch

from . import private

_handles: weakref.WeakKeyDictionary[object, torch.Tensor] = weakref.WeakKeyDictionary()
_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def handle_of(owner: object, device: torch.device) -> torch.Tensor:
    if (handle := _handles.get(owner)) is None:
        with private.outside_modes(), torch.inference_mode(False):
            handle = _handles.setdefault(owner, torch.empty(4, dtype=torch.int32, device=device))
        private.mark_as_static(handle)
        _owners[handle.data_ptr()] = owner
    return handle


def has_one(owner: object) -> bool:
    return owner in _handles


def note_a_write(owner: object) -> None:
    """Autograd saves the handle in the weight's place, and must notice as it would for that."""
    if (handle := _handles.get(owner)) is not None:
        torch.autograd.graph.increment_version(handle)


def memory() -> list[torch.Tensor]:
    """That of every handle. While it is kept, no other handle can come to have those addresses."""
    with private.outside_modes():
        return [handle.data for handle in list(_handles.values())]


def renew() -> None:
    """Moves every handle."""
    with private.outside_modes(), torch.inference_mode(False):
        for owner, handle in list(_handles.items()):
            handle.data = torch.empty_like(handle)
            _owners[handle.data_ptr()] = owner


def find_owner(tensor: torch.Tensor) -> object:
    """None, unless it is a handle."""
    return next((owner for owner, handle in list(_handles.items()) if handle is tensor), None)


def owner_of(handle: torch.Tensor) -> Any:
    if (owner := _owners.get(handle.data_ptr())) is None:
        raise RuntimeError(
            "a compiled graph has a paged weight that is gone, or has made a copy of its handle"
        )
    return owner
