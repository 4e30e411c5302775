# SPDX-License-Identifier: MIT
"""A module's weights, and the tensors that hold their bytes.

A quantised weight is a set of those: codes, scales, zero points. Each is paged as a plain one is.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from .packed import PackedTensor, Packing, Parts
from .private import local_part
from .tensor import Unloaded, kind_of

# Where a library's own kind of parameter keeps its other parts.
_ATTRIBUTES = {
    "Params4bit": [
        f"quant_state.{name}"
        for name in ("absmax", "code", "offset", "state2.absmax", "state2.code")
    ],
    "Int8Params": ["SCB"],
    "GGUFParameter": [],
}


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether it is a library's tensor of other tensors, as torchao's are."""
    is_made_of_others = hasattr(tensor, "__tensor_flatten__") and not isinstance(tensor, Unloaded)
    return is_made_of_others and local_part(tensor) is tensor


def is_known_kind(tensor: torch.Tensor) -> bool:
    return (kind := kind_of(tensor)) is not None and kind.__name__ in _ATTRIBUTES


def is_quantised(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, PackedTensor) or is_wrapper(tensor) or is_known_kind(tensor)


def _inner(tensor: Any) -> Parts:
    if isinstance(tensor, PackedTensor):
        return tensor._parts()
    if is_wrapper(tensor):
        return {name: getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]}
    return {}


def parts_of(tensor: torch.Tensor, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    if inner := _inner(tensor):
        for key, part in inner.items():
            yield from parts_of(part, f"{name}.{key}")
        return
    yield name, tensor
    for path in _ATTRIBUTES.get(kind.__name__, ()) if (kind := kind_of(tensor)) else ():
        value: Any = tensor
        for attribute in path.split("."):
            value = getattr(value, attribute, None)
        if value is not None:
            yield f"{name}.{path}", value


def with_parts(tensor: Any, others: dict[int, torch.Tensor]) -> torch.Tensor:
    """The same weight over other tensors, which take the place of those ids."""
    if not (inner := _inner(tensor)):
        return others.get(id(tensor), tensor)
    parts = {name: with_parts(part, others) for name, part in inner.items()}
    if isinstance(tensor, PackedTensor):
        packing = Packing(tensor._recipe, parts.copy) if others else tensor._packing
        return PackedTensor.over(packing, tensor._meta)
    context = tensor.__tensor_flatten__()[1]
    made: torch.Tensor = tensor.__tensor_unflatten__(parts, context, tensor.shape, tensor.stride())
    return made


def named_weights(module: nn.Module, recurse: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    """Parameters and buffers; a tied one under each of its names."""
    options: dict[str, Any] = {"recurse": recurse, "remove_duplicate": False}
    return itertools.chain(
        nn.Module.named_parameters(module, **options), nn.Module.named_buffers(module, **options)
    )


def named_tensors(module: nn.Module, recurse: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    """The parts of those."""
    for name, weight in named_weights(module, recurse):
        if type(weight) is nn.Parameter:
            yield name, weight
        else:
            yield from parts_of(weight, name)


def views_in(module: nn.Module) -> dict[str, PackedTensor]:
    """Packed weights over the module's own parameters, which stay as they are saved."""
    return {name: v for name, v in vars(module).items() if isinstance(v, PackedTensor)}
