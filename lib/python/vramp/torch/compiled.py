# SPDX-License-Identifier: MIT
"""The operators by which a compiled graph reads paged weights. Each runs as it would eagerly."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from .._library import letting_go
from . import handles, passes, private, recipes
from .packed import PackedTensor, Packing
from .paged import PagedModel, model_for
from .tensor import PagedTensor, Unloaded
from .weight import Weight

_LIBRARY = torch.library.Library("vramp", "DEF")


class Opaque(passes.Interposed):
    """A layer that a graph calls as one operator, since it does what no compiler can follow.

    Its result is as its first argument, but `width` wide. With no width it has experts.
    """

    compiles = False

    def __init__(
        self, module: nn.Module, around: passes.Forward, model: PagedModel, width: int | None
    ) -> None:
        super().__init__(module, around, is_unit=True)
        self.model, self._width = weakref.ref(model), width
        self._handle = handles.handle_of(self, model.pager.device)

    def _traced(self, module: nn.Module, args: Any, kwargs: Any) -> Any:
        weights = module.parameters()
        if self._width is None and all(type(weight) is nn.Parameter for weight in weights):
            return super()._traced(module, args, kwargs)
        is_simple = not kwargs and all(isinstance(value, torch.Tensor) for value in args)
        if torch.is_grad_enabled() or not is_simple or self._width == 0:
            return _outside_the_graph(self, args, kwargs)
        return call(self._handle, list(args), self._width or args[0].shape[-1])


@private.without_compiler
def _outside_the_graph(layer: Opaque, args: Any, kwargs: Any) -> Any:
    return layer(*args, **kwargs)


def _call(handle: torch.Tensor, args: list[torch.Tensor], width: int) -> torch.Tensor:
    layer = handles.owner_of(handle)
    result = passes.in_a_graph(layer.model(), id(layer), layer, *args)
    return _as_promised(result, args[0].dtype, None)


def _traced_call(handle: torch.Tensor, args: list[torch.Tensor], width: int) -> torch.Tensor:
    return args[0].new_empty(*args[0].shape[:-1], width)


def view_of(owner: Any, meta: torch.Tensor) -> Unloaded:
    return (PackedTensor if isinstance(owner, Packing) else PagedTensor).over(owner, meta)


def _read(text: str, tensors: list[torch.Tensor], symbols: list[int]) -> torch.Tensor:
    recipe = recipes.parse(text)
    owners = [handles.owner_of(tensors[index]) for index in recipe.weights]
    owner = owners[0]
    model = (
        owner.model() if type(owner) is Weight else model_for(next(iter(owner.parts().values())))
    )
    return passes.in_a_graph(model, (text, id(owner)), _run, recipe, owners, tensors, symbols)


@letting_go
def _run(
    recipe: recipes.Recipe, owners: list[Any], tensors: list[Any], symbols: list[int]
) -> torch.Tensor:
    weights = list(zip(recipe.weights, owners, recipe.metas(symbols), strict=True))
    result = None
    if recipe.is_pure and not (symbols or private.dispatch_modes() or private.function_modes()):
        places = []
        for index, owner, meta in weights:
            if type(owner) is not Weight or not (place := owner.place_at_hand()):
                break
            places.append(place)
            tensors[index] = owner.pager.plain(meta, place[1])
        else:
            result = recipe.call(tensors)
        places, place = [], None  # the other way takes its own lease
    if result is None:
        for index, owner, meta in weights:
            tensors[index] = view_of(owner, meta)
        result = recipe.call(tensors)
    return _as_promised(result, recipe.dtype, recipe.order)


def _traced_read(text: str, tensors: list[torch.Tensor], symbols: list[Any]) -> torch.Tensor:
    recipe = recipes.parse(text)
    blanks = list(tensors)
    for index, form in zip(recipe.weights, recipe.forms(symbols), strict=True):
        blanks[index] = recipes.blank(tensors[index], *form)
    return _dense(recipe.call(blanks), recipe.dtype, recipe.order)


def _dense(like: torch.Tensor, dtype: torch.dtype, order: list[int] | None) -> torch.Tensor:
    order = order or list(range(like.dim()))
    return torch.empty_permuted(like.shape, order, dtype=dtype, device=like.device)


def _as_promised(result: torch.Tensor, dtype: torch.dtype, order: list[int] | None) -> torch.Tensor:
    """The graph takes the result for plain memory of its own, with its dimensions in that order."""
    is_own = type(result) is torch.Tensor and not result.storage_offset()
    is_own = is_own and (result.permute(order) if order else result).is_contiguous()
    return (
        result if is_own and result.dtype is dtype else _dense(result, dtype, order).copy_(result)
    )


def _define(name: str, schema: str, run: Any, trace: Any, waits: bool) -> Callable[..., Any]:
    """A CUDA graph ends before an operator that may wait for the device, and another follows."""
    tags = [torch.Tag.flexible_layout, *[torch.Tag.cudagraph_unsafe] * waits]
    _LIBRARY.define(f"{name}({schema}) -> Tensor", tags=tags)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"vramp::{name}", trace, lib=_LIBRARY)
    private.never_compile(run)
    defined: Callable[..., Any] = getattr(torch.ops.vramp, name).default
    return defined


_READ = "str recipe, Tensor[] tensors, SymInt[] symbols"
read = _define("read", _READ, _read, _traced_read, False)
read_outside = _define("read_outside", _READ, _read, _traced_read, True)
call = _define("call", "Tensor layer, Tensor[] args, SymInt width", _call, _traced_call, True)
