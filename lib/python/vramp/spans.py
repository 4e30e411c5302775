# SPDX-License-Identifier: MIT
"""Finding the memory of another package's array, through the buffer protocol or DLPack."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import math
import sys
from ctypes import c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from .device import Device
from .page import LEGACY_STREAM

# Anything with __dlpack__() or the buffer protocol, which has no type before Python 3.12.
Array = Any

_MOST_RUNS = 1 << 24
_DL_HOST_TYPES = (1, 3)  # ordinary memory, and CUDA's pinned
_DL_READ_ONLY_OR_COPIED = 3
_STRIDED_BUFFER = 0x18


# A test checks these two against the structs in _native.c.
class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def _python(name: str, gives: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(gives, ctypes.py_object, *arguments)((name, ctypes.pythonapi))


_capsule_name = _python("PyCapsule_GetName", c_char_p)
_capsule_pointer = _python("PyCapsule_GetPointer", c_void_p, c_char_p)
_get_buffer = _python("PyObject_GetBuffer", ctypes.c_int, c_void_p, ctypes.c_int)


class Region(NamedTuple):
    owner: object  # the memory stays for as long as this lives
    address: int
    axes: list[tuple[int, int]]  # lengths, and strides in bytes; the last is (item size, 1)
    on_device: bool
    writable: bool

    @property
    def repeats(self) -> bool:
        lengths = [length for length, _ in self.axes]
        return all(lengths) and any(length > 1 and not stride for length, stride in self.axes)

    def runs(self) -> tuple[list[int], int]:
        """The addresses of its unbroken runs in row-major order, and their one size."""
        axes, size = [axis for axis in self.axes if axis[0] != 1], 1
        while axes and axes[-1][1] == size:
            size *= axes.pop()[0]
        count = math.prod(length for length, _ in axes)
        if not size * count:
            return [], 0
        if count > _MOST_RUNS:
            raise ValueError(f"an array lies in {count} pieces: make it contiguous")
        steps = ([i * stride for i in range(length)] for length, stride in axes)
        return [self.address + sum(step) for step in itertools.product(*steps)], size


def region_of(array: Array, device: Device, stream: int | None, to_fill: bool) -> Region:
    """On a GPU, the array's producer orders `stream` after its own work."""
    try:
        view = memoryview(array)
    except (TypeError, ValueError, BufferError) as error:  # no buffer has bfloat16, say
        if not hasattr(array, "__dlpack__"):
            name = type(array).__name__
            raise TypeError(f"a {name} has neither a buffer nor DLPack: {error}") from None
        return _from_dlpack(_as_it_reads(array, to_fill), device, stream)
    if view.format == "O" or view.suboffsets:
        raise TypeError("an array of pointers cannot be copied as bytes")
    axes = [*zip(view.shape or (), view.strides or (), strict=True), (view.itemsize, 1)]
    return Region(view, address_of(view), axes, False, not view.readonly)


def address_of(view: memoryview) -> int:
    buffer = (c_void_p * 11)()  # a Py_buffer, which starts with the address
    _get_buffer(view, buffer, _STRIDED_BUFFER)
    address = buffer[0] or 0
    ctypes.pythonapi.PyBuffer_Release(buffer)
    return address


def _is_tensor(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def _as_it_reads(array: Array, to_fill: bool) -> Array:
    """PyTorch conjugates and negates by a bit on the view, which DLPack does not carry."""
    if not _is_tensor(array) or not (array.is_conj() or array.is_neg()):
        return array
    if to_fill:
        raise BufferError(
            "a tensor with the conjugate or negative bit set cannot be filled with bytes: get into "
            "a plain tensor, and copy_() that"
        )
    return array.resolve_conj().resolve_neg()


def _on_its_gpu(array: Array, number: int) -> contextlib.AbstractContextManager[object]:
    """A producer orders our stream after that of its current GPU, which must be the array's."""
    current: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if _is_tensor(array):
        current = sys.modules["torch"].cuda.device(number)
    elif isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())):
        current = sys.modules["cupy"].cuda.Device(number)
    return current


def _opened(capsule: object) -> tuple[_Tensor, bool]:
    """Its tensor, and whether that may be written to."""
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name != b"dltensor_versioned":
        return _Tensor.from_address(pointer), True
    versioned = _Versioned.from_address(pointer)
    return versioned.tensor, not versioned.flags & _DL_READ_ONLY_OR_COPIED


def _from_dlpack(array: Array, device: Device, stream: int | None) -> Region:
    kind, number = map(int, array.__dlpack_device__())
    on_device = kind not in _DL_HOST_TYPES
    if on_device and kind != device.dlpack()[0]:
        raise BufferError(
            f"an array on DLPack's device {kind}:{number} is neither on the host nor on a device "
            f"of the same kind as {device.name}"
        )
    options = {"stream": stream or LEGACY_STREAM} if on_device else {}
    with _on_its_gpu(array, number) if on_device else contextlib.nullcontext():
        try:
            capsule = array.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = array.__dlpack__(**options)

    # The capsule is never consumed, so it frees the tensor when it goes.
    tensor, writable = _opened(capsule)
    item, odd_bits = divmod(tensor.bits * tensor.lanes, 8)
    if odd_bits:
        raise TypeError("an array's items are not whole bytes: view it as uint8")
    shape = tensor.shape[: tensor.rank]
    axes = [
        (length, item * (tensor.strides[i] if tensor.strides else math.prod(shape[i + 1 :])))
        for i, length in enumerate(shape)
    ]
    address = tensor.data + tensor.byte_offset
    return Region(capsule, address, [*axes, (item, 1)], on_device, writable)
