# SPDX-License-Identifier: MIT
"""The bytes of one paged tensor, and the pages that they can be leased as.

That is one page for all of them, a slot of a pool for an expert or a row, or a page for any range
of a weight that the budget cannot hold. All are cut from the same source, which never changes:
a write gives the weight a new one.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

from ..sizes import padded
from . import layout
from .layout import Layout
from .pages import Page, define
from .scratch import Scratch
from .tensor import no_address

if TYPE_CHECKING:
    from .paged import PagedModel
    from .pager import Pager
    from .pin import Pin
    from .pools import Part, Stack

_MOST_RANGES = 1 << 14


def span_of(meta: torch.Tensor) -> tuple[int, int]:
    """Where a view's bytes begin and end in its weight."""
    if not meta.numel():
        return 0, 0
    first, item = int(meta.storage_offset()), meta.element_size()
    last = first + sum((n - 1) * step for n, step in zip(meta.shape, meta.stride(), strict=True))
    return first * item, (last + 1) * item


class Weight:
    """Its pages are forgotten when the last tensor over it is gone."""

    def __init__(
        self, pager: Pager, name: str, source: Layout, nbytes: int, scratch: Scratch
    ) -> None:
        self.pager, self.name, self.source, self.scratch = pager, name, source, scratch
        self.nbytes, self.size = nbytes, padded(nbytes)
        self.no_address = no_address(name)
        self.page = define(pager.cache, name, source, nbytes, self)
        self.model: Callable[[], PagedModel | None] = lambda: None  # that it was paged for
        self.pooled: tuple[Stack, Part] | None = None
        self.ranges: dict[tuple[int, int], Page] | None = None  # while it is not leased whole
        self.is_buffer = self.is_packed = False
        self.was_wanted = False  # by an operator, while it had no place
        self.was_copied = False  # in a pass, for want of room
        # With either of these two, the bytes may differ from the source.
        self.pin: Pin | None = None
        self.copy: torch.Tensor | None = None  # outside the budget; see arrays.py and writes.py
        self.array_owner: Callable[[], object] = lambda: None  # gives None while it has no array

    @property
    def memory(self) -> tuple[object, int] | None:
        """The owner and the address of its bytes, if they have a place that needs no lease."""
        if (copy := self.copy) is not None:
            return copy, copy.data_ptr()
        return (pin, pin.address) if (pin := self.pin) else None

    @property
    def stack(self) -> Stack | None:
        """While its pieces can be had from a pool."""
        is_pooled = self.pooled and self.pooled[0].pool and not self.memory
        return self.pooled[0] if self.pooled and is_pooled else None

    @property
    def is_pooled(self) -> bool:
        """Whether passes read only pieces of it."""
        if not ((stack := self.stack) and self.pooled) or self.pooled[1].is_read_whole:
            return False
        return stack.kind != "experts" or not self.pager.are_pools_idle

    def place_at_hand(self) -> tuple[object, int] | None:
        """The usual ways to its bytes, at little cost: its pin, or the run that it comes in."""
        if self.copy is not None:
            return None
        if pin := self.pin:
            return pin, pin.address
        return (
            None if self.pooled or self.ranges is not None else self.pager.runs.take(self.page.key)
        )

    def page_for(self, meta: torch.Tensor, from_pool: bool) -> tuple[Page, int] | None:
        """The page that holds a view, and where the weight's first byte would be in it."""
        self.was_wanted = True
        stack = self.stack if from_pool else None
        is_whole = self.ranges is None and self.size <= self.pager.room
        if is_whole and not stack:
            return self.page, 0
        start, stop = span_of(meta)
        if stack and self.pooled:
            part = self.pooled[1]
            is_one_piece = (index := start // part.size) == (stop - 1) // part.size
            if stack.kind == "experts":
                self.pager.experts_read.add(is_one_piece)
            if is_one_piece:
                return stack.page(part.first + index), part.offset - index * part.size
        if is_whole:
            return self.page, 0
        if padded(stop - start) > self.pager.room:
            return None
        if self.ranges is None or len(self.ranges) > _MOST_RANGES:
            self.ranges = {}
        if not (page := self.ranges.get((start, stop))):
            extents, name = layout.cut(self.source, start, stop - start), f"{self.name}@{start}"
            page = self.ranges[start, stop] = define(self.pager.cache, name, extents, stop - start)
        return page, -start

    def read(self, start: int, stop: int) -> torch.Tensor:
        """Bytes of the source, on the host. It goes around the cache, so it needs no room there."""
        data = torch.empty(stop - start, dtype=torch.uint8, device="cpu")
        layout.read(layout.cut(self.source, start, stop - start), data.data_ptr())
        return data

    def write(self, start: int, data: torch.Tensor) -> None:
        """Takes bytes on the host, and changes nothing if it fails."""
        stop = start + len(data)
        source = [
            *layout.cut(self.source, 0, start),
            *layout.cut(self.scratch.write(data), 0, len(data), start),
            *layout.cut(self.source, stop, self.nbytes - stop, stop),
        ]
        self.set_source(source)
        # Each write handles every extent. This balances that against writing it all anew.
        if len(source) > 32 + math.isqrt(self.nbytes >> 11):
            with contextlib.suppress(OSError):
                self.set_source(self.scratch.write(self.read(0, self.nbytes)))

    def set_source(self, source: Layout) -> None:
        with self.pager.locked():
            self.pager.replays.before_change(self)
            self.page = define(self.pager.cache, self.name, source, self.nbytes, self)
            self.source, self.ranges = source, None
            if self.pooled:
                self.pooled[1].source = source
                self.pooled[0].renew()
