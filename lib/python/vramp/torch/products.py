# SPDX-License-Identifier: MIT
"""A layer of experts on the slots of its pool, with the kernels of transformers' own products.

Each gives a row for every sorted choice, and works on the experts that are there while the others
load.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import private
from .choices import AS_GIVEN, BY_PIECE, BY_SLOT, Chosen

# Setting the hits apart takes more launches, which a GPU must have enough work to make up for. That
# is counted in bytes of experts to read, and so many rows take as long as one reading.
_WORTH_TWO_COPIES, _WORTH_TWO_CHAINS = 16 << 20, 256 << 20
_ROWS_A_READING = 128


class _Weight(NamedTuple):
    """As every slot has it."""

    stacked: Tensor
    matrices: Tensor  # with their inputs first
    each: tuple[Tensor, ...]  # of those
    form: tuple[tuple[int, ...], tuple[int, ...], int]  # a slot's shape, the strides, the offset


@functools.cache
def _names(has_gate: bool, has_bias: bool) -> set[str]:
    names = {"gate_up_proj" if has_gate else "up_proj", "down_proj"}
    return names | {f"{name}_bias" for name in names} if has_bias else names


def can_replace(product: Any, module: Any) -> bool:
    """A program may register a product of its own, and a gate may have weights of its own."""
    names = _names(module.has_gate, module.has_bias)
    return private.is_transformers_own(product) and private.parameters_of(module).keys() == names


class _Chain:
    """A projection, the activation, and another. Closures would keep the lease in a traceback."""

    def __init__(self, module: Any, chosen: Chosen) -> None:
        self.module, self.chosen = module, chosen
        self.views = chosen.pool.views_at(chosen.base, chosen.slots)

    def project(self, rows: Tensor, weight: _Weight) -> Tensor:
        raise NotImplementedError

    def run(self, rows: Tensor, slots: Tensor) -> Tensor:
        module = self.module
        first = "gate_up_proj" if module.has_gate else "up_proj"
        rows = self.project(rows, self._weight(first))
        if module.has_bias:
            rows.add_(self._weight(f"{first}_bias").stacked[slots])
        rows = private.apply_gate(module, rows) if module.has_gate else module.act_fn(rows)
        rows = self.project(rows, self._weight("down_proj"))
        if module.has_bias:
            rows.add_(self._weight("down_proj_bias").stacked[slots])
        return rows

    def _weight(self, name: str) -> _Weight:
        """The layers of a pool share these."""
        paged, is_transposed = private.parameters_of(self.module)[name], self.module.is_transposed
        meta, offset = paged._meta, paged._weight.pooled[1].offset
        key = offset, meta.dtype, meta.shape, is_transposed
        if (weight := self.views.get(key)) is None:
            shape = tuple(meta.shape[1:])
            stacked = self.chosen.in_each_slot(offset, meta.dtype, shape, meta.stride()[1:])
            matrices = stacked if is_transposed or meta.dim() < 3 else stacked.mT
            form = shape, stacked.stride(), offset // meta.itemsize
            weight = self.views[key] = _Weight(stacked, matrices, matrices.unbind(), form)
        return weight


class _Looped(_Chain):
    """What PyTorch's grouped product does where it has no kernel, but for the chosen alone.

    The activation sees all rows at once, in the resident model's order, since a CPU rounds the last
    few values of a tensor otherwise. So it is the first projection of the hits that goes ahead.
    """

    has_waited = False

    def project(self, rows: Tensor, weight: _Weight) -> Tensor:
        (_, matrices, each, _), chosen = weight, self.chosen
        rows, result = rows.to(matrices.dtype), matrices.new_empty(rows.shape[0], matrices.shape[2])
        for number, (slot, start, stop) in enumerate(chosen.groups):
            if number == chosen.ready and not self.has_waited:
                chosen.wait()
                self.has_waited = True
            torch.mm(rows[start:stop], each[slot], out=result[start:stop])
        return result


class _Grouped(_Chain):
    """One kernel for a projection, to which an empty slot is only an entry of a table."""

    def run(self, rows: Tensor, slots: Tensor) -> Tensor:
        groups, ready = self.chosen.groups, self.chosen.ready
        results = [self._run_some(rows, slots, 0, ready)] if ready else []
        if ready < len(groups):
            self.chosen.wait()
            results.append(self._run_some(rows, slots, ready, len(groups)))
        return torch.cat(results) if results[1:] else results[0]

    def _run_some(self, rows: Tensor, slots: Tensor, begin: int, end: int) -> Tensor:
        (first, start, _), (last, _, stop) = self.chosen.groups[begin], self.chosen.groups[end - 1]
        slots, span = slots[start:stop], torch.arange(first, last + 1, device=slots.device)
        self.span = slice(first, last + 1)
        self.ends = torch.searchsorted(slots, span, right=True, out_int32=True)
        return super().run(rows[start:stop], slots)

    def project(self, rows: Tensor, weight: _Weight) -> Tensor:
        weights = weight.matrices[self.span]
        result: Tensor = private.GROUPED_PRODUCT(rows.to(weights.dtype), weights, self.ends)
        return result


class _Batched(_Chain):
    """On a copy of each choice's slot. Copying is most of the work, so that is what goes ahead."""

    def run(self, rows: Tensor, slots: Tensor) -> Tensor:
        chosen = self.chosen
        pool = chosen.words(0, chosen.pool.pool.stride)
        if 0 < chosen.ready < len(chosen.groups):
            _, hits, _ = chosen.groups[chosen.ready]
            self.copies = pool.new_empty(rows.shape[0], pool.shape[1])
            torch.index_select(pool, 0, slots[:hits], out=self.copies[:hits])
            chosen.wait()
            torch.index_select(pool, 0, slots[hits:], out=self.copies[hits:])
        else:
            chosen.wait()
            self.copies = pool.index_select(0, slots)
        return super().run(rows, slots)

    def project(self, rows: Tensor, weight: _Weight) -> Tensor:
        stacked, _, _, (shape, strides, offset) = weight
        if self.copies.dtype is not stacked.dtype:
            self.copies = self.copies.view(stacked.dtype)
        weights = self.copies.as_strided((rows.shape[0], *shape), strides, offset)
        if self.module.is_transposed:
            return torch.bmm(rows.unsqueeze(1), weights).squeeze(1)
        return torch.bmm(weights, rows.unsqueeze(-1)).squeeze(-1)


class Method(NamedTuple):
    chain: type[_Chain]
    order: int
    early: bool


_LOOPED, _BATCHED = Method(_Looped, BY_PIECE, True), Method(_Batched, AS_GIVEN, False)


@functools.cache
def _capability(device: torch.device) -> int:
    """0 for the host."""
    return torch.cuda.get_device_capability(device)[0] if device.type == "cuda" else 0


def method_for(weight: Any, is_batched: bool, choices: int) -> Method:
    """PyTorch has a grouped kernel only for bfloat16, on Hopper and on Blackwell for servers."""
    capability, stack = _capability(weight._weight.pager.device), weight._weight.pooled[0]
    if is_batched:
        early = capability > 0 and choices * stack.slot_bytes >= _WORTH_TWO_COPIES
        return Method(_Batched, BY_SLOT, True) if early else _BATCHED
    if capability not in (9, 10) or weight.dtype != torch.bfloat16:
        return _LOOPED
    readings = min(choices, stack.count) + choices // _ROWS_A_READING
    return Method(_Grouped, BY_SLOT, readings * stack.slot_bytes >= _WORTH_TWO_CHAINS)
