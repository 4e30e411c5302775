# SPDX-License-Identifier: MIT
"""Turning a paged parameter into a plain one over its pinned page, and back.

The Python object stays the same, so ties, optimisers and lists of parameters remain valid.
"""

from __future__ import annotations

import contextlib
from functools import partial

import torch

from .tensor import PagedTensor, Weight

_STRETCHES = 64


class Member:
    """A parameter of a paged model; for a distributed one, its local part."""

    def __init__(self, tensor: PagedTensor) -> None:
        self.tensor: torch.Tensor = tensor
        self.weight: Weight = tensor._weight
        self.meta = tensor._meta
        self._as_pinned: tuple[int, ...] = ()

    @property
    def is_resident(self) -> bool:
        return type(self.tensor) is not PagedTensor

    @property
    def is_free(self) -> bool:
        """Whether no graph, view or hook is bound to what the parameter is now."""
        tensor = self.tensor
        hooks = tensor._backward_hooks or tensor._post_accumulate_grad_hooks
        return tensor._use_count() == 1 and not hooks

    @torch.inference_mode(False)
    def promote(self, pin: object, address: int) -> None:
        """Does nothing unless it is free."""
        if not isinstance(self.tensor, PagedTensor):
            return
        plain = self.tensor.at(pin, address)
        if isinstance(self.tensor, torch.nn.Parameter):
            plain = torch.Tensor._make_subclass(torch.nn.Parameter, plain)
        self._as_pinned = _state(plain)
        self._become(plain)

    @torch.inference_mode(False)
    def demote(self) -> None:
        """Likewise, and nothing if it was written to: the change would be lost."""
        if self.is_resident and self.is_free and _state(self.tensor) == self._as_pinned:
            self._become(PagedTensor.over(self.weight, self.meta))

    def _become(self, other: torch.Tensor) -> None:
        """torch.utils.swap_tensors(), but for its refusal of the weak references that RNNs keep."""
        tensor = self.tensor
        if not self.is_free:
            return
        other.requires_grad_(tensor.requires_grad)
        other.grad = tensor.grad
        steps = (
            partial(torch._C._swap_tensor_impl, tensor, other),
            partial(setattr, tensor, "__class__", type(other)),
            partial(setattr, other, "__class__", type(tensor)),
        )
        with contextlib.suppress(RuntimeError):  # autocast's cache refers to it
            # No Python runs between the steps, so neither Ctrl-C nor a thread can come between.
            list(map(partial.__call__, steps))


def _state(tensor: torch.Tensor) -> tuple[int, ...]:
    """A change through `.data` leaves the version as it is, so stretches of bytes are summed."""
    data = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
    whole = len(data) - len(data) % (8 * _STRETCHES)
    sums = data[:whole].view(torch.int64).view(_STRETCHES, whole // 8 // _STRETCHES).sum(1)
    return tensor.data_ptr(), tensor._version, hash((*sums.tolist(), *data[whole:].tolist()))
