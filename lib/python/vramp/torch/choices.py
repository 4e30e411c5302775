# SPDX-License-Identifier: MIT
"""From an array of choices, a router's or a lookup's, to the slots of a pool, in one call."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .. import _native
from .tensor import tensor_at

if TYPE_CHECKING:
    from .pager import Pager
    from .pools import PoolOwner

# How the choices are sorted. BY_SLOT puts the pieces that are still loading last. FOR_GRADIENTS is
# BY_PIECE from wave to wave too, since gradients are summed in that order.
AS_GIVEN, BY_PIECE, BY_SLOT, FOR_GRADIENTS = range(4)

_HOST = torch.device("cpu")
_WORDS = {t.itemsize: t for t in (torch.int64, torch.int32, torch.int16, torch.int8)}

# A piece's slot, and where its choices start and stop among the sorted ones.
Group = tuple[int, int, int]


class Chosen(NamedTuple):
    """A tuple lets go of its last item first, so the lease ends before the pool is destroyed."""

    pool: PoolOwner
    pager: Pager
    choices: torch.Tensor  # on the host
    arrays: torch.Tensor  # likewise; see indices()
    hold: _native.Hold | None  # None if the pool cannot hold them at once
    base: int
    slots: int  # of the pool
    groups: tuple[Group, ...]  # by slot, but those that are still loading last
    ready: int  # the groups before those

    def indices(self) -> tuple[torch.Tensor, ...]:
        """On the device: each sorted choice's slot and source, and each choice's place in those."""
        arrays, device = self.arrays, self.pager.device
        # A blocking copy would wait for the stream, which may be waiting for uploads.
        return (arrays if device == _HOST else arrays.to(device, non_blocking=True)).unbind()

    def wait(self) -> None:
        """Until the current stream may read those that were still loading."""
        if self.hold and self.ready < len(self.groups):
            _native.use(self.hold, self.pager.stream())

    def in_each_slot(
        self, offset: int, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> torch.Tensor:
        """A view of the whole pool. It holds nothing, so it is to be read only under a lease."""
        step, device = self.pool.pool.stride // dtype.itemsize, self.pager.dlpack_device
        return tensor_at(
            None, self.base + offset, device, dtype, (self.slots, *shape), (step, *strides)
        )

    def words(self, offset: int, size: int) -> torch.Tensor:
        """So many bytes of each slot, as the widest integers, which any device gathers fast."""
        known = self.pool.views_at(self.base, self.slots)
        if (words := known.get((offset, size))) is None:
            word = _WORDS[math.gcd(size, 8)]
            words = self.in_each_slot(offset, word, (size // word.itemsize,), (1,))
            known[offset, size] = words
        return words


def choose(
    weight: Any,
    choices: torch.Tensor,
    order: int = AS_GIVEN,
    per_source: int = 1,
    early: bool = False,
    once: bool = False,
) -> Chosen:
    """Waits for the device, and leases those pieces of a pooled weight's stack.

    If `early`, some may still be loading. A source, as a token is, makes so many choices in turn.
    """
    is_plain = type(choices) is torch.Tensor and choices.is_cpu and not choices.is_neg()
    if not (is_plain and choices.dtype is torch.int64 and choices.is_contiguous()):
        choices = torch.empty(choices.shape, dtype=torch.int64, device=_HOST).copy_(choices)
    stack, pager = weight.pooled[0], weight.pager
    count, (pool, table) = choices.numel(), stack.table()
    arrays = torch.empty(3, count, dtype=torch.int64, device=_HOST)
    given = choices.data_ptr(), count, per_source, arrays.data_ptr()
    try:
        answer = _native.choose(table, pager.stream(), once, early, order, *given)
    except IndexError as wrong:
        size = f"{stack.count} {stack.kind}"
        raise IndexError(f"index {wrong} is out of range for {weight.name}, of {size}") from None
    return Chosen(pool, pager, choices, arrays, *answer)


def in_waves(
    chosen: Chosen,
    work: Callable[..., torch.Tensor],
    inputs: Callable[[torch.Tensor], torch.Tensor] | None = None,
) -> torch.Tensor:
    """Where the pool cannot hold them at once. `work` gives a row for each of a wave's choices.

    It is also given the wave's share of what `inputs` makes of the sources.
    """
    # With half of the pool, the next wave's uploads run beside this one's kernels.
    step, (_, sources, places) = max(chosen.pool.at_once // 2, 1), chosen.indices()
    starts = [start for _, start, _ in chosen.groups[step::step]]
    shares: list[Iterable[torch.Tensor]] = [chosen.arrays[0].tensor_split(starts)]
    if inputs:
        shares.append(inputs(sources).split([len(wave) for wave in shares[0]]))
    return torch.cat(list(map(work, *shares))).index_select(0, places)
