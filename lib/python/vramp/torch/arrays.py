# SPDX-License-Identifier: MIT
"""NumPy arrays of weights that stream, on the host.

An array cannot be kept from writing, since `torch.from_numpy()` ignores the read-only flag, and the
budget cannot pin a page for each. So it gets a copy of the page, and operators read that copy too
until the last array is gone. If it was changed by then, it goes to scratch.
"""

from __future__ import annotations

import collections
import warnings
import weakref

import torch

from . import layout
from .pin import Hash, hash_of
from .weight import Weight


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
            copy = torch.zeros(weight.size // 4, dtype=torch.int32, device="cpu")
            layout.read(weight.source, copy.data_ptr())
            self._as_loaded[weight], weight.copy = hash_of(copy), copy
        return owner, weight.copy.data_ptr()

    def settle(self) -> None:
        """Not as an array dies, or a loop over a weight's rows would copy all of it for each."""
        while self._ended:
            weight = self._ended.popleft()()
            if weight is None or weight.copy is None or weight.array_owner():
                continue
            if (as_loaded := self._as_loaded.pop(weight, None)) is None:
                continue  # it is no array's copy
            try:
                if hash_of(weight.copy) != as_loaded:
                    weight.write(0, weight.copy.view(torch.uint8)[: weight.nbytes])
                weight.copy = None
            except OSError as error:
                warnings.warn(f"{weight.name} stays outside the budget: {error}", stacklevel=1)
