# SPDX-License-Identifier: MIT
"""Kernels that take a weight's address outside the dispatcher, as Triton's and ctypes' do.

Asking for the address leases the weight until the module's call ends. The lease is a variable of
that call's frame, so modules that ask for none pay nothing, and any module may ask.
"""

from __future__ import annotations

import weakref
from types import FrameType

import torch

from . import dispatch, expanding, private
from .packed import PackedTensor
from .parts import named_tensors
from .pin import Hash, hash_of
from .tensor import PagedTensor, Unloaded, tensor_at
from .weight import Weight, span_of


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
    if isinstance(tensor, PackedTensor):
        return _address_of_values(leases, tensor)
    assert isinstance(tensor, PagedTensor)
    weight, span = tensor._weight, span_of(tensor._meta)
    if (weight, span) not in leases.places:
        # One request for all that the call needs is refused at once if it cannot fit, where a
        # second one would wait for the first.
        module = frame.f_locals.get("module", frame.f_locals.get("self"))
        wanted = leases.tensors or _of_the_module(module, weight)
        leases.tensors = [*wanted, _alias(tensor)]
        places = dispatch.places_of("a kernel", leases.tensors)
        leases.owners.append(places)
        for each, place in zip(leases.tensors, places, strict=True):
            leases.places.setdefault((each._weight, span_of(each._meta)), place)
    owner, base = leases.places[weight, span]
    is_trusted = weight.is_written_raw is False or weight.memory or not tensor.numel()
    if not is_trusted and (weight, span) not in leases.watched:
        leases.watched.add((weight, span))
        _watch(leases, weight, owner, base, span)
    return int(base + span[0])


def _address_of_values(leases: _Leases, tensor: PackedTensor) -> int:
    key = packing, _ = tensor._packing, span_of(tensor._meta)
    if key not in leases.places:
        values = expanding.expanded(tensor, "a kernel")
        leases.places[key] = values, values.data_ptr()
        if packing.is_written_raw is not False:
            weakref.finalize(leases, _keep_values, tensor, values, values.clone())
    return leases.places[key][1]


@torch.no_grad()
def _keep_values(tensor: PackedTensor, values: torch.Tensor, before: torch.Tensor) -> None:
    is_written = not torch.equal(
        *(t.contiguous().view(-1).view(torch.uint8) for t in (values, before))
    )
    tensor._packing.is_written_raw = tensor._packing.is_written_raw or is_written
    if is_written:
        tensor.data.copy_(values)


def _alias(tensor: PagedTensor) -> PagedTensor:
    """The module's own object may become a resident one meanwhile."""
    return PagedTensor.over(tensor._weight, tensor._meta)


def _of_the_module(module: object, asked: Weight) -> list[PagedTensor]:
    """A kernel that takes one of a module's own weights usually takes the rest."""
    named = named_tensors(module, recurse=False) if isinstance(module, torch.nn.Module) else ()
    own = [t for _, t in named if isinstance(t, PagedTensor) and not t._weight.stack]
    fits = sum(t._weight.size for t in own) <= asked.pager.room
    return list(map(_alias, own)) if fits and any(t._weight is asked for t in own) else []


def _watch(
    leases: _Leases, weight: Weight, owner: object, base: int, span: tuple[int, int]
) -> None:
    """Looking waits for the device, so it goes on only if the first call wrote to the weight."""
    device, start, size = weight.pager.dlpack_device, span[0], span[1] - span[0]
    data = tensor_at(owner, base + start, device, torch.uint8, (size,), (1,))
    data = data if (start | size) % 4 else data.view(torch.int32)  # which hashes faster
    weakref.finalize(leases, _keep_a_write, weight, start, data, hash_of(data))


def _keep_a_write(weight: Weight, start: int, data: torch.Tensor, before: Hash) -> None:
    is_written = hash_of(data) != before
    weight.is_written_raw = weight.is_written_raw or is_written
    if is_written:
        weight.write(start, data.cpu().view(torch.uint8))
