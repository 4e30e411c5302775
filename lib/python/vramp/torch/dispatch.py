# SPDX-License-Identifier: MIT
"""Running an operator on paged tensors, whose pages it leases.

This happens in the dispatcher, below autograd. So it does not matter which module reads a weight,
a view of one holds nothing, and backward pages in what forward saved.
"""

from __future__ import annotations

import errno
import functools
import operator
import sys
import warnings
from typing import Any

import torch

from .._library import letting_go
from . import blocks, passes, pieces, private, writes
from .operators import kind_of, written_by
from .pager import Pager
from .pages import Page
from .pools import PoolOwner, again_after_a_change
from .tensor import PagedTensor, call_with, paged_in, signed_like
from .weight import span_of

aten = torch.ops.aten

# For each tensor: what keeps its bytes in place, and the address of its weight's first byte.
Places = list[tuple[object, int]]
# For each tensor: its page and that address's offset there, or None if it needs no lease.
Wanted = list[tuple[Page, int] | None]

_COPIES = (aten.clone.default, aten.copy_.default, aten.cat.default, private.COPY)
# They neither keep their arguments nor give their memory back.
PURE = frozenset(
    (
        aten.mm.default,
        aten.addmm.default,
        aten.bmm.default,
        aten.convolution.default,
        aten.mul.Tensor,
        aten.add.Tensor,
        aten.native_layer_norm.default,
        aten.clone.default,
    )
)
_OWNER = operator.itemgetter(0)
_SIZE = operator.attrgetter("size")


