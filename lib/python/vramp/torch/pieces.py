# SPDX-License-Identifier: MIT
"""Operators that need only some pieces of a pooled weight, and lease only those.

Each rule gives the whole operator's result, or None where it does not apply.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import torch

from . import capture, private
from .packed import PackedTensor
from .parts import parts_of
from .tensor import PagedTensor, tensor_at
from .weight import span_of

aten = torch.ops.aten

_MAX_MODE = 2


def upload(numbers: list[int], device: torch.device) -> torch.Tensor:
    """A blocking copy would wait for the stream, which may be waiting for uploads."""
    return torch.tensor(numbers, dtype=torch.int64, device="cpu").to(device, non_blocking=True)


def _is_stacked(tensor: object) -> bool:
    """Whether its first dimension counts the pieces of a pooled weight, or a packed one's units."""
    if isinstance(tensor, PackedTensor):
        recipe = tensor._recipe
        is_stacked = 1 < recipe.units_in(tensor._meta) == len(tensor) == recipe.units
        return is_stacked and not capture.is_underway()
    if not (isinstance(tensor, PagedTensor) and tensor._weight.stack and tensor._weight.pooled):
        return False
    meta, part = tensor._meta, tensor._weight.pooled[1]
    return (
        meta.dim() > 1
        and meta.numel() > 0
        and (len(meta), meta.stride(0) * meta.element_size()) == (part.count, part.size)
        and not (meta.is_conj() or meta.is_neg())
        and part.count > 1
        and not capture.is_underway()  # the lease is refused then, and a wait would spoil it
        and span_of(meta[0])[1] <= part.size
    )


def _gather(table: Any, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, list[int]]:
    """A plain table of only those pieces, the ids in it, and which the pieces are."""
    distinct, places = ids.cpu().unique(return_inverse=True)  # waits for the device
    wanted = distinct.tolist()
    is_packed = isinstance(table, PackedTensor)
    if wanted[0] < 0 or wanted[-1] >= len(table):
        wrong = wanted[0] if wanted[0] < 0 else wanted[-1]
        name = (table._recipe if is_packed else table._weight).name
        raise IndexError(f"index {wrong} is out of range for {name}, of {len(table)} rows")
    compact, order = (_expand_pieces if is_packed else _copy_pieces)(table, wanted)
    if order != wanted:
        places = torch.tensor(order, device="cpu").argsort()[places]
    return compact, places.to(ids.device, ids.dtype, non_blocking=True), order


def _expand_pieces(table: Any, wanted: list[int]) -> tuple[torch.Tensor, list[int]]:
    recipe = table._recipe
    parts = {
        name: part.clone() if name in recipe.shared else pick(part, recipe.units, wanted)
        for name, part in table._parts().items()
    }
    return recipe.aligned_view_in(recipe.run(parts, len(wanted)), table._meta), wanted


def pick(part: torch.Tensor, count: int, wanted: list[int]) -> torch.Tensor:
    """A copy of some of its `count` pieces, in that order."""
    pieces = part.detach() if len(part) == count else torch.unflatten(part.detach(), 0, (count, -1))
    if isinstance(pieces, PagedTensor) and _is_stacked(pieces):
        copies, _ = _copy_pieces(pieces, wanted, reorder=False)
    else:  # as bytes, since few kernels take 8-bit floats
        pieces = pieces.view(torch.uint8) if part.element_size() == 1 else pieces
        copies = pieces.index_select(0, upload(wanted, part.device)).view(part.dtype)
    return copies.view(-1, *part.shape[1:])


