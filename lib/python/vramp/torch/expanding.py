# SPDX-License-Identifier: MIT
"""Running an operator on packed weights: each is expanded as far as the operator reads it.

This too is below autograd, which so saves the packed weight and expands it again in backward.
"""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

import torch

from .._library import letting_go
from . import deriving, dispatch, handles, pieces, private
from .deferred import Deferred
from .operators import kind_of, written_by
from .packed import PackedTensor, Packing, Parts
from .parts import parts_of
from .pools import again_after_a_change
from .resident import Member
from .tensor import PagedTensor, call_with
from .weight import span_of

if TYPE_CHECKING:
    from .paged import PagedModel


def install() -> None:
    PackedTensor.dispatch, PackedTensor.assign = staticmethod(_dispatch), staticmethod(_assign)


def _packed_in(values: Any) -> list[PackedTensor]:
    return [leaf for leaf in private.tree_leaves(values) if isinstance(leaf, PackedTensor)]


def is_loading(tensor: torch.Tensor) -> bool:
    return any(isinstance(part, Deferred) for _, part in parts_of(tensor))


def _dispatch(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = "view" if func is private.UNSAFE_VIEW else kind_of(func)
    if kind == "view" and isinstance(base := args[0], PackedTensor):
        view = func(base._meta, *args[1:], **kwargs)
        is_one = isinstance(view, torch.Tensor)
        return base.viewed_as(view) if is_one else list(map(base.viewed_as, view))
    if kind == "composite":
        return dispatch.dispatch(func, args, kwargs)
    if kind == "write" and (written := _packed_in(written_by(func, args, kwargs))):
        return _write(func, args, kwargs, written)
    tensors = _packed_in((args, kwargs))
    if is_loading(tensors[0]):
        if kind == "read" and (result := deriving.derive(func, args, kwargs)) is not None:
            return result
    elif rule := pieces.RULES.get(func):
        parts = [part for tensor in tensors for _, part in parts_of(tensor)]
        if (result := again_after_a_change(rule, parts, func, *args)) is not None:
            return result
    values = {id(tensor): expanded(tensor, func) for tensor in tensors}
    return call_with(func, args, kwargs, values)


def _refuse_if_borrowed(packing: Packing) -> None:
    if packing.is_borrowed:
        raise RuntimeError(
            f"{packing.recipe.name} is only a view of its layer's packed parameters, and cannot be "
            "changed: load the model with CompressedTensorsConfig(dequantize=True)"
        )


def _model_of(tensor: PackedTensor) -> PagedModel | None:
    members = filter(None, (Member.of.get(id(part)) for _, part in parts_of(tensor)))
    models = (m for member in members for m in member.weight.pager.models if member in m.members)
    return next(models, None)


@torch.inference_mode(False)
def _unpack(tensor: PackedTensor) -> None:
    """Changes nothing if it fails."""
    packing, model, recipe = tensor._packing, _model_of(tensor), tensor._recipe
    if model and recipe.meta.dim() > 2:
        # While a model's experts change, it has slots of up to three new sizes.
        model.pager.require_room(recipe.name, 3 * recipe.meta.nbytes // recipe.units)
    parts: Parts = {"values": expanded(tensor.viewed_as(recipe.meta), "a change").data}
    with model.pager.locked() if model else contextlib.nullcontext():
        if model:
            model.page(recipe.name, parts["values"])
        packing.recipe, packing.parts = deriving.plain_recipe(recipe.name, recipe.meta), parts.copy


def _write(func: Any, args: Any, kwargs: dict[str, Any], written: list[PackedTensor]) -> Any:
    """A changed weight cannot be packed again, so its values take the place of its parts."""
    views = {}
    for tensor in written:
        _refuse_if_borrowed(packing := tensor._packing)
        if not packing.writes:
            _unpack(tensor)
        packing.writes += 1
        handles.note_a_write(packing)
        views[id(tensor)] = packing.recipe.view_in(packing.parts()["values"], tensor._meta)
    originals = {id(views[id(tensor)]): tensor for tensor in written}
    result = call_with(func, args, kwargs, views)
    return private.tree_map_only(torch.Tensor, lambda t: originals.get(id(t), t), result)


def _assign(tensor: PackedTensor, value: torch.Tensor) -> None:
    _refuse_if_borrowed(tensor._packing)
    model = _model_of(tensor)
    tensor.take_over(value)
    if model:
        model.take_in(tensor)


@letting_go
def expanded(tensor: PackedTensor, func: object) -> torch.Tensor:
    """Its values, outside the budget. The parts are leased together, and only for the expansion."""
    recipe, (start, stop) = tensor._recipe, span_of(tensor._meta)
    if not stop:
        return torch.empty_like(tensor._meta, device=tensor.device)
    unit = recipe.meta.nbytes // recipe.units
    first, last = start // unit, -(-stop // unit)
    parts = recipe.cut(tensor._parts(), first, last, recipe.units)
    fetch = functools.partial(_fetch, func)
    if most := _units_in_a_block(parts, last - first):
        values = recipe.run(parts, last - first, fetch, most)
    else:
        values = recipe.run(fetch(parts), last - first)
    return recipe.view_in(values, tensor._meta, first)


def values_of(tensor: torch.Tensor) -> torch.Tensor:
    """Of a loader's stand-in, or of a part that is itself packed."""
    if isinstance(tensor, PackedTensor):
        return expanded(tensor, "expanding")
    return tensor.compute() if isinstance(tensor, Deferred) else tensor


def _units_in_a_block(parts: Parts, units: int) -> int:
    """Gives 0 if the budget can hold them all at once."""
    paged = [p for p in parts.values() if isinstance(p, PagedTensor) and not p._weight.memory]
    if units == 1 or not paged:
        return 0
    pager, size = paged[0]._weight.pager, sum(part._weight.size for part in paged)
    if size <= pager.room:
        return 0
    for part in paged:
        if part._weight.ranges is None:
            part._weight.ranges = {}
    return max(pager.block_bytes * units // sum(part.nbytes for part in paged), 1)


def _fetch(func: object, parts: Parts) -> Parts:
    plain = dispatch.plain(func, list(parts.values()))
    return dict(zip(parts, map(values_of, plain), strict=True))
