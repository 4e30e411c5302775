# SPDX-License-Identifier: MIT
"""Slicing and joining tensors by rearranging their extents, and reading them.

A layout is a list of extents in the order of their page offsets, with no gaps.
"""

from __future__ import annotations

import bisect
import ctypes
import itertools
import math
from collections.abc import Iterator, Sequence

from .. import _library as c
from ..source import Extent, File

Layout = list[Extent]

# Past these, converting once beats gathering at every load.
_SHORTEST_ROW = 64
_MOST_PIECES = 4096


def _cut_extent(extent: Extent, start: int, stop: int, shift: int) -> Iterator[Extent]:
    source, offset, width, origin, _, stride = extent
    start, stop = max(start, origin), min(stop, extent.page_end)
    while start < stop:
        row, column = divmod(start - origin, width)
        size = min(width - column, stop - start)
        rows = (stop - start) // width if size == width else 1
        at = offset + row * (stride or width) + column
        yield Extent(source, at, size, start + shift, rows, stride if rows > 1 else 0)
        start += rows * size


def cut(layout: Layout, start: int, size: int, to: int = 0) -> Layout:
    """`size` bytes from `start`, placed at the page offset `to`."""
    first = bisect.bisect_right(layout, start, key=lambda extent: extent.page_end)
    last = bisect.bisect_left(layout, start + size, key=lambda extent: extent.page_offset)
    return [
        piece
        for extent in layout[first:last]
        for piece in _cut_extent(extent, start, start + size, to - start)
    ]


def gather(layout: Layout, start: int, axes: Sequence[tuple[int, int]]) -> Layout | None:
    """A strided view in row-major order, or None if it is too scattered.

    `axes` has each dimension's length and stride in bytes, and ends with (item size, 1).
    """
    if any(length == 0 for length, _ in axes):
        return []
    merged = [axes[-1]]
    for length, stride in reversed(axes[:-1]):
        if stride == math.prod(merged[0]):
            merged[0] = (length * merged[0][0], merged[0][1])
        elif length > 1:
            merged.insert(0, (length, stride))
    width, _ = merged.pop()
    if not merged:
        return cut(layout, start, width)

    rows, stride = merged.pop()
    if stride < width or width < _SHORTEST_ROW or math.prod(n for n, _ in merged) > _MOST_PIECES:
        return None
    result: Layout = []
    for steps in itertools.product(*([i * step for i in range(n)] for n, step in merged)):
        span = cut(layout, start + sum(steps), (rows - 1) * stride + width)
        if len(span) > 1 or span[0].rows > 1:
            return None
        to = len(result) * rows * width
        result.append(Extent(span[0].source, span[0].offset, width, to, rows, stride))
    return result


def interleave(parts: Sequence[Layout], rounds: int) -> Layout | None:
    """Takes an equal share of each part in turn, as joining along an inner dimension does."""
    shares = [(part, part[-1].page_end // rounds) for part in parts if part]
    if rounds > 1 and (rounds > _MOST_PIECES or any(n < _SHORTEST_ROW for _, n in shares)):
        return None
    result: Layout = []
    for turn in range(rounds):
        for part, size in shares:
            result += cut(part, turn * size, size, result[-1].page_end if result else 0)
    return result


def pick(layout: Layout, rows: Sequence[int], size: int) -> Layout | None:
    """Those rows of `size` bytes, in that order."""
    runs = [list(run) for _, run in itertools.groupby(enumerate(rows), lambda p: p[1] - p[0])]
    if len(runs) > _MOST_PIECES:
        return None
    return [
        e for run in runs for e in cut(layout, run[0][1] * size, len(run) * size, run[0][0] * size)
    ]


def read(layout: Layout, address: int) -> None:
    """Into host memory, with plain reads."""
    for source, offset, width, origin, rows, stride in layout:
        for row in range(rows):
            to, at = address + origin + row * width, offset + row * (stride or width)
            if isinstance(source, File):
                c.file_read(source._address, to, at, width)
            else:
                ctypes.memmove(to, source.address + at, width)
