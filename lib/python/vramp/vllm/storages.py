# SPDX-License-Identifier: MIT
"""Moving a weight by giving its storage other memory.

Every view, tie and alias of a weight shares that storage, so all of them follow, with their strides
and types. A storage that has no memory raises when it is read: it never shows other bytes.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
from collections.abc import Callable
from ctypes import byref
from typing import Any

import torch

from .. import _library as c
from ..device import available_memory
from ..sizes import padded
from ..source import Memory
from ..torch import private
from ..torch.pin import Hash, hash_of, synchronize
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

    def leave_source(self) -> None:
        self.withdraw()
        self._staging.discard()

    def place(self, address: int) -> None:
        memory = _bytes_at(None, address, self.source.size, self._device)
        _swap(self._storage, memory.untyped_storage())

    def withdraw(self) -> None:
        private.forbid_pointer(
            self._storage,
            f"{self.name} is paged by vramp, and was read outside its layer's call: name it in "
            '"keep" of --model-loader-extra-config',
        )

    def hash_at(self, address: int) -> Hash:
        page = _bytes_at(None, address, padded(self.source.size), self._device)
        return hash_of(page.view(torch.int32))
