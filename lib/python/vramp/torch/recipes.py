# SPDX-License-Identifier: MIT
"""A call of an operator on paged weights, as text for a compiled graph.

The text is complete in itself, since a graph may be cached for another process. Only the tensors
come apart from it, with a handle for each weight, and those of the weights' sizes that are symbols.
"""

from __future__ import annotations

import functools
import json
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from . import dispatch, private
from .tensor import Unloaded

# A view of a weight: its type, its sizes, its strides and its offset.
Form = tuple[torch.dtype, tuple[Any, ...], tuple[Any, ...], Any]

_PLAIN = (torch.Tensor, bool, int, float, str, type(None))


def form_of(view: torch.Tensor) -> Form:
    return view.dtype, tuple(view.shape), view.stride(), view.storage_offset()


def blank(beside: torch.Tensor, dtype: Any, shape: Any, strides: Any, offset: Any) -> torch.Tensor:
    """A plain tensor of that form, to learn an operator's result from."""
    span = offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    return beside.new_empty(torch.sym_max(span, 0), dtype=dtype).as_strided(shape, strides, offset)


@functools.lru_cache(1024)
@torch.inference_mode(False)
def meta_of(form: Form) -> torch.Tensor:
    with private.outside_modes():
        return blank(torch.empty(0, device="meta"), *form)


def can_describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return all(isinstance(leaf, _PLAIN) for leaf in private.tree_leaves((args, kwargs)))


def describe(
    func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: torch.Tensor
) -> tuple[str, list[torch.Tensor], list[torch.SymInt]]:
    tensors: list[torch.Tensor] = []
    symbols: list[torch.SymInt] = []
    forms: list[tuple[int, Form]] = []

    def written(value: Any) -> object:
        if isinstance(value, torch.dtype):
            return str(value).removeprefix("torch.")
        if isinstance(value, torch.SymInt):
            symbols.append(value)
            return None
        if isinstance(value, Unloaded):
            forms.append((len(tensors), form_of(value)))
        tensors.append(value._handle if isinstance(value, Unloaded) else value)
        return {}

    # The forms come last, since the arguments fill them in.
    recipe = [str(func), result.dtype, result.dim_order(), args, list(kwargs.items()), forms]
    return json.dumps(recipe, default=written), tensors, symbols


class Recipe:
    def __init__(self, text: str) -> None:
        name, dtype, order, self._args, self._kwargs, forms = json.loads(text)
        self.func: Callable[..., torch.Tensor] = operator.attrgetter(name)(torch.ops)
        self.is_pure = self.func in dispatch.PURE
        # PyTorch's own function takes its arguments sooner than the operator does.
        self.func = getattr(torch, name.split(".")[1]) if self.is_pure else self.func
        self.dtype: torch.dtype = getattr(torch, dtype)
        self.order: list[int] | None = None if order == sorted(order) else order
        self.weights: list[int] = [index for index, _ in forms]  # among the tensors
        self._forms = [form for _, form in forms]
        self._metas: list[torch.Tensor] = []
        self._has_only_tensors = not self._kwargs and all(value == {} for value in self._args)

    def forms(self, symbols: Sequence[Any]) -> list[Form]:
        given = iter(symbols)

        def filled(numbers: list[int | None]) -> tuple[Any, ...]:
            return tuple(next(given) if number is None else number for number in numbers)

        return [
            (getattr(torch, dtype), filled(shape), filled(strides), filled([offset])[0])
            for dtype, shape, strides, offset in self._forms
        ]

    def metas(self, symbols: list[int]) -> list[torch.Tensor]:
        if symbols:
            return list(map(meta_of, self.forms(symbols)))
        self._metas = self._metas or list(map(meta_of, self.forms(())))
        return self._metas

    def call(self, tensors: list[torch.Tensor]) -> torch.Tensor:
        if self._has_only_tensors:
            return self.func(*tensors)
        args, kwargs = _with(iter(tensors), [self._args, self._kwargs])
        return self.func(*args, **dict(kwargs))


def _with(tensors: Iterator[torch.Tensor], value: Any) -> Any:
    if type(value) is list:
        return [_with(tensors, each) for each in value]
    return next(tensors) if type(value) is dict else value


parse = functools.lru_cache(1024)(Recipe)
