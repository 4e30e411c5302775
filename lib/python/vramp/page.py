# SPDX-License-Identifier: MIT
"""Pages that are held in place, and their way to any framework through DLPack."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from . import _native
from ._library import NO_STREAM
from .device import Device

# DLPack's type code and bits.
DTYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
}
# DLPack numbers CUDA's default streams as the driver does.
LEGACY_STREAM = 1
_UNORDERED = -1


class Place(NamedTuple):
    owner: object  # the page stays for as long as this lives
    address: int
    bytes: int
    slot: int | None
    use: Callable[[int], None]


class Lease:
    """Pages at fixed addresses, until it is released and every array made from them is gone."""

    def __init__(self, device: Device, places: list[Place], writes: bool = False) -> None:
        self.device, self.writes = device, writes
        self._places: list[Place] | None = places

    def release(self) -> None:
        """A second call does nothing."""
        self._places = None

    def use(self, stream: int) -> None:
        """Orders another stream after the uploads, and makes the release cover its work too."""
        for use in {place.use for place in self._held()}:
            use(stream)

    def _held(self) -> list[Place]:
        if self._places is None:
            raise ValueError("the lease was released")
        return self._places

    def __enter__(self) -> Lease:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __len__(self) -> int:
        return len(self._held())

    def __getitem__(self, index: int) -> Page:
        return Page(self, index, "uint8", (self._held()[index].bytes,), 0)

    def __iter__(self) -> Iterator[Page]:
        return (self[index] for index in range(len(self)))


@dataclass(frozen=True, eq=False)
class Page:
    """An array over a page of a lease, for `torch.from_dlpack()` and its like."""

    _lease: Lease
    _index: int
    dtype: str
    shape: tuple[int, ...]
    _offset: int

    @property
    def _place(self) -> Place:
        return self._lease._held()[self._index]

    @property
    def address(self) -> int:
        return self._place.address + self._offset

    @property
    def slot(self) -> int | None:
        """In its pool, if it has one."""
        return self._place.slot

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype][1] // 8

    def view(self, dtype: str, shape: Sequence[int] | None = None, offset: int = 0) -> Page:
        """The bytes from `offset` on as a row-major array; by default, as one long row."""
        if dtype not in DTYPES:
            raise ValueError(f"{dtype!r} is none of the types {', '.join(DTYPES)}")
        item = DTYPES[dtype][1] // 8
        if not 0 <= offset <= self.nbytes or (self._offset + offset) % item:
            raise ValueError(f"no {dtype} starts at byte {offset} of these {self.nbytes}")
        if shape is None:
            shape = (-(-(self.nbytes - offset) // item),)
        shape = tuple(map(operator.index, shape))
        if min(shape, default=0) < 0 or offset + math.prod(shape) * item > self.nbytes:
            raise ValueError(f"{dtype}{list(shape)} at {offset} does not fit {self.nbytes} bytes")
        return replace(self, dtype=dtype, shape=shape, _offset=self._offset + offset)

    def tobytes(self) -> bytes:
        """A copy on the host."""
        place = self._place
        place.use(NO_STREAM)
        return self._lease.device.read(self.address, self.nbytes)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._lease.device.dlpack()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device, place = self._lease.device, self._place
        if copy or (dl_device is not None and tuple(dl_device) != device.dlpack()):
            raise BufferError(f"a page is shared where it lies, on {device.name}, and not copied")
        if not device.is_cuda:
            place.use(NO_STREAM)
        elif stream != _UNORDERED:
            place.use(LEGACY_STREAM if stream is None else stream)
        strides = tuple(math.prod(self.shape[i + 1 :]) for i in range(len(self.shape)))
        versioned = max_version is not None and max_version[0] >= 1
        layout = DTYPES[self.dtype], self.shape, strides
        return _native.capsule(
            place.owner, self.address, device.dlpack(), *layout, versioned, self._lease.writes
        )