def dispatch(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if func in PURE and (result := _read_at_hand(func, args, kwargs)) is not None:
        return result
    kind = kind_of(func)
    if kind == "view" and isinstance(base := args[0], PagedTensor):
        view = func(base._meta, *args[1:], **kwargs)
        if isinstance(view, torch.Tensor):
            return base.over(base._weight, view)
        return [base.over(base._weight, part) for part in view]
    if kind == "composite":
        # Inference mode skips the layer that splits these up. Their choice of kernels depends
        # on what autograd knows of the weight, so they must see it, not a bare tensor.
        with torch.overrides.enable_reentrant_dispatch():
            private.forget_ended_modes()
            return private.split_up(func, *args, **kwargs)
    if kind == "write" and (written := paged_in(written_by(func, args, kwargs))):
        return writes.run(func, args, kwargs, written)
    tensors = paged_in((*args, *kwargs.values()))
    return again_after_a_change(_read, tensors, func, args, kwargs, tensors)


def install() -> None:
    PagedTensor.dispatch = staticmethod(dispatch)


@letting_go
def _read_at_hand(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Gives None unless each weight is resident, or comes where the order has it."""
    if not passes.is_underway():
        return None
    plain = list(args)
    for index, value in enumerate(args):
        if isinstance(value, PagedTensor):
            if not (place := value._weight.place_at_hand()):
                return None
            plain[index] = value.at(*place)
    return func(*plain, **kwargs)


@letting_go
def _read(
    func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[PagedTensor]
) -> Any:
    """The leases end with the plain tensors, after the operator's kernels are queued."""
    if (rule := pieces.RULES.get(func)) and (result := rule(func, *args)) is not None:
        return result
    if (places := _lease(func, tensors)) is None:
        if func in blocks.PRODUCTS and (result := blocks.multiply(func, args, kwargs)) is not None:
            return result
        places = _copy(func, tensors)
    references = sum(map(sys.getrefcount, map(_OWNER, places)))
    result = _call(func, args, kwargs, tensors, places)
    if sum(map(sys.getrefcount, map(_OWNER, places))) == references:
        return result
    to_paged = functools.partial(_to_paged, tensors, [base for _, base in places])
    return private.tree_map_only(torch.Tensor, to_paged, result)


def places_of(user: object, tensors: list[PagedTensor]) -> Places:
    """Leases them together. `user` is an operator, or a name for messages."""
    return again_after_a_change(_places_of, tensors, user, tensors)


@letting_go
def _places_of(user: object, tensors: list[PagedTensor]) -> Places:
    return _lease(user, tensors, lasts=True) or _copy(user, tensors)


def plain(user: object, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """New tensors over their bytes. The lease ends with the last of them."""
    paged = paged_in(tensors)
    places = iter(places_of(user, paged) if paged else ())
    return [t.at(*next(places)) if isinstance(t, PagedTensor) else t.detach() for t in tensors]


def _call(
    func: Any, args: Any, kwargs: dict[str, Any], tensors: list[PagedTensor], places: Places
) -> Any:
    leased = {}
    for tensor, place in zip(tensors, places, strict=True):
        leased[id(tensor)] = tensor.at(*place)
    return call_with(func, args, kwargs, leased)


def _lease(func: Any, tensors: list[PagedTensor], lasts: bool = False) -> Places | None:
    """Gives None if the budget cannot hold them, or if the operator is not worth making room."""
    # Saving or broadcasting the weights is no part of the order.
    once = func in _COPIES and not passes.is_underway()
    try:
        return _hold(tensors, once, lasts)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    if func not in blocks.PRODUCTS and not passes.is_underway():
        return None
    for pager, pages in _steps(tensors, _pages_for(tensors) or [], with_pools=False).items():
        name = next(tensor._weight.name for tensor in tensors if tensor._weight.pager is pager)
        if not pager.make_room(name, pages):
            _report(tensors, "views or graphs keep other weights in its way: drop those")
            return [_own_place(tensor) for tensor in tensors]
    return _hold(tensors, once, lasts)


def _pages_for(tensors: list[PagedTensor], from_pool: bool = True) -> Wanted | None:
    wanted: Wanted = []
    for tensor in tensors:
        if (weight := tensor._weight).memory:
            wanted.append(None)
        elif found := weight.page_for(tensor._meta, from_pool):
            wanted.append(found)
        else:
            return None
    if len(wanted) > 1:
        pooled = {w[0].key: w[0].owner for w in wanted if w and not w[0].size}
        if any(isinstance(o, PoolOwner) and o.pool.slots < len(pooled) for o in pooled.values()):
            return _pages_for(tensors, False)
    return wanted


def _steps(
    tensors: list[PagedTensor], wanted: Wanted, with_pools: bool = True
) -> dict[Pager, list[Page]]:
    steps: dict[Pager, list[Page]] = {}
    for tensor, found in zip(tensors, wanted, strict=False):
        if found and found[0] not in (step := steps.setdefault(tensor._weight.pager, [])):
            step += [found[0]] if with_pools or found[0].size else []
    return steps


def _hold(tensors: list[PagedTensor], once: bool, lasts: bool) -> Places | None:
    if (wanted := _pages_for(tensors)) is None:
        return None
    held: dict[int, tuple[object, int]] = {}
    for pager, step in _steps(tensors, wanted).items():
        if sum(map(_SIZE, step)) > pager.room:
            return None
        held.update(pager.hold(step, once, lasts))
    places: Places = []
    for tensor, found in zip(tensors, wanted, strict=True):
        if found:
            hold, address = held[found[0].key]
            # A tuple lets go of its last item first: the hold ends before the page is forgotten.
            places.append(((found[0].owner, hold), address + found[1]))
        else:
            places.append(_own_place(tensor))
    return places


def _own_place(tensor: PagedTensor) -> tuple[object, int]:
    """Its lasting memory, or else a copy of the bytes that it spans."""
    weight = tensor._weight
    weight.pager.refuse_a_fork()
    if memory := weight.memory:
        return (memory[0],), memory[1]
    start, stop = span_of(tensor._meta)
    copy = weight.read(start, stop).to(tensor.device)
    return (copy,), copy.data_ptr() - start


def _copy(func: Any, tensors: list[PagedTensor]) -> Places:
    """Copies outside the budget, for as long as the operator runs.

    That is for what is done to a model between its passes. In one, it is only for a weight that
    could never be leased, and it is reported.
    """
    if passes.is_underway():
        weights = {tensor._weight: None for tensor in tensors if not tensor._weight.memory}
        large = [weight for weight in weights if weight.size > weight.pager.room]
        if not large:
            first = next(iter(weights))
            size = sum(weight.size for weight in weights if weight.pager is first.pager)
            raise first.pager.too_small_for(first.name, size)
        cause = f"{func} needs it whole, and the budget cannot hold it: raise the budget"
        _report([tensor for tensor in tensors if tensor._weight in large], cause)
    return [_own_place(tensor) for tensor in tensors]


def _report(tensors: list[PagedTensor], cause: str) -> None:
    for weight in (tensor._weight for tensor in tensors):
        if not (weight.was_copied or weight.memory):
            weight.was_copied = True
            warnings.warn(
                f"each pass copies {weight.name} outside the budget, since {cause}", stacklevel=1
            )


def _to_paged(tensors: list[PagedTensor], bases: list[int], result: torch.Tensor) -> torch.Tensor:
    """Some operators return their argument's memory without saying so. A write there is lost."""
    if result.layout != torch.strided or result.is_nested:
        return result.clone()
    if type(result) is not torch.Tensor:
        return result
    for tensor, base in zip(tensors, bases, strict=True):
        offset, item = result.data_ptr() - base, result.element_size()
        if result.device == tensor.device and offset in range(*span_of(tensor._meta)):
            page = torch.empty(tensor._weight.size // item, dtype=result.dtype, device="meta")
            meta = page.as_strided(result.shape, result.stride(), offset // item)
            return PagedTensor.over(tensor._weight, signed_like(result, meta))
    return result
