# SPDX-License-Identifier: MIT
"""The items of a put or a get: arrays or raw addresses, as the library takes them."""

from __future__ import annotations

import array
import ctypes
import itertools
from collections.abc import Iterable, Mapping, Sequence
from ctypes import sizeof
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from . import _library as c
from . import _native
from .device import Device
from .keys import Key, pack_key, pack_keys, to_key
from .spans import Array, Region, address_of, region_of

# An integer, or integers in a list, in a list of rows, or in an array of one or two dimensions.
Numbers = Any


class Item(NamedTuple):
    """An array, or a list of them, which lie end to end in a page from `page_offset` on."""

    key: Key
    arrays: Array | list[Array] = ()
    page_offset: int = 0
    page_bytes: int = 0  # of the whole page: a put may be a part, and a get checks it


@dataclass(frozen=True, eq=False)
class Spans:
    """Raw addresses: a row for each key, whose spans lie end to end in its page.

    `sizes` is one for all, one for each column, or one for each span. With `blocks`, one for each
    key, `addresses` is a single row, and a span lies at `addresses[j] + blocks[i] * strides[j]`.
    The memory must stay until it is copied, as `owner` does.
    """

    keys: Sequence[Key]
    addresses: Numbers = ()
    sizes: Numbers = 0
    _: KW_ONLY
    blocks: Numbers = None
    strides: Numbers = None
    on_device: bool = False
    page_offset: int = 0
    page_bytes: int = 0
    owner: object = None


Items = Mapping[Any, Array] | Spans | Iterable[Item | Spans]


def _integers(numbers: Numbers, what: str) -> memoryview:
    """Of 64 bits, and without a copy if they are such already."""
    try:
        view = memoryview(numbers)
        if view.ndim in (1, 2) and view.itemsize == 8 and view.format in ("l", "L", "q", "Q"):
            return view
    except (TypeError, ValueError):
        pass
    numbers = numbers.tolist() if hasattr(numbers, "tolist") else numbers
    rows: list[Any] = list(numbers) if isinstance(numbers, Iterable) else [numbers]
    try:
        if not rows or not isinstance(rows[0], Iterable):
            return memoryview(array.array("q", rows))
        if len(widths := set(map(len, rows))) > 1:
            raise ValueError(f"the rows of the {what} differ in length")
        view = memoryview(array.array("q", itertools.chain.from_iterable(rows)))
    except (OverflowError, TypeError) as error:
        raise ValueError(f"the {what} must be integers below 2^63: {error}") from None
    return view.cast("B").cast("q", [len(rows), *widths]) if len(view) else view


def _matrix(view: memoryview, rows: int, columns: int, what: str) -> tuple[int, int, int]:
    """Its address and strides as a table, in which one number or one row stands for all."""
    shape, strides = view.shape or (), view.strides or ()
    if shape == (rows, columns):
        return address_of(view), strides[0], strides[1]
    if shape == (rows * columns,):
        return address_of(view), strides[0] * columns, strides[0]
    if shape in ((1,), (columns,)):
        return address_of(view), 0, strides[0] if shape[0] > 1 else 0
    raise ValueError(f"{what} of the shape {shape} do not fit {rows} keys of {columns} spans")


_ZERO = memoryview(array.array("q", [0]))
_ZEROES = (address_of(_ZERO), 0, 0)


