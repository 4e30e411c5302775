# SPDX-License-Identifier: MIT
"""Turning a paged parameter into a plain one over its pinned page, and back.

The Python object stays the same, so ties, optimisers and lists of parameters remain valid.
"""

from __future__ import annotations

import torch

from .tensor import PagedTensor, Weight


class Member:
    """A parameter of a paged model; for a distributed one, its local part."""

    def __init__(self, tensor: PagedTensor) -> None:
        self.tensor: torch.Tensor = tensor
        self.weight: Weight = tensor._weight
        self.meta = tensor._meta
        self._as_pinned: tuple[int, int] | None = None

    @property
    def is_resident(self) -> bool:
        return self._as_pinned is not None

    def _state(self) -> tuple[int, int]:
        return self.tensor.data_ptr(), self.tensor._version

    @torch.inference_mode(False)
    def promote(self, pin: object, address: int) -> None:
        """Does nothing while a graph or a view refers to the parameter."""
        assert isinstance(self.tensor, PagedTensor)
        plain = self.tensor.at(pin, address)
        if isinstance(self.tensor, torch.nn.Parameter):
            plain = torch.Tensor._make_subclass(torch.nn.Parameter, plain)
        if self._become(plain):
            self._as_pinned = self._state()

    @torch.inference_mode(False)
    def demote(self) -> None:
        """Does nothing in the same cases, nor if it was written to: the change would be lost."""
        if not self.is_resident or self._state() != self._as_pinned:
            return
        if self._become(PagedTensor.over(self.weight, self.meta)):
            self._as_pinned = None

    def _become(self, other: torch.Tensor) -> bool:
        """torch.utils.swap_tensors(), but for its refusal of the weak references that RNNs keep."""
        tensor = self.tensor
        if tensor._use_count() > 1 or tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
            return False
        other.requires_grad_(tensor.requires_grad)
        other.grad = tensor.grad
        kinds = type(other), type(tensor)
        try:
            torch._C._swap_tensor_impl(tensor, other)
        except RuntimeError:  # autocast's cache refers to it
            return False
        finally:
            # Also if Ctrl-C came in between.
            if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python) == (
                kinds[0] is PagedTensor
            ):
                tensor.__class__, other.__class__ = kinds
        return True
