# SPDX-License-Identifier: MIT
"""Moving a weight by giving its storage other memory.

Every view, tie and alias of a weight shares that storage, so all of them follow, with their strides
and types. A storage that has no memory raises when it is read: it never shows other bytes.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
from collections.abc import Callable
from ctypes import byref
from typing import Any

import torch

from .. import _library as c
from ..device import available_memory
from ..source import Memory
from ..torch import private
from ..torch.pin import synchronize
from ..torch.tensor import tensor_at

_DL_TYPES = {"cpu": 1, "cuda": 2}
_PROT_NONE = 0
_MAPPED = 2  # cudaHostRegisterMapped

_runtime: Callable[[], Any] = torch.cuda.cudart
_swap = private.find("torch:UntypedStorage._swap_data_ptr_")
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _bytes_at(owner: object, address: int, size: int, device: torch.device) -> torch.Tensor:
    place = _DL_TYPES[device.type], device.index or 0
    return tensor_at(owner, address, place, torch.uint8, (size,), (1,))


def _on_device(address: int) -> int:
    """Where kernels find locked host memory. PyTorch has no call for that."""
    found, driver = ctypes.c_uint64(), ctypes.CDLL("libcuda.so.1")
    if error := driver.cuMemHostGetDevicePointer_v2(byref(found), ctypes.c_void_p(address), 0):
        raise RuntimeError(f"the GPU cannot map a weight's host memory: CUDA error {error}")
    return found.value


def _unlock(_: mmap.mmap, address: int, device: torch.device) -> None:
    """The mapping must outlive this call."""
    synchronize(device)
    _runtime().cudaHostUnregister(address)


class Staging:
    """Host memory that a GPU's kernels can use too, where a weight waits while its model loads."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        """Moves the storage here, and frees the memory that it had."""
        self.nbytes, device = storage.nbytes(), storage.device
        if self.nbytes > available_memory():
            raise MemoryError(
                "paged weights wait in host memory while they load, and that has run out: the "
                "machine needs room for the layers of all its ranks"
            )
        self._mapping = mmap.mmap(-1, self.nbytes, mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            self._mapping.madvise(mmap.MADV_HUGEPAGE)
        view = torch.frombuffer(self._mapping, dtype=torch.uint8)
        self.address = view.data_ptr()
        self._unlock: Callable[[], object] = lambda: None
        if device.type == "cuda":
            torch.cuda.check_error(_runtime().cudaHostRegister(self.address, self.nbytes, _MAPPED))
            self._unlock = c.at_death(self, _unlock, self._mapping, self.address, device)
            view = _bytes_at(view, _on_device(self.address), self.nbytes, device)
        _swap(storage, view.copy_(_bytes_of(storage)).untyped_storage())

    def discard(self) -> None:
        """The addresses stay taken, so whatever has kept one faults."""
        self._unlock()
        self._mapping.madvise(mmap.MADV_DONTNEED)
        _mprotect(self.address, self.nbytes, _PROT_NONE)


def unstage(storage: torch.UntypedStorage) -> None:
    """Gives it PyTorch's own memory again."""
    _swap(storage, _bytes_of(storage).clone().untyped_storage())


class Weight:
    """A staged storage that is to be paged."""

    def __init__(self, name: str, storage: torch.UntypedStorage, staging: Staging) -> None:
        self.name, self._storage, self._staging = name, storage, staging
        self._device = storage.device
        self.source = Memory(staging.address, staging.nbytes, staging)
        self._sums: tuple[torch.Tensor, torch.Tensor] | None = None  # as loaded, and the latest
        self._summed = torch.cuda.Event() if self._device.type == "cuda" else None

    def leave_source(self) -> None:
        self.withdraw()
        self._staging.discard()

    def place(self, address: int) -> None:
        memory = _bytes_at(None, address, self.source.size, self._device)
        _swap(self._storage, memory.untyped_storage())

    def withdraw(self) -> None:
        private.forbid_pointer(self._storage, self._fault("was read outside its layer's call"))

    def before_use(self) -> None:
        """Raises if the last use wrote to it, since an upload undoes that.

        That use's own result was right. Asking only now keeps the host a pass ahead of the GPU.
        """
        if self._summed is not None:
            self._summed.synchronize()
        if self._sums is None:
            self._sums = (sums := _sums_of(self._storage).cpu()), sums
        if not torch.equal(*self._sums):
            raise RuntimeError(self._fault("its layer's call has changed it"))

    def after_use(self) -> None:
        assert self._sums is not None
        self._sums = self._sums[0], _sums_of(self._storage).to("cpu", non_blocking=True)
        if self._summed is not None:
            self._summed.record(torch.cuda.current_stream(self._device))

    def _fault(self, what: str) -> str:
        return (
            f"{self.name} is paged by vramp, and {what}: name it in "
            '"keep" of --model-loader-extra-config'
        )


def _sums_of(storage: torch.UntypedStorage) -> torch.Tensor:
    """Of the rows and columns of a square of its words, so that moved bytes show too.

    That is two reads of device memory, which is far faster than the upload. Version counters would
    miss a write through `.data` or a pointer. With odd sides, top bits do not cancel.
    """
    data = _bytes_of(storage)
    words = data[: len(data) // 8 * 8].view(torch.int64)
    side = (math.isqrt(len(words)) - 1) | 1
    square = words[: side * side].view(side, side)
    return torch.cat([square.sum(0), square.sum(1), words[side * side :], data[-8:].long()])
