# SPDX-License-Identifier: MIT
"""Turning a paged parameter into a plain one over its pinned page, and back.

The Python object stays the same, so ties, optimisers and lists of parameters remain valid.

No write is lost, because only a pinned page can be written to, the weight itself keeps the pin, and
it lets go only when nothing can write any more and the bytes are still those that were loaded.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from functools import partial
from typing import ClassVar

import torch

from .pin import Pin
from .tensor import PagedTensor, Weight

_OF_A_WRAPPER = ("_weight", "_meta")


class Member:
    """A parameter of a paged model; for a distributed one, its local part."""

    # By the id() of the tensor, since swap_tensors() refuses one that has a weak reference.
    of: ClassVar[weakref.WeakValueDictionary[int, Member]] = weakref.WeakValueDictionary()

    def __init__(self, tensor: PagedTensor) -> None:
        self.tensor: torch.Tensor = tensor
        self.weight: Weight = tensor._weight
        self.meta = tensor._meta

    def move_into(self, tensor: torch.Tensor) -> None:
        """Makes the model's own object stand for the weight."""
        become(tensor, self.tensor)
        self.tensor = tensor
        self.of[id(tensor)] = self

    @property
    def is_resident(self) -> bool:
        return type(self.tensor) is not PagedTensor

    @property
    def is_intact(self) -> bool:
        """Whether it is still its page, as it is not once its `.data` is assigned or swapped."""
        tensor, pin = self.tensor, self.weight.pin
        if type(tensor) is PagedTensor:
            is_over_it = tensor._weight is self.weight and not tensor.storage_offset()
        elif pin and type(tensor) in (torch.Tensor, torch.nn.Parameter):
            is_over_it = tensor.layout == torch.strided and tensor.device == pin.device
            is_over_it = is_over_it and (tensor.data_ptr() == pin.address or not tensor.numel())
        else:
            return False
        return is_over_it and _form(tensor) == _form(self.meta)

    @property
    def is_free(self) -> bool:
        """Whether no graph, view, array or hook is bound to what the parameter is now."""
        tensor, array = self.tensor, self.weight.array_owner()
        hooks = tensor._backward_hooks or tensor._post_accumulate_grad_hooks
        return tensor._use_count() == 1 and not hooks and not array and self.weight.copy is None

    @torch.inference_mode(False)
    def promote(self, hold: object, address: int) -> None:
        """Does nothing unless it is free."""
        if not isinstance(self.tensor, PagedTensor) or not self.is_intact:
            return
        pin = self.weight.pin or Pin(self.weight, hold, address)
        plain = self.tensor.at(pin, address)
        if isinstance(self.tensor, torch.nn.Parameter):
            plain = torch.Tensor._make_subclass(torch.nn.Parameter, plain)
        before, self.weight.pin = self.weight.pin, pin
        if not (self.is_free and self._try_to_become(plain)):
            self.weight.pin = before

    @torch.inference_mode(False)
    def demote(self) -> None:
        """Likewise, and nothing if it was written to or still can be."""
        pin = self.weight.pin
        if not (pin and self.is_resident and self.is_intact and self.is_free) or pin.is_in_a_graph:
            return
        other = PagedTensor.over(self.weight, self.meta)
        try:
            # Paged first, so that no thread can begin a write while the bytes are looked at.
            is_closed = self._try_to_become(other) and other._use_count() == 1
            if is_closed and not is_shared(other) and pin.is_as_loaded():
                self.weight.pin = None
        finally:
            if self.weight.pin and not self.is_resident:
                self._try_to_become(other)

    def _try_to_become(self, other: torch.Tensor) -> bool:
        with contextlib.suppress(RuntimeError):  # autocast's cache refers to it
            become(self.tensor, other)
            return True
        return False


def _form(tensor: torch.Tensor) -> tuple[object, ...]:
    strides = tensor.stride() if tensor.numel() else ()
    strides = tuple(step for step, length in zip(strides, tensor.shape, strict=False) if length > 1)
    return tensor.dtype, tensor.shape, strides, tensor.is_conj(), tensor.is_neg()


def become(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """Swaps their values. The gradient, hooks and attributes stay with the first.

    torch.utils.swap_tensors() would refuse the weak references that RNNs keep.
    """
    other.requires_grad_(tensor.requires_grad)
    other.grad = None if tensor.grad is None else tensor.grad.to(other.device)
    steps = [partial(torch._C._swap_tensor_impl, tensor, other)]
    for one, another in ((tensor, other), (other, tensor)):
        attributes = {k: v for k, v in vars(one).items() if k not in _OF_A_WRAPPER}
        attributes |= {k: v for k, v in vars(another).items() if k in _OF_A_WRAPPER}
        steps += [partial(setattr, one, "__class__", type(another))]
        steps += [partial(setattr, one, "__dict__", attributes)]
    for name in ("_backward_hooks", "_post_accumulate_grad_hooks"):
        if (hooks := getattr(tensor, name)) is not None:
            steps += [partial(setattr, tensor, name, hooks)]
    # No Python runs between the steps, so neither Ctrl-C nor a thread can come between.
    list(map(partial.__call__, steps))


def _holders(tensor: torch.Tensor) -> tuple[int, int]:
    storage = tensor.untyped_storage()
    return torch._C._storage_Use_Count(storage._cdata), sys.getrefcount(storage)


_ALONE = _holders(torch.empty(1, device="cpu"))


def is_shared(tensor: torch.Tensor) -> bool:
    """Whether another tensor, an array, a DLPack capsule or a storage object has its memory."""
    return _holders(tensor) != _ALONE
