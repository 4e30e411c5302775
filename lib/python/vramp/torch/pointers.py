# SPDX-License-Identifier: MIT
"""Kernels that take a weight's address outside the dispatcher, as Triton's and ctypes' do.

Asking for the address leases the weight until the module's call ends. The lease is a variable of
that call's frame, so modules that ask for none pay nothing, and any module may ask.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import FrameType

import torch

from . import dispatch, expanding, passes, private
from .packed import PackedTensor
from .parts import named_tensors
from .tensor import PagedTensor, Unloaded, tensor_at
from .weight import Weight, span_of

# The layers of transformers' whose kernels never write. Comparing would wait for the device.
_ONLY_READING = ("FP8Linear", "FP8GroupedLinear", "FP8Experts")


def install() -> None:
    Unloaded.address_in = staticmethod(_address_in)


class _Leases:
    """Those of one call."""

    def __init__(self) -> None:
        self.tensors: list[PagedTensor] = []
        self.owners: list[object] = []
        self.watched: set[object] = set()
        self.places: dict[tuple[object, tuple[int, int]], tuple[object, int]] = {}


def _address_in(tensor: torch.Tensor, frame: FrameType | None) -> int | None:
    """Gives None outside any module's call."""
    while frame and frame.f_code not in private.calls:
        frame = frame.f_back
    if not frame:
        return None
    leases = frame.f_locals.setdefault(private.LEASES, _Leases())
    module = frame.f_locals.get("module", frame.f_locals.get("self"))
    if isinstance(tensor, PackedTensor):
        return _address_of_values(leases, tensor)
    assert isinstance(tensor, PagedTensor)
    weight, (start, stop) = key = tensor._weight, span_of(tensor._meta)
    if key not in leases.places:
        # One request for all that the call needs is refused at once if it cannot fit, where a
        # second one would wait for the first.
        wanted = leases.tensors or _of_the_module(module, weight)
        leases.tensors = [*wanted, _alias(tensor)]
        places = dispatch.places_of("a kernel", leases.tensors)
        leases.owners.append(places)
        for each, place in zip(leases.tensors, places, strict=True):
            leases.places.setdefault((each._weight, span_of(each._meta)), place)
    owner, base = leases.places[key]
    is_safe = weight.memory or start == stop or type(module).__name__ in _ONLY_READING
    if not is_safe and key not in leases.watched:
        leases.watched.add(key)
        device = weight.pager.dlpack_device
        data = tensor_at(owner, base + start, device, torch.uint8, (stop - start,), (1,))
        _watch(leases, data, lambda: weight.write(start, data.cpu()))
    return int(base + start)


def _address_of_values(leases: _Leases, tensor: PackedTensor) -> int:
    if (key := (tensor._packing, span_of(tensor._meta))) not in leases.places:
        values = expanding.expanded(tensor, "a kernel")
        leases.places[key] = values, values.data_ptr()
        _watch(leases, values, lambda: tensor.data.copy_(values))
    return leases.places[key][1]


def _watch(leases: _Leases, data: torch.Tensor, keep: Callable[[], object]) -> None:
    """Nothing tells of a write through the address, so the bytes are compared as the call ends."""
    weakref.finalize(leases, _keep_a_write, data, data.clone(), keep)


def _keep_a_write(data: torch.Tensor, before: torch.Tensor, keep: Callable[[], object]) -> None:
    try:
        if not torch.equal(*(t.contiguous().view(-1).view(torch.uint8) for t in (data, before))):
            keep()
    except (OSError, RuntimeError, ValueError) as error:
        passes.fail(error.with_traceback(None))  # whose frames hold the lease


def _alias(tensor: PagedTensor) -> PagedTensor:
    """The module's own object may become a resident one meanwhile."""
    return PagedTensor.over(tensor._weight, tensor._meta)


def _of_the_module(module: object, asked: Weight) -> list[PagedTensor]:
    """A kernel that takes one of a module's own weights usually takes the rest."""
    named = named_tensors(module, recurse=False) if isinstance(module, torch.nn.Module) else ()
    own = [t for _, t in named if isinstance(t, PagedTensor) and not t._weight.stack]
    fits = sum(t._weight.size for t in own) <= asked.pager.room
    return list(map(_alias, own)) if fits and any(t._weight is asked for t in own) else []
