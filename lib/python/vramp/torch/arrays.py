# SPDX-License-Identifier: MIT
"""NumPy arrays of weights that stream, on the host.

An array cannot be kept from writing, since `torch.from_numpy()` ignores the read-only flag, and the
budget cannot pin a page for each. So it gets a copy of the page, and operators read that copy too
until the last array is gone. If it was changed by then, they read it for good.
"""

from __future__ import annotations

import collections
import weakref

import torch

from .pin import Hash, hash_of
from .tensor import PagedTensor, Weight


class _Owner:
    """Lives as long as any array of one weight."""


class ArrayCopies:
    """Those of one pager, under its lock."""

    def __init__(self) -> None:
        self._as_loaded: weakref.WeakKeyDictionary[Weight, Hash] = weakref.WeakKeyDictionary()
        self._ended: collections.deque[weakref.ref[Weight]] = collections.deque()

    def begin(self, weight: Weight) -> tuple[object, int]:
        """An owner for the array, and the address of the weight's bytes."""
        if (owner := weight.array_owner()) is None:
            owner = _Owner()
            weight.array_owner = weakref.ref(owner)
            weakref.finalize(owner, self._ended.append, weakref.ref(weight))
        self.settle()
        if weight.pin:
            return owner, weight.pin.address
        if weight.copy is None:
            page = torch.empty(weight.size // 4, dtype=torch.int32, device="meta")
            copy = PagedTensor.over(weight, page).clone()
            self._as_loaded[weight], weight.copy = hash_of(copy), copy
        return owner, weight.copy.data_ptr()

    def settle(self) -> None:
        """Not as an array dies, or a loop over a weight's rows would copy all of it for each."""
        while self._ended:
            weight = self._ended.popleft()()
            if weight is None or weight.copy is None or weight.array_owner():
                continue
            if hash_of(weight.copy) == self._as_loaded[weight]:
                weight.copy = None
