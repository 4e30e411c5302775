# SPDX-License-Identifier: MIT
"""A weight that is stored packed, as the model sees it: a tensor of plain values, with no memory.

Its parts, such as codes and scales, are what is paged. expanding.py runs its operators.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from types import FrameType
from typing import Any, ClassVar, NamedTuple

import torch

from . import private
from .tensor import Unloaded, meta_tensor, no_address, nominal_address, place_of
from .weight import span_of

Parts = dict[str, torch.Tensor]

# Routines make several temporaries of their result's size, so they get so many values at a time.
# On the host that also keeps them in its caches; a GPU needs more to be worth its launches.
_VALUES_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 25}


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
        return max(_VALUES_AT_ONCE[device.type] * self.units // max(self.meta.numel(), 1), 1)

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
        if units <= (step := min(step, most or step)):
            return self._checked(self.expand(fetch(parts)), units)
        values = torch.empty(self._shape(units), dtype=self.meta.dtype, device=device)
        rows = len(self.meta) // self.units
        for start in range(0, units, step):
            stop = min(start + step, units)
            some = self.expand(fetch(self.cut(parts, start, stop, units)))
            values[start * rows : stop * rows] = self._checked(some, stop - start)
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

    def is_aligned(self, view: torch.Tensor) -> bool:
        """Whether the view's first dimension runs through the units as the weight's does."""
        return (
            self.units > 1
            and view.dim() > 1
            and len(view) % self.units == 0
            and len(view) * view.stride(0) * view.element_size() == self.meta.nbytes
            and span_of(view[0])[1] <= view.stride(0) * view.element_size()
        )

    def view_in(self, values: torch.Tensor, view: torch.Tensor, first: int = 0) -> torch.Tensor:
        """That view of the weight, in values that begin with the unit `first`."""
        start = values.storage_offset() * values.element_size()
        start -= first * self.meta.nbytes // self.units
        offset = start // view.element_size() + view.storage_offset()
        if view.dtype != values.dtype:
            values = values.as_strided([values.numel()], [1]).view(view.dtype)
        return values.as_strided(view.shape, view.stride(), offset)

    def aligned_view_in(self, values: torch.Tensor, view: torch.Tensor) -> torch.Tensor:
        """The share of an aligned view that the values of some units have."""
        if values.numel() == self.meta.numel():
            return self.view_in(values, view)
        shape = len(view) * values.numel() // self.meta.numel(), *view.shape[1:]
        return self.view_in(values, view.as_strided(shape, view.stride(), view.storage_offset()))


class PackedTensor(Unloaded):
    goes_first = True
    _recipe: Recipe
    _parts: Callable[[], Parts]
    dispatch: ClassVar[Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]]
    assign: ClassVar[Callable[[PackedTensor, torch.Tensor], None]]

    @staticmethod
    def over(recipe: Recipe, parts: Callable[[], Parts], meta: torch.Tensor) -> PackedTensor:
        """`parts` is a call, since a module that has them may be given others."""
        with torch.inference_mode(False):
            tensor = PackedTensor.like(meta, next(iter(parts().values())).device)
        tensor._recipe, tensor._parts = recipe, parts
        private.forbid_pointer(torch.Tensor.untyped_storage(tensor), no_address(recipe.name))
        return tensor

    def viewed_as(self, meta: torch.Tensor) -> PackedTensor:
        return PackedTensor.over(self._recipe, self._parts, meta)

    def _become(self, value: torch.Tensor) -> None:
        is_same = isinstance(value, PackedTensor) and value._recipe is self._recipe
        if not (is_same and place_of(value) == place_of(self)):
            PackedTensor.assign(self, value)

    def _address_for(self, caller: FrameType) -> int:
        if private.only_compares_addresses(caller.f_globals.get("__name__"), self.is_cpu):
            return nominal_address(self._recipe) + span_of(self._meta)[0]
        if (address := Unloaded.address_in(self, caller)) is None:
            raise RuntimeError(no_address(self._recipe.name))
        return address

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return PackedTensor.dispatch(func, args, kwargs or {})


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
        Recipe(name, meta, expand, units, shared, on_the_host), parts.copy, meta
    )
