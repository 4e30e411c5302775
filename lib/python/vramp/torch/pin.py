# SPDX-License-Identifier: MIT
"""A page that plain tensors may write to, and telling whether they have.

PyTorch sees no write through `.data`, NumPy, DLPack or a pointer, so the bytes themselves decide.
"""

from __future__ import annotations

import functools
import os
import threading
import weakref
from typing import ClassVar

import torch

from . import capture, private
from .tensor import tensor_at
from .weight import Weight

Hash = list[list[int]]

_BLOCK_WORDS = 1 << 18

_hashing = threading.Lock()


class Pin:
    """Keeps a weight's page in its place."""

    alive: ClassVar[weakref.WeakValueDictionary[int, Pin]] = weakref.WeakValueDictionary()

    def __init__(self, weight: Weight, hold: object, address: int) -> None:
        self.address, self.size = address, weight.size
        self.device, self._dlpack_device = weight.pager.device, weight.pager.dlpack_device
        # Nobody tells us which streams use a resident weight, so its pin outlasts them all.
        capture.at_death(self, _release, self.device, [weight.page.owner, hold])
        self.pager = weakref.ref(weight.pager)
        self._as_loaded = self._hash()
        self._since = capture.now()
        self.alive[id(self)] = self

    @property
    def is_in_a_graph(self) -> bool:
        """Or may be: a CUDA graph does not say what it reads."""
        renewed = pager.replays.renewed if (pager := self.pager()) else 0
        return any(
            graph.begun > renewed if graph.is_inductors else graph.is_valid
            for graph in capture.graphs_since(self._since)
        )

    def is_as_loaded(self) -> bool:
        synchronize(self.device)
        return self._hash() == self._as_loaded

    def as_bytes(self) -> torch.Tensor:
        return tensor_at(None, self.address, self._dlpack_device, torch.uint8, (self.size,), (1,))

    def _hash(self) -> Hash:
        return hash_of(self.as_bytes().view(torch.int32))


def hash_of(words: torch.Tensor) -> Hash:
    """Two multilinear hashes of each block, with random keys, computed where the bytes lie.

    Any change to a block's 32-bit words moves sum(key * word) mod 2^64 for all but 2^-33 of the
    keys. So whatever the change, both sums miss it with a chance of at most 2^-66.
    """
    with _hashing:
        (keys, room), sums = keys_and_room(words.device), []
        for block in words.split(_BLOCK_WORDS):
            sums.append(room[:, : len(block)].copy_(block).mul_(keys[:, : len(block)]).sum(1))
        return torch.stack(sums).tolist()


@functools.cache
@torch.inference_mode(False)
def keys_and_room(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """The room is kept, since weights are hashed when memory has run out.

    The keys are not from PyTorch's generator, whose sequence is the program's.
    """
    noise = bytearray(os.urandom(2 * 8 * _BLOCK_WORDS))
    keys = torch.frombuffer(noise, dtype=torch.int64).view(2, -1).to(device)
    return keys, torch.empty_like(keys)


def _start_afresh() -> None:
    global _hashing
    _hashing = threading.Lock()


os.register_at_fork(after_in_child=_start_afresh)


def synchronize(device: torch.device) -> None:
    if device.type == "cuda" and not private.is_forked_from_cuda():
        torch.cuda.synchronize(device)


def _release(device: torch.device, held: list[object]) -> None:
    """The hold goes before the definition, since a page that is held cannot be forgotten."""
    synchronize(device)
    while held:
        held.pop()
