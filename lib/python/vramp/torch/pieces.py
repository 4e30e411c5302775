# SPDX-License-Identifier: MIT
"""Operators that need only some pieces of a pooled weight, and lease only those.

Each rule gives the whole operator's result, or None where it does not apply.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from . import capture, private
from .choices import choose, in_waves
from .packed import PackedTensor
from .parts import parts_of
from .tensor import PagedTensor
from .weight import span_of

aten = torch.ops.aten

_MAX_MODE = 2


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


def _gather(table: Any, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """A plain table of only those pieces, the ids in it, and on the host which the pieces are."""
    wanted, places = ids.cpu().unique(return_inverse=True)  # waits for the device
    is_packed = isinstance(table, PackedTensor)
    for index in (int(wanted[0]), int(wanted[-1])):
        if not 0 <= index < len(table):
            name = (table._recipe if is_packed else table._weight).name
            raise IndexError(f"index {index} is out of range for {name}, of {len(table)} rows")
    compact = (_expand_pieces if is_packed else _copy_pieces)(table, wanted)
    return compact, places.to(ids.device, ids.dtype, non_blocking=True), wanted


def _expand_pieces(table: Any, wanted: torch.Tensor) -> torch.Tensor:
    recipe = table._recipe
    parts = {
        name: part.clone() if name in recipe.shared else pick(part, recipe.units, wanted)
        for name, part in table._parts().items()
    }
    values: torch.Tensor = recipe.aligned_view_in(recipe.run(parts, len(wanted)), table._meta)
    return values


def pick(part: torch.Tensor, count: int, wanted: torch.Tensor) -> torch.Tensor:
    """A copy of some of its `count` pieces, in that order."""
    pieces = part.detach() if len(part) == count else torch.unflatten(part.detach(), 0, (count, -1))
    if isinstance(pieces, PagedTensor) and _is_stacked(pieces):
        copies = _copy_pieces(pieces, wanted)
    else:  # as bytes, since few kernels take 8-bit floats
        pieces = pieces.view(torch.uint8) if part.element_size() == 1 else pieces
        copies = pieces.index_select(0, wanted.to(part.device, non_blocking=True)).view(part.dtype)
    return copies.view(-1, *part.shape[1:])


def _copy_pieces(table: Any, wanted: torch.Tensor) -> torch.Tensor:
    meta = table._meta
    form = (wanted.numel(), *meta.shape[1:]), meta.stride(), meta.storage_offset()
    return _copy_words(table._weight, wanted).view(meta.dtype).as_strided(*form)


def _copy_words(weight: Any, wanted: torch.Tensor) -> torch.Tensor:
    chosen, part = choose(weight, wanted), weight.pooled[1]
    if not chosen.hold:
        return in_waves(chosen, functools.partial(_copy_words, weight))
    return chosen.words(part.offset, part.size).index_select(0, chosen.indices()[0])


def are_ids(ids: object) -> bool:
    is_integer = isinstance(ids, torch.Tensor) and ids.dtype in (torch.int32, torch.int64)
    return is_integer and isinstance(ids, torch.Tensor) and ids.numel() > 0


def _embedding(func: Any, table: Any, ids: torch.Tensor, *_: Any) -> Any:
    """The other arguments concern only backward, which does not read the table."""
    if not _is_stacked(table):
        return None
    if not ids.numel():
        return torch.empty(*ids.shape, *table.shape[1:], dtype=table.dtype, device=table.device)
    if not are_ids(ids):
        return None
    if isinstance(table, PackedTensor):  # each row is expanded once
        return func(*_gather(table, ids)[:2])
    return _copy_pieces(table, ids).contiguous().view(*ids.shape, *table.shape[1:])


def _embedding_bag(func: Any, table: Any, ids: torch.Tensor, *rest: Any) -> Any:
    if not (_is_stacked(table) and are_ids(ids)):
        return None
    compact, places, wanted = _gather(table, ids)
    if len(rest) > 6:  # the row that is only padding
        found = (wanted == rest[6]).nonzero()
        rest = (*rest[:6], int(found) if len(found) else -1)
    *results, winners = func(compact, places, *rest)
    if len(rest) > 2 and rest[2] == _MAX_MODE and winners.numel():
        rows = wanted.to(winners, non_blocking=True)[winners.clamp(0, len(wanted) - 1)]
        winners = rows.where(winners >= 0, winners)  # a GPU marks an empty bag with -1
    return (*results, winners)


def _index_select(func: Any, table: Any, dimension: int, ids: torch.Tensor) -> Any:
    if not (_is_stacked(table) and dimension % table.dim() == 0 and are_ids(ids)):
        return None
    compact, places, _ = _gather(table, ids)
    return func(compact, 0, places)


def _index(func: Any, table: Any, indices: list[Any]) -> Any:
    if not (_is_stacked(table) and indices and are_ids(ids := indices[0])):
        return None
    compact, places, _ = _gather(table, ids.where(ids >= 0, ids + len(table)))
    return func(compact, [places, *indices[1:]])


def _prefetch(experts: Any, chosen: list[int]) -> None:
    """Their reads then run together, where each would wait for the last."""
    _, part = next(parts_of(experts))
    if not isinstance(part, PagedTensor) or not (stack := part._weight.stack):
        return
    if (pool := stack.pool) and 1 < len(chosen) <= pool.at_once:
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
    # A blocking copy would wait for the stream, which may be waiting for uploads.
    uploaded = torch.tensor(offsets, dtype=torch.int32, device="cpu").to(
        rows.device, non_blocking=True
    )
    for batch, own in zip(batches, uploaded.split(step), strict=True):
        first, last = batch[0], batch[-1]
        if first == last:
            some = experts[first : last + 1]
        else:
            some = _expand_pieces(experts, torch.tensor(batch, device="cpu"))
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
