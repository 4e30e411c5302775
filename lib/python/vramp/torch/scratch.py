# SPDX-License-Identifier: MIT
"""Room on disk for weights whose bytes are in no checkpoint."""

from __future__ import annotations

import collections
import os
import threading

import torch

from .. import _library as c
from ..sizes import align_up
from ..source import Extent, File
from .layout import Layout

Folder = str | os.PathLike[str]

_BLOCK = 4096


class Scratch:
    """One nameless file, made when it is first needed. What is written there never changes."""

    def __init__(self, folder: Folder | None) -> None:
        # /tmp is often memory, which would make this the full copy that paging avoids.
        self.folder = os.path.abspath(folder or os.environ.get("TMPDIR") or "/var/tmp")
        self.bytes_written = 0
        self._file: c.Handle | None = None
        self._end = 0
        self._free: dict[int, list[int]] = collections.defaultdict(list)  # offsets, by size
        self._lock = threading.Lock()

    def write(self, data: torch.Tensor) -> Layout:
        """Takes a dense tensor on the host. Its place is reused once no extent refers to it."""
        size = align_up(data.nbytes, _BLOCK)
        with self._lock:
            if self._file is None:
                self._file = c.Handle(c.file_create, c.file_close, c.text(self.folder))
            offset = self._free[size].pop() if self._free[size] else self._end
            self._end = max(self._end, offset + size)
        place = File._within(self._file, self._file.address)
        c.at_death(place, self._free[size].append, offset)
        c.file_write(self._file, data.data_ptr(), offset, data.nbytes)
        self.bytes_written += data.nbytes
        return [Extent(place, offset, data.nbytes)]
