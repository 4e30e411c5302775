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


class Loan:
    """Lives as long as any array of one weight."""


class Loans:
    """Those of one pager, under its lock."""

    def __init__(self) -> None:
        self._as_loaded: weakref.WeakKeyDictionary[Weight, Hash] = weakref.WeakKeyDictionary()
        self._ended: collections.deque[weakref.ref[Weight]] = collections.deque()

    def begin(self, weight: Weight) -> tuple[object, int]:
        """An owner for the array, and the address of the weight's bytes."""
        if (loan := weight.loan()) is None:
            loan = Loan()
            weight.loan = weakref.ref(loan)
            weakref.finalize(loan, self._ended.append, weakref.ref(weight))
        self.settle()
        if weight.pin:
            return loan, weight.pin.address
        if weight.copy is None:
            page = torch.empty(weight.size // 4, dtype=torch.int32, device="meta")
            copy = PagedTensor.over(weight, page).clone()
            self._as_loaded[weight], weight.copy = hash_of(copy), copy
        return loan, weight.copy.data_ptr()

    def settle(self) -> None:
        """Not as an array dies, or a loop over a weight's rows would copy all of it for each."""
        while self._ended:
            weight = self._ended.popleft()()
            if weight is None or weight.copy is None or weight.loan():
                continue
            if hash_of(weight.copy) == self._as_loaded[weight]:
                weight.copy = None