def _table(spans: Spans, keys: bytes, chain: bool) -> tuple[bytearray, bytearray]:
    rows = len(keys) // sizeof(c.Key)
    addresses, sizes = _integers(spans.addresses, "addresses"), _integers(spans.sizes, "sizes")
    columns, blocks_at, strides_at = (addresses.shape or (0,))[-1], _ZEROES, _ZEROES
    if (spans.blocks is None) != (spans.strides is None):
        raise ValueError("blocks and strides go together")
    if spans.blocks is not None:
        blocks, strides = _integers(spans.blocks, "blocks"), _integers(spans.strides, "strides")
        if blocks.shape != (rows,):
            raise ValueError(f"blocks of the shape {blocks.shape} do not fit {rows} keys")
        blocks_at = (*_matrix(blocks, rows, 1, "blocks")[:2], 0)
        strides_at = _matrix(strides, rows, columns, "strides")
    elif addresses.ndim == 1:
        if columns % rows if rows else columns:
            raise ValueError(f"{columns} addresses do not divide among {rows} keys")
        columns //= rows or 1
    return _native.make_items(
        keys,
        columns,
        _matrix(addresses, rows, columns, "addresses"),
        _matrix(sizes, rows, columns, "sizes"),
        blocks_at,
        strides_at,
        c.unsigned(spans.page_offset, "a page offset"),
        c.unsigned(spans.page_bytes, "a page's size"),
        c.TIER_DEVICE if spans.on_device else c.TIER_HOST,
        chain,
    )


def _pack_spans(item: Item, regions: list[Region]) -> bytes:
    spans, offset = [], c.unsigned(item.page_offset, "a page offset")
    for region in regions:
        addresses, size = region.runs()
        for address in addresses:
            spans.append(bytes(c.Span(address, offset, size, not region.on_device)))
            offset += size
    return b"".join(spans)


def _pointer(data: bytes, to: Any) -> Any:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.POINTER(to))


class Batch:
    """Gathered as bytes: the collector would go through objects again and again as they add up."""

    def __init__(
        self,
        items: Items,
        device: Device,
        stream: int | None,
        to_fill: bool,
        chain: bool,
        parent: Key | None,
    ) -> None:
        self.keys: list[Key] = []
        self.owners: list[object] = []  # of the memory to copy
        self.on_device = False
        self._structs = bytearray()
        self._pointees: list[object] = []
        if isinstance(items, Mapping):
            items = map(Item, items, items.values())
        for item in [items] if isinstance(items, Spans) else items:
            if isinstance(item, Spans):
                self._add_table(item, chain, parent)
                parent = None  # each table is a chain of its own
            else:
                self._add_arrays(item, device, stream, to_fill, parent)
                parent = item.key if chain else None

    def structs(self) -> Any:
        return (c.Item * len(self.keys)).from_buffer(self._structs)

    def _parent(self, key: Key | None) -> Any:
        if key is None:
            return None
        self._pointees.append(packed := pack_key(key))
        return _pointer(packed, c.Key)

    def _add_table(self, spans: Spans, chain: bool, parent: Key | None) -> None:
        keys = spans.keys if isinstance(spans.keys, (str, bytes)) else list(spans.keys)
        packed = b"".join(pack_keys(keys))
        items, table = _table(spans, packed, chain)
        if items and parent is not None:
            c.Item.from_buffer(items).parent = self._parent(parent)
        self._structs += items
        self._pointees += (packed, table)
        self.keys += keys
        self.owners.append(spans.owner)
        self.on_device |= spans.on_device

    def _add_arrays(
        self, item: Item, device: Device, stream: int | None, to_fill: bool, parent: Key | None
    ) -> None:
        arrays = item.arrays if isinstance(item.arrays, (list, tuple)) else [item.arrays]
        regions = [region_of(array, device, stream, to_fill) for array in arrays]
        if to_fill and not all(region.writable for region in regions):
            raise ValueError(f"an array to get {item.key!r} into is read-only")
        if to_fill and any(region.repeats for region in regions):
            raise ValueError(f"an array to get {item.key!r} into is broadcast: its items overlap")
        spans = _pack_spans(item, regions)
        self._structs += bytes(
            c.Item(
                to_key(item.key),
                _pointer(spans, c.Span),
                len(spans) // sizeof(c.Span),
                sizeof(c.Span),
                c.unsigned(item.page_bytes, "a page's size"),
                self._parent(parent),
            )
        )
        self._pointees.append(spans)
        self.keys.append(item.key)
        self.owners += [region.owner for region in regions]
        self.on_device |= any(region.on_device for region in regions)
