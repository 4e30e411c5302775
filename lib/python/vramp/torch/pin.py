# SPDX-License-Identifier: MIT
"""A page that plain tensors may write to, and telling whether they have.

PyTorch sees no write through `.data`, NumPy, DLPack or a pointer, so the bytes themselves decide.
"""

from __future__ import annotations

import functools
import os
import weakref
from typing import ClassVar

import torch

from . import capture
from .tensor import Weight, tensor_at

Hash = list[list[int]]

_BLOCK_WORDS = 1 << 18


class Pin:
    """Keeps a weight's page in its place."""

    alive: ClassVar[weakref.WeakValueDictionary[int, Pin]] = weakref.WeakValueDictionary()

    def __init__(self, weight: Weight, hold: object, address: int) -> None:
        self.address, self.size = address, weight.size
        self.device, self._dlpack_device = weight.pager.device, weight.pager.dlpack_device
        # Nobody tells us which streams use a resident weight, so its pin outlasts them all.
        capture.at_death(self, _release, self.device, [weight.definition, hold])
        self._as_loaded = self._hash()
        self._since = capture.now()
        self.alive[id(self)] = self

    @property
    def is_in_a_graph(self) -> bool:
        """Or may be: a CUDA graph does not say what it reads."""
        return capture.has_graph_since(self._since)

    def is_as_loaded(self) -> bool:
        synchronize(self.device)
        return self._hash() == self._as_loaded

    def _hash(self) -> Hash:
        shape = (self.size // 4,)
        return hash_of(tensor_at(None, self.address, self._dlpack_device, torch.int32, shape, (1,)))


def hash_of(words: torch.Tensor) -> Hash:
    """Two multilinear hashes of each block, with random keys, computed where the bytes lie.

    Any change to a block's 32-bit words moves sum(key * word) mod 2^64 for all but 2^-33 of the
    keys. So whatever the change, both sums miss it with a chance of at most 2^-66.
    """
    keys, sums = _keys(words.device)[:, : len(words)], []
    room = torch.empty_like(keys)  # new memory for each block would take most of the time
    for block in words.split(_BLOCK_WORDS):
        sums.append(room[:, : len(block)].copy_(block).mul_(keys[:, : len(block)]).sum(1))
    return torch.stack(sums).tolist()


@functools.cache
def _keys(device: torch.device) -> torch.Tensor:
    """Not from PyTorch's generator, whose sequence is the program's."""
    noise = bytearray(os.urandom(2 * 8 * _BLOCK_WORDS))
    return torch.frombuffer(noise, dtype=torch.int64).view(2, -1).to(device)


def synchronize(device: torch.device) -> None:
    if device.type == "cuda" and not torch.cuda._is_in_bad_fork():
        torch.cuda.synchronize(device)


def _release(device: torch.device, held: list[object]) -> None:
    """The hold goes before the definition, since a page that is held cannot be forgotten."""
    synchronize(device)
    while held:
        held.pop()
