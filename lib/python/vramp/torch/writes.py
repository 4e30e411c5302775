# SPDX-License-Identifier: MIT
"""Running an operator that changes a paged weight.

It runs on a copy of the bytes that it can reach. Those then go to scratch and take the place of the
old ones, so the checkpoint is never written, and a failure leaves the weight as it was.
"""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from . import handles, passes, private
from .tensor import PagedTensor, call_with, paged_in
from .weight import Weight, span_of

# A copy begins at a multiple of this, so that every type in it is aligned as in the page.
_ALIGNMENT = 256


def run(
    func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], written: list[PagedTensor]
) -> Any:
    if torch.Tag.inplace_view in func.tags or func.overloadpacket.__name__ == "set_data":
        raise RuntimeError(
            f"{written[0]._weight.name} is paged, so {func} cannot change its shape or share its "
            "memory: assign to its .data, or use a clone()"
        )
    if len(written) > 1 and _is_for_each(func, args):
        for index in range(len(args[0])):
            func(*(a[index : index + 1] or a if type(a) is list else a for a in args), **kwargs)
        return None
    with contextlib.ExitStack() as locks:
        for pager in sorted({tensor._weight.pager for tensor in written}, key=id):
            locks.enter_context(pager.locked())
        return _run(func, args, kwargs, {tensor._weight: [] for tensor in written})


def _is_for_each(func: Any, args: tuple[Any, ...]) -> bool:
    """An optimiser steps all weights in one operator, which would copy them all at once."""
    return (
        func.overloadpacket.__name__.startswith(("_foreach_", "_fused_"))
        and not private.schema_of(func).returns
        and all(len(a) in (0, len(args[0])) for a in args if type(a) is list)
        and not any(isinstance(a, torch.Tensor) and a.dim() for a in args)
    )


def _run(
    func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], views: dict[Weight, list[PagedTensor]]
) -> Any:
    for tensor in paged_in((*args, *kwargs.values())):
        views.get(tensor._weight, []).append(tensor)
    plain: dict[int, torch.Tensor] = {}
    changes = []
    for weight, tensors in views.items():
        handles.note_a_write(weight)
        if weight.is_buffer and passes.is_underway() and not weight.memory:
            # It is the model's state after all, such as a KV cache, and no weight.
            weight.pager.replays.before_change(weight)
            weight.copy = weight.read(0, weight.nbytes).to(weight.pager.device)
        if not (place := weight.memory):
            starts, stops = zip(*(span_of(tensor._meta) for tensor in tensors), strict=True)
            start = min(starts) // _ALIGNMENT * _ALIGNMENT
            old = weight.read(start, max(stops))
            new = old.to(weight.pager.device, copy=True)
            changes.append((weight, start, old, new))
            place = new, new.data_ptr() - start
        plain |= {id(tensor): tensor.at(*place) for tensor in tensors}

    result = call_with(func, args, kwargs, plain)
    if func.namespace == "c10d":  # a collective only begins its work
        work = result[-1] if isinstance(result, tuple) else result
        if work := torch.distributed.Work.unbox(work):
            work.wait()
    originals = {id(plain[id(tensor)]): tensor for tensors in views.values() for tensor in tensors}
    if any(plain[id(tensor)].shape != tensor.shape for tensor in originals.values()):
        raise RuntimeError(f"{func} cannot resize {next(iter(views)).name}, which is paged")
    for weight, start, old, new in changes:
        if not torch.equal(old, new := new.cpu()):
            weight.write(start, new)
    return private.tree_map_only(torch.Tensor, lambda t: originals.get(id(t), t), result)
