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
from .pages import Page
from .tensor import PagedTensor, paged_in, replaced, signed_like
from .weight import span_of

aten = torch.ops.aten

# For each tensor: what keeps its bytes in place, and the address of its weight's first byte.
Places = list[tuple[object, int]]

_COPIES = (aten.clone.default, aten.copy_.default, aten.cat.default, private.COPY)
_OWNER = operator.itemgetter(0)


def dispatch(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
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
            return private.split_up(func, *args, **kwargs)
    if kind == "write" and (written := paged_in(written_by(func, args, kwargs))):
        return writes.run(func, args, kwargs, written)
    return _read(func, args, kwargs)


def install() -> None:
    PagedTensor.dispatch = staticmethod(dispatch)


@letting_go
def _read(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The leases end with the plain tensors, after the operator's kernels are queued."""
    if (rule := pieces.RULES.get(func)) and (result := rule(func, *args)) is not None:
        return result
    tensors = paged_in((*args, *kwargs.values()))
    is_product = func in blocks.PRODUCTS
    places = _lease(func, tensors, is_product)
    if (
        places is None
        and is_product
        and (result := blocks.multiply(func, args, kwargs)) is not None
    ):
        return result
    if places is None:
        places = _copy(func, tensors)
    references = sum(map(sys.getrefcount, map(_OWNER, places)))
    result = _call(func, args, kwargs, tensors, places)
    if sum(map(sys.getrefcount, map(_OWNER, places))) == references:
        return result
    to_paged = functools.partial(_to_paged, tensors, [base for _, base in places])
    return private.tree_map_only(torch.Tensor, to_paged, result)


def _call(
    func: Any, args: Any, kwargs: dict[str, Any], tensors: list[PagedTensor], places: Places
) -> Any:
    plain = {}
    for tensor, place in zip(tensors, places, strict=True):
        plain[id(tensor)] = tensor.at(*place)
    if kwargs:
        kwargs = dict(zip(kwargs, replaced(kwargs.values(), plain), strict=True))
    return func(*replaced(args, plain), **kwargs)


def _lease(func: Any, tensors: list[PagedTensor], is_product: bool) -> Places | None:
    """Gives None if the budget cannot hold them, or if the operator is not worth making room."""
    for is_retry in (False, True):
        wanted = _pages_for(tensors, True)
        if wanted and len({page.key for page, _ in wanted.values() if not page.size}) > 1:
            wanted = _pages_for(tensors, False)  # a pool may have only one slot
        if wanted is None:
            return None
        steps: dict[Any, dict[int, Page]] = {}
        for index, (page, _) in wanted.items():
            steps.setdefault(tensors[index]._weight.pager, {})[page.key] = page
        # Saving or broadcasting the weights is no part of the order.
        once, held = func in _COPIES and not passes.is_underway(), {}
        for pager, step in steps.items():
            size = sum([page.size for page in step.values()])
            if size > pager.room:
                return None
            try:
                held.update(pager.hold(list(step.values()), once))
            except OSError as error:
                if error.errno != errno.ENOSPC or is_retry:
                    raise
                if not (is_product or passes.is_underway()):
                    return None
                name = next(t._weight.name for t in tensors if t._weight.pager is pager)
                pages = [page for page in step.values() if page.size]
                del wanted, steps, step, page, held  # or their pools could not make way
                pager.make_room(name, pages)
                break
        else:
            return _places(tensors, wanted, held)
    raise AssertionError


def _pages_for(tensors: list[PagedTensor], from_pool: bool) -> dict[int, tuple[Page, int]] | None:
    wanted = {}
    for index, tensor in enumerate(tensors):
        weight = tensor._weight
        if weight.pin is None and weight.copy is None:
            if not (found := weight.page_for(tensor._meta, from_pool)):
                return None
            wanted[index] = found
    return wanted


def _places(
    tensors: list[PagedTensor],
    wanted: dict[int, tuple[Page, int]],
    held: dict[int, tuple[object, int]],
) -> Places:
    places = []
    for index, tensor in enumerate(tensors):
        if index in wanted:
            page, shift = wanted[index]
            hold, address = held[page.key]
            # A tuple lets go of its last item first: the hold ends before the page is forgotten.
            places.append(((page.owner, hold), address + shift))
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
        for weight in large:
            if not weight.was_copied:
                weight.was_copied = True
                warnings.warn(
                    f"{func} needs {weight.name} whole, which the budget cannot hold, so each pass "
                    f"copies its {weight.nbytes} bytes outside the budget: raise the budget",
                    stacklevel=1,
                )
    return [_own_place(tensor) for tensor in tensors]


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
