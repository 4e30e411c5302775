# SPDX-License-Identifier: MIT
"""A paged weight while torch.compile traces it.

A compiler may move, fuse or reuse whatever it is given, so a graph never has a leased address. A
product with a weight becomes an operator of compiled.py, which leases it for that product alone.
Compilers leave products to a library anyway, so the rest fuses as it does in the resident model.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import torch

from ..keys import key_from
from . import compiled, handles, pieces, private, recipes
from .operators import depends_on_values, kind_of, written_by
from .tensor import Unloaded, Wrapper, place_of

aten = torch.ops.aten

_PRODUCTS = (aten.mm.default, aten.addmm.default)
_SIGNS = (private.CONJUGATE, private.NEGATIVE)


def install() -> None:
    Unloaded.__tensor_unflatten__ = classmethod(_unflatten)  # type: ignore[assignment]
    Unloaded.dispatch_traced = staticmethod(_dispatch)
    setattr(Unloaded, private.NAME_IN_CACHE, _name_in_cache)
    # After a break in a graph these run as they are.
    data = vars(Wrapper)["data"]
    for method in (Unloaded.__torch_dispatch__, Unloaded.data_ptr, data.fget, data.fset):
        private.never_compile(method)


@functools.cache
def _rules() -> int:
    files = __file__, compiled.__file__, recipes.__file__
    return key_from(b"".join(Path(file).read_bytes() for file in files))


def _name_in_cache(weight: Unloaded) -> str:
    """The compiler keeps graphs on disk, and other rules than ours may have made those."""
    kind = type(weight).__name__, weight._can_be_captured()
    return repr((_rules(), kind, place_of(weight), weight.device, weight.requires_grad))


def _unflatten(kind: Any, inner: dict[str, Any], form: Any, shape: Any, strides: Any) -> Unloaded:
    """A traced one has only a handle, which is the tracer's. Its sizes may be symbols."""
    handle, (dtype, offset, can_be_captured) = inner["_handle"], form
    if type(handle) is torch.Tensor and not handle.is_meta:  # the graph gives a view back
        meta = recipes.meta_of((dtype, tuple(shape), tuple(strides), offset))
        return compiled.view_of(handles.owner_of(handle), meta)
    traced: Unloaded = private.make_wrapper(
        kind, shape, strides, offset, dtype=dtype, device=handle.device
    )
    vars(traced).update(_handle=handle, is_traced=True, _can_be_captured=can_be_captured.__bool__)
    return traced


def _blank(weight: Unloaded) -> torch.Tensor:
    """No graph keeps it."""
    return recipes.blank(weight._handle, *recipes.form_of(weight))


def _view(base: Unloaded, like: torch.Tensor) -> Unloaded:
    form = like.dtype, like.storage_offset(), base._can_be_captured()
    return _unflatten(type(base), {"_handle": base._handle}, form, like.shape, like.stride())


def _copy(weight: Unloaded) -> torch.Tensor:
    return _call(aten.clone.default, (weight,), {})


def _dispatch(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = kind_of(func)
    if kind == "composite":
        return private.split_up(func, *args, **kwargs)
    if kind == "write" and _weights_in(written_by(func, args, kwargs)):
        raise NotImplementedError("a paged weight can be changed only outside a graph")
    if kind == "view" and isinstance(base := args[0], Unloaded) and func not in _SIGNS:
        likes = func(_blank(base), *args[1:], **kwargs)
        return private.tree_map_only(torch.Tensor, functools.partial(_view, base), likes)
    if func is aten.embedding.default and not isinstance(args[1], Unloaded):
        return _look_up(*args[:2])
    if kind == "read" and _is_worth_a_call(func, args, kwargs):
        return _call(func, args, kwargs)
    if func in pieces.RULES and any(weight.dim() > 1 for weight in _weights_in(args)):
        raise NotImplementedError("this reads a few rows of a paged table only outside a graph")
    args, kwargs = private.tree_map_only(Unloaded, _copy, (args, kwargs))
    return func(*args, **kwargs)


def _look_up(table: Unloaded, ids: torch.Tensor) -> torch.Tensor:
    """The graph keeps a lookup that reads the ids, in a table of only their rows.

    Inductor counts an expression's reads to choose where to store it, and so where to round it.
    """
    rows = _call(aten.embedding.default, (table, ids.flatten()), {})
    places = torch.arange(ids.numel(), device=ids.device).view(ids.shape) + ids.clamp(max=0)
    result: torch.Tensor = aten.embedding.default(rows, places)
    return result


def _weights_in(values: Any) -> list[Unloaded]:
    return [leaf for leaf in private.tree_leaves(values) if isinstance(leaf, Unloaded)]


def _is_worth_a_call(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Any other operator, such as a norm's, gets a copy of the weight and can be fused."""
    return (
        any(weight.dim() > 1 for weight in _weights_in((args, kwargs)))
        and [str(result.type) for result in private.schema_of(func).returns] == ["Tensor"]
        and not {torch.Tag.pointwise, torch.Tag.nondeterministic_seeded} & set(func.tags)
        and not depends_on_values(func, args)
        and recipes.can_describe(args, kwargs)
    )


def _call(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.Tensor:
    blanks = private.tree_map_only(Unloaded, _blank, (args, kwargs))
    like = func(*blanks[0], **blanks[1])
    waits = func in pieces.RULES and func not in _PRODUCTS
    is_captured = not waits and all(w._can_be_captured() for w in _weights_in((args, kwargs)))
    operator = compiled.read if is_captured else compiled.read_outside
    result: torch.Tensor = operator(*recipes.describe(func, args, kwargs, like))
    return result
