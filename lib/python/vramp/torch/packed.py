# SPDX-License-Identifier: MIT
"""A weight that is stored packed, as the model sees it: a tensor of plain values, with no memory.

Its parts, such as codes and scales, are what is paged. expanding.py runs its operators.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any, ClassVar, NamedTuple

import torch

from . import heap, private
from .tensor import Unloaded, meta_tensor, no_address, nominal_address, place_of
from .weight import span_of

Parts = dict[str, torch.Tensor]

# Routines make several temporaries of their result's size, so they get so many values at a time.
# On the host that also keeps them in its caches; a GPU needs more to be worth its launches.
_VALUES_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 25}


def values_at_once(device: torch.device) -> int:
    return _VALUES_AT_ONCE[device.type]


def _as_they_are(parts: Parts) -> Parts:
    return parts


class Recipe(NamedTuple):
    """How parts become values.

    The first dimension has `units` equal runs, and each comes from the same share of every part's
    first dimension, and all of the `shared` parts.
    """

    name: str
    meta: torch.Tensor
    expand: Callable[[Parts], torch.Tensor]
    units: int = 1
    shared: Collection[str] = ()
    on_the_host: bool = False  # wherever the parts are

    def cut(self, parts: Parts, start: int, stop: int, units: int) -> Parts:
        """Takes the parts of `units` units."""
        if stop - start == units:
            return parts
        return {
            name: part
            if name in self.shared
            else part[len(part) * start // units : len(part) * stop // units]
            for name, part in parts.items()
        }

    def units_at_once(self, device: torch.device) -> int:
        return max(values_at_once(device) * self.units // max(self.meta.numel(), 1), 1)

    def run(
        self,
        parts: Parts,
        units: int,
        fetch: Callable[[Parts], Parts] = _as_they_are,
        most: int = 0,
    ) -> torch.Tensor:
        """The values of so many units, from at most `most` at a time."""
        device = next(iter(parts.values())).device
        step = self.units_at_once(device)
        heap.note(self.meta.nbytes * units // self.units, device)
        if units <= (step := min(step, most or step)):
            return self._checked(self.expand(fetch(parts)), units)
        values = torch.empty(self._shape(units), dtype=self.meta.dtype, device=device)
        rows = len(self.meta) // self.units
        for start in range(0, units, step):
            stop = min(start + step, units)
            some = self.expand(fetch(self.cut(parts, start, stop, units)))
            values[start * rows : stop * rows] = self._checked(some, stop - start)
            del some  # it may be the lease itself, and the next may need its room
        return values

    def _shape(self, units: int) -> tuple[int, ...]:
        return (len(self.meta) * units // self.units, *self.meta.shape[1:])

    def _checked(self, values: torch.Tensor, units: int) -> torch.Tensor:
        if values.shape != (shape := self._shape(units)):
            raise ValueError(f"{self.name} expands to {list(values.shape)}, not to {list(shape)}")
        values = values.to(self.meta.dtype)
        if self.meta.is_contiguous():
            return values.contiguous()
        return torch.empty_like(self.meta, device=values.device).copy_(values)

    def units_in(self, view: torch.Tensor) -> int:
        """Into how many equal runs of whole units the view's first dimension can be cut."""
        is_aligned = (
            self.units > 1
            and view.dim() > 1
            and len(view) * view.stride(0) * view.element_size() == self.meta.nbytes
            and span_of(view[0])[1] <= view.stride(0) * view.element_size()
        )
        return math.gcd(len(view), self.units) if is_aligned else 1

    def view_in(self, values: torch.Tensor, view: torch.Tensor, first: int = 0) -> torch.Tensor:
        """That view of the weight, in values that begin with the unit `first`."""
        start = values.storage_offset() * values.element_size()
        start -= first * self.meta.nbytes // self.units
        offset = start // view.element_size() + view.storage_offset()
        if view.dtype != values.dtype:
            values = values.as_strided([values.numel()], [1]).view(view.dtype)
        return values.as_strided(view.shape, view.stride(), offset)

    def aligned_view_in(self, values: torch.Tensor, view: torch.Tensor) -> torch.Tensor:
        """The share of such a view that the values of some units have."""
        if values.numel() == self.meta.numel():
            return self.view_in(values, view)
        shape = len(view) * values.numel() // self.meta.numel(), *view.shape[1:]
        return self.view_in(values, view.as_strided(shape, view.stride(), view.storage_offset()))


class Packing:
    """What a packed weight and its views share."""

    __slots__ = ("__weakref__", "is_borrowed", "parts", "recipe", "writes")

    def __init__(
        self, recipe: Recipe, parts: Callable[[], Parts], is_borrowed: bool = False
    ) -> None:
        """Borrowed parts are a module's own parameters, which may be replaced."""
        self.recipe, self.parts, self.is_borrowed = recipe, parts, is_borrowed
        self.writes = 0


class PackedTensor(Unloaded):
    goes_first = True
    _packing: Packing
    assign: ClassVar[Callable[[PackedTensor, torch.Tensor], None]]

    @classmethod
    def over(cls, packing: Packing, meta: torch.Tensor | None = None) -> PackedTensor:
        recipe, part = packing.recipe, next(iter(packing.parts().values()))
        with torch.inference_mode(False):
            tensor = cls.like(recipe.meta if meta is None else meta, part.device)
        tensor._packing = packing
        private.forbid_pointer(torch.Tensor.untyped_storage(tensor), no_address(recipe.name))
        return tensor

    @property
    def _recipe(self) -> Recipe:
        return self._packing.recipe

    @property
    def _owner(self) -> Packing:
        return self._packing

    def _parts(self) -> Parts:
        return self._packing.parts()

    def viewed_as(self, meta: torch.Tensor) -> PackedTensor:
        return self.over(self._packing, meta)

    def _become(self, value: torch.Tensor) -> None:
        is_alias = isinstance(value, PackedTensor) and value._packing is self._packing
        if not (is_alias and place_of(value) == place_of(self)):
            PackedTensor.assign(self, value)

    def numpy(self, *, force: bool = False) -> Any:
        """A copy, so a write would be lost."""
        array = super().numpy(force=force)
        array.flags.writeable = False
        return array

    def _address_for(self, caller: FrameType) -> int:
        if private.only_compares_addresses(caller.f_globals.get("__name__"), self.is_cpu):
            return nominal_address(self._packing) + span_of(self._meta)[0]
        if (address := Unloaded.address_in(self, caller)) is None:
            raise RuntimeError(no_address(self._recipe.name))
        return address


def packed(
    name: str,
    parts: Parts,
    expand: Callable[[Parts], torch.Tensor],
    shape: tuple[int, ...],
    dtype: torch.dtype,
    units: int = 1,
    shared: Collection[str] = (),
    on_the_host: bool = False,
) -> PackedTensor:
    meta = meta_tensor(tuple(shape), dtype)
    return PackedTensor.over(
        Packing(Recipe(name, meta, expand, units, shared, on_the_host), parts.copy)
    )
