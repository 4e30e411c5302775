# SPDX-License-Identifier: MIT
"""The operators by which a compiled graph reads paged weights. Each runs as it would eagerly."""

from __future__ import annotations

import functools
import json
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from . import handles, passes, private
from .packed import PackedTensor, Packing
from .paged import PagedModel, model_for
from .tensor import PagedTensor, Unloaded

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
    return _as_promised(result, args[0].dtype)


def _traced_call(handle: torch.Tensor, args: list[torch.Tensor], width: int) -> torch.Tensor:
    return args[0].new_empty(*args[0].shape[:-1], width)


def view_of(
    handle: torch.Tensor,
    dtype: torch.dtype,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    offset: int,
) -> Unloaded:
    owner, meta = handles.owner_of(handle), _meta(dtype, shape, strides, offset)
    return (PackedTensor if isinstance(owner, Packing) else PagedTensor).over(owner, meta)


@functools.lru_cache(1024)
@torch.inference_mode(False)
def _meta(dtype: torch.dtype, shape: Any, strides: Any, offset: int) -> torch.Tensor:
    span = offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    return torch.empty(max(span, 0), dtype=dtype, device="meta").as_strided(shape, strides, offset)


@functools.lru_cache(1024)
def _parse(recipe: str) -> tuple[Any, list[Any]]:
    name, *arguments = json.loads(recipe)
    return operator.attrgetter(name)(torch.ops), arguments


def _filled(
    values: list[Any], tensors: Iterator[torch.Tensor], forms: list[int], views: list[Unloaded]
) -> list[Any]:
    filled = []
    for value in values:
        if type(value) is list:
            value = _filled(value, tensors, forms, views)
        elif type(value) is dict and value:
            rank = value["rank"]
            form = tuple(forms[:rank]), tuple(forms[rank : 2 * rank]), forms[2 * rank]
            del forms[: 2 * rank + 1]
            views.append(value := view_of(next(tensors), getattr(torch, value["dtype"]), *form))
        elif type(value) is dict:
            value = next(tensors)
        filled.append(value)
    return filled


def _read(recipe: str, tensors: list[torch.Tensor], forms: list[int], *result: Any) -> torch.Tensor:
    func, arguments = _parse(recipe)
    views: list[Unloaded] = []
    args, kwargs = _filled(arguments, iter(tensors), list(forms), views)
    work, step = functools.partial(func, *args, **dict(kwargs)), (func, id(views[0]._handle))
    _, strides, dtype = result
    return _as_promised(passes.in_a_graph(model_for(views[0]), step, work), dtype, strides)


def _traced_read(_: str, tensors: list[torch.Tensor], forms: Any, *result: Any) -> torch.Tensor:
    shape, strides, dtype = result
    return tensors[0].new_empty_strided(shape, strides, dtype=dtype)


def _as_promised(result: torch.Tensor, dtype: torch.dtype, strides: Any = None) -> torch.Tensor:
    """The graph takes the result for plain memory of its own, laid out as it was traced."""
    is_laid_out = result.is_contiguous() if strides is None else list(result.stride()) == strides
    is_own = type(result) is torch.Tensor and not result.storage_offset()
    if is_laid_out and is_own and result.dtype == dtype:
        return result
    own = torch.empty(result.shape, dtype=dtype, device=result.device)
    if strides is not None:
        own = own.new_empty_strided(result.shape, strides)
    return own.copy_(result)


def _define(name: str, schema: str, run: Any, trace: Any, waits: bool) -> Callable[..., Any]:
    """A CUDA graph ends before an operator that may wait for the device, and another follows."""
    tags = [torch.Tag.flexible_layout, *[torch.Tag.cudagraph_unsafe] * waits]
    _LIBRARY.define(f"{name}({schema}) -> Tensor", tags=tags)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"vramp::{name}", trace, lib=_LIBRARY)
    private.never_compile(run)
    defined: Callable[..., Any] = getattr(torch.ops.vramp, name).default
    return defined


_READ = (
    "str recipe, Tensor[] tensors, SymInt[] forms, SymInt[] shape, SymInt[] strides, "
    "ScalarType dtype"
)
read = _define("read", _READ, _read, _traced_read, False)
read_pieces = _define("read_pieces", _READ, _read, _traced_read, True)
call = _define("call", "Tensor layer, Tensor[] args, SymInt width", _call, _traced_call, True)
