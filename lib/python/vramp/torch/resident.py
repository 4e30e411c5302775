# SPDX-License-Identifier: MIT
"""Turning a paged parameter into a plain one over its pinned page, and back.

The Python object stays the same, so ties, optimisers and lists of parameters remain valid.

No write is lost, because the weight itself keeps the pin, and lets go only when nothing can write
any more and its source has the bytes.
"""

from __future__ import annotations

import contextlib
import warnings
import weakref
from typing import ClassVar

import torch

from . import private
from .parts import is_known_kind, parts_of
from .pin import Pin
from .tensor import PagedTensor, become, is_shared
from .weight import Weight


class Member:
    """A parameter or a buffer of a paged model; for a distributed one, its local part."""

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
    def is_plain(self) -> bool:
        return not isinstance(self.tensor, PagedTensor)

    @property
    def is_intact(self) -> bool:
        """Whether it is still its page, as it is not once its `.data` is assigned or swapped."""
        tensor, pin = self.tensor, self.weight.pin
        if isinstance(tensor, PagedTensor):
            is_over_it = tensor._weight is self.weight and not tensor.storage_offset()
        elif pin and (type(tensor) in (torch.Tensor, torch.nn.Parameter) or is_known_kind(tensor)):
            is_over_it = tensor.layout == torch.strided and tensor.device == pin.device
            is_over_it = is_over_it and (tensor.data_ptr() == pin.address or not tensor.numel())
        else:
            return False
        return is_over_it and _form(tensor) == _form(self.meta)

    @property
    def is_free(self) -> bool:
        """Whether no graph, view, array or hook is bound to what the parameter is now."""
        return is_unbound(self.tensor) and not self._has_a_copy

    @property
    def _has_a_copy(self) -> bool:
        return bool(self.weight.array_owner()) or self.weight.copy is not None

    @property
    def can_leave(self) -> bool:
        """Whether it is resident, and nothing keeps it so."""
        if not self.weight.pin or self.weight.pin.is_in_a_graph or self._has_a_copy:
            return False
        return not self.is_plain or (self.is_free and not is_shared(self.tensor))

    def pin(self, hold: object, address: int) -> None:
        """It stays paged in kind, so a compiled graph that has it stays valid."""
        if not self.is_plain and self.is_intact and not self._has_a_copy:
            self.weight.pin = self.weight.pin or Pin(self.weight, hold, address)

    @torch.inference_mode(False)
    def promote(self, hold: object, address: int) -> None:
        """Does nothing unless it is free."""
        if self.is_plain or not self.is_intact:
            return
        before = self.weight.pin
        self.weight.pin = before or Pin(self.weight, hold, address)
        if not (self.is_free and self._unwrap(self.weight.pin)):
            self.weight.pin = before

    def _unwrap(self, pin: Pin) -> bool:
        assert isinstance(self.tensor, PagedTensor)
        plain = self.tensor.at((self.weight, pin), pin.address)
        if isinstance(self.tensor, torch.nn.Parameter):
            plain = private.make_subclass(torch.nn.Parameter, plain)
        return self._try_to_become(plain)

    @torch.inference_mode(False)
    def wrap(self) -> None:
        """Makes it paged in kind, and leaves it pinned. Not if it could still be written to."""
        if not (self.weight.pin and self.is_plain and self.is_intact and self.is_free):
            return
        other, is_closed = PagedTensor.over(self.weight, self.meta), False
        try:
            is_closed = self._try_to_become(other) and private.use_count(other) == 1
            is_closed = is_closed and not is_shared(other)
        finally:
            if not (is_closed or self.is_plain):
                self._try_to_become(other)

    @torch.inference_mode(False)
    def demote(self) -> None:
        """Likewise, and gives up its pin."""
        pin, was_plain = self.weight.pin, self.is_plain
        if not pin or pin.is_in_a_graph or not self.is_intact or self._has_a_copy:
            return
        try:
            self.wrap()  # first, so that no thread can begin a write while the bytes are looked at
            if not self.is_plain:
                if not pin.is_as_loaded():
                    self.weight.write(0, pin.as_bytes()[: self.weight.nbytes].cpu())
                self.weight.pin = None
        except OSError as error:
            warnings.warn(
                f"{self.weight.name} stays resident, as it was changed: {error}", stacklevel=1
            )
        finally:
            if self.weight.pin and was_plain and not self.is_plain:
                self._unwrap(pin)

    def _try_to_become(self, other: torch.Tensor) -> bool:
        with contextlib.suppress(RuntimeError):  # autocast's cache refers to it
            become(self.tensor, other)
            return True
        return False


def is_unbound(tensor: torch.Tensor) -> bool:
    hooks = (getattr(tensor, name) for name in private.HOOK_TABLES)
    return private.use_count(tensor) == 1 and not any(hooks)


def is_paged(tensor: torch.Tensor) -> bool:
    """Whether its memory is a cache's, resident or not."""
    _, local = next(parts_of(private.local_part(tensor)))
    member = Member.of.get(id(local))
    return isinstance(local, PagedTensor) or (member is not None and member.is_intact)


def _form(tensor: torch.Tensor) -> tuple[object, ...]:
    strides = tensor.stride() if tensor.numel() else ()
    strides = tuple(step for step, length in zip(strides, tensor.shape, strict=False) if length > 1)
    return tensor.dtype, tensor.shape, strides, tensor.is_conj(), tensor.is_neg()