def _copy_pieces(
    table: Any, wanted: list[int], reorder: bool = True
) -> tuple[torch.Tensor, list[int]]:
    weight, meta = table._weight, table._meta
    stack, part = weight.pooled
    waves = stack.waves(wanted, reorder)
    order = list(itertools.chain(*waves))
    # As the widest integers, which any device can gather.
    word = next(
        t
        for t in (torch.int64, torch.int32, torch.int16, torch.int8)
        if part.size % t.itemsize == 0
    )
    width, pager = part.size // word.itemsize, weight.pager
    gathered = torch.empty(len(order), width, dtype=word, device=table.device)
    for wave, rows in zip(waves, gathered.split([len(wave) for wave in waves]), strict=True):
        owner, pool, slots = stack.hold(wave, pager.stream(), False)
        shape, strides = (pool.slots, width), (pool.stride // word.itemsize, 1)
        slab = tensor_at(owner, pool.base + part.offset, pager.dlpack_device, word, shape, strides)
        torch.index_select(slab, 0, upload(slots, table.device), out=rows)
        del owner, slab
    form = (len(order), *meta.shape[1:]), meta.stride(), meta.storage_offset()
    return gathered.view(meta.dtype).as_strided(*form), order


def _are_ids(ids: object) -> bool:
    is_integer = isinstance(ids, torch.Tensor) and ids.dtype in (torch.int32, torch.int64)
    return is_integer and isinstance(ids, torch.Tensor) and ids.numel() > 0


def _embedding(func: Any, table: Any, ids: torch.Tensor, *_: Any) -> Any:
    """The other arguments concern only backward, which does not read the table."""
    if not _is_stacked(table):
        return None
    if not ids.numel():
        return table.new_empty((*ids.shape, *table.shape[1:]))
    return func(*_gather(table, ids)[:2]) if _are_ids(ids) else None


def _embedding_bag(func: Any, table: Any, ids: torch.Tensor, *rest: Any) -> Any:
    if not (_is_stacked(table) and _are_ids(ids)):
        return None
    compact, places, order = _gather(table, ids)
    if len(rest) > 6:  # the row that is only padding
        rest = (*rest[:6], order.index(rest[6]) if rest[6] in order else -1)
    *results, winners = func(compact, places, *rest)
    if len(rest) > 2 and rest[2] == _MAX_MODE and winners.numel():
        rows = upload(order, winners.device)[winners.clamp(0, len(order) - 1)].to(winners.dtype)
        winners = rows.where(winners >= 0, winners)  # a GPU marks an empty bag with -1
    return (*results, winners)


def _index_select(func: Any, table: Any, dimension: int, ids: torch.Tensor) -> Any:
    if not (_is_stacked(table) and dimension % table.dim() == 0 and _are_ids(ids)):
        return None
    compact, places, _ = _gather(table, ids)
    return func(compact, 0, places)


def _index(func: Any, table: Any, indices: list[Any]) -> Any:
    if not (_is_stacked(table) and indices and _are_ids(ids := indices[0])):
        return None
    compact, places, _ = _gather(table, ids.where(ids >= 0, ids + len(table)))
    return func(compact, [places, *indices[1:]])


def _prefetch(experts: Any, chosen: list[int]) -> None:
    """Their reads then run together, where each would wait for the last."""
    _, part = next(parts_of(experts))
    if not isinstance(part, PagedTensor) or not (stack := part._weight.stack):
        return
    if len(chosen) > 1 and len(stack.waves(chosen, reorder=False)) == 1:
        part._weight.pager.cache.prefetch([stack.page(expert).key for expert in chosen])


def _grouped_product(func: Any, rows: torch.Tensor, experts: Any, *rest: Any) -> Any:
    if not (_is_stacked(experts) and rows.dim() == 2 and rest and rest[0] is not None):
        return None
    ends = rest[0].tolist()
    groups = {e: (a, b) for e, (a, b) in enumerate(itertools.pairwise([0, *ends])) if a < b}
    if not groups or rows.stride(1) != 1 or any(other is not None for other in rest[1:]):
        return None
    _prefetch(experts, list(groups))
    is_packed, chosen, results = isinstance(experts, PackedTensor), list(groups), []
    step = experts._recipe.units_at_once(rows.device) if is_packed else 1
    batches = [chosen[first : first + step] for first in range(0, len(chosen), step)]
    offsets = [groups[e][1] - groups[batch[0]][0] for batch in batches for e in batch]
    for batch, own in zip(batches, upload(offsets, rows.device).int().split(step), strict=True):
        first, last = batch[0], batch[-1]
        some = experts[first : last + 1] if first == last else _expand_pieces(experts, batch)[0]
        results.append(func(rows[groups[first][0] : groups[last][1]], some, own))
    return torch.cat([*results, results[0].new_zeros(len(rows) - ends[-1], results[0].shape[1])])


def _batched_product(func: Any, inputs: torch.Tensor, experts: Any) -> Any:
    """Llama 4 multiplies by every expert, with zeros for the tokens that did not choose it."""
    if not _is_stacked(experts) or len(inputs) != len(experts):
        return None
    chosen = inputs.flatten(1).any(1).nonzero().flatten().tolist()
    _prefetch(experts, chosen)
    result = inputs.new_zeros(*inputs.shape[:2], experts.shape[2])
    # A CPU's threads would split the sums of a batch of one, and round unlike the whole batch.
    batch = 2 if inputs.is_cpu and torch.get_num_threads() > 1 else 1
    for expert in chosen:
        result[expert] = func(*(t[expert].expand(batch, -1, -1) for t in (inputs, experts)))[0]
    return result


def _product(func: Any, *args: torch.Tensor) -> Any:
    """JetMoE multiplies by every expert, with no rows for those that no token chose."""
    left, right = args[-2:]
    is_idle = not len(left) and left.shape[1:] == right.shape[:1] and left.dtype == right.dtype
    return left.new_empty(0, right.shape[1]) if is_idle else None


RULES: dict[Any, Callable[..., Any]] = {
    aten.embedding.default: _embedding,
    private.EMBEDDING_BAG: _embedding_bag,
    private.EMBEDDING_BAG_FORWARD: _embedding_bag,
    aten.index_select.default: _index_select,
    aten.index.Tensor: _index,
    private.GROUPED_PRODUCT: _grouped_product,
    aten.bmm.default: _batched_product,
    aten.mm.default: _product,
    aten.addmm.default: _product,
}
