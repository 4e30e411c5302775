# SPDX-License-Identifier: MIT
"""A GPU memory pager: a working set larger than the device, inside an exact byte budget.

`vramp.torch` needs PyTorch, and is imported on first use. Nothing else needs any package.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import _library
from .cache import Cache, Fallback, OrderInfo, Pool, Stats, Where, clear_store
from .device import Device, DeviceInfo, available_memory, devices
from .identity import namespace
from .items import Item, Spans
from .keys import key_from
from .page import Lease, Page
from .sizes import parse_size
from .source import Checkpoint, Extent, File, Memory, StoredTensor
from .transfer import Ticket, TicketInfo

__all__ = [
    "Cache",
    "Checkpoint",
    "Device",
    "DeviceInfo",
    "Extent",
    "Fallback",
    "File",
    "Item",
    "Lease",
    "Memory",
    "OrderInfo",
    "Page",
    "Pool",
    "Spans",
    "Stats",
    "StoredTensor",
    "Ticket",
    "TicketInfo",
    "Where",
    "__version__",
    "available_memory",
    "clear_store",
    "devices",
    "key_from",
    "namespace",
    "parse_size",
]

__version__: str = _library.version().decode()

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        if name != "torch":
            raise AttributeError(f"module 'vramp' has no attribute {name!r}")
        return importlib.import_module("vramp.torch")
