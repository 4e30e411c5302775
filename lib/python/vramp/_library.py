# SPDX-License-Identifier: MIT
"""libvramp's functions and structs, as ctypes sees them.

A struct that starts with its size may stop short of the header's: the library fills in the rest.
"""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import math
import os
import traceback
import weakref
from collections.abc import Callable
from ctypes import c_char, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from errno import EIO
from typing import Any, ParamSpec, TypeVar

from . import _native, log

NO_LIMIT = 2**64 - 1
NO_BUDGET = 2**64 - 2
NO_STREAM = 2**64 - 1
NO_WAIT = 2**32 - 1
NO_SLOT = 2**32 - 1
MAX_DISCARDED = 65536
UNKNOWN = 1 << 3

Record = TypeVar("Record")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

# The extension is linked to the wheel's own library, whatever that file is called.
_library = ctypes.CDLL(_native.__file__)
_library.vramp_error_message.restype = c_char_p
_library.vramp_version.restype = c_char_p


class Sized(ctypes.Structure):
    def __init__(self, **fields: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)

    def to(self, record: type[Record]) -> Record:
        """Copies the fields that a dataclass names."""
        names = [field.name for field in dataclasses.fields(record)]  # type: ignore[arg-type]
        values = (getattr(self, name) for name in names)
        return record(*(os.fsdecode(v) if isinstance(v, bytes) else v for v in values))


def _fields(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Key(ctypes.Structure):
    _fields_ = _fields(c_uint64, "high low")

    def __int__(self) -> int:
        return int(self.high << 64 | self.low)


class LogOptions(Sized):
    """What a device and a model are opened with."""

    _fields_ = (*_fields(c_uint32, "size flags"), *_fields(c_void_p, "log log_context"))


class DeviceInfo(Sized):
    _fields_ = (
        *_fields(c_uint32, "size fallbacks"),
        ("name", c_char * 64),
        ("description", c_char * 128),
        ("uuid", c_char * 48),
        ("pci_address", c_char * 16),
        *_fields(c_uint64, "total_bytes free_bytes granularity"),
        ("numa_node", c_int32),
        ("driver_version", c_uint32),
    )


class CacheOptions(Sized):
    _fields_ = (
        *_fields(c_uint32, "size flags"),
        ("name", c_char_p),
        *_fields(c_uint64, "device_budget host_budget"),
        ("policy", c_char_p),
        *_fields(c_uint32, "spared_pages io"),
        ("seed", c_uint64),
        *_fields(c_uint32, "timeout_ms max_groups"),
        *_fields(c_void_p, "log log_context"),
        *_fields(c_char_p, "store store_namespace"),
        ("store_budget", c_uint64),
        *_fields(c_uint32, "store_timeout_ms reserved"),
        ("trace", c_char_p),
        ("trace_ring_bytes", c_uint64),
    )


class Stats(Sized):
    _fields_ = (
        *_fields(c_uint32, "size fallbacks io reserved"),
        *_fields(
            c_uint64,
            """pages hits misses misses_prefetched host_hits prefetches_dropped failed_loads
            evictions host_evictions bytes_evicted bytes_read bytes_read_direct bytes_uploaded
            bytes_downloaded bytes_moved_on_device device_budget_bytes device_arena_bytes
            device_bytes peak_device_bytes device_pinned_bytes host_budget_bytes host_arena_bytes
            host_bytes peak_host_bytes host_pinned_bytes groups group_hits group_misses
            group_evictions leases waiters stall_ns write_backs discards device_dirty_bytes
            host_dirty_bytes tickets bytes_put bytes_got store_hits store_misses store_errors
            bytes_stored bytes_fetched store_budget_bytes store_bytes store_pages
            stream_stall_ns""",
        ),
    )


class Extent(ctypes.Structure):
    _fields_ = (
        *_fields(c_void_p, "file memory"),
        *_fields(c_uint64, "offset bytes page_offset rows stride"),
    )


class PageOptions(Sized):
    _fields_ = (
        *_fields(c_uint32, "size pool"),
        ("alignment", c_uint64),
        ("label", c_char_p),
        *_fields(c_uint32, "flags reserved"),
    )


class Span(ctypes.Structure):
    _fields_ = (*_fields(c_uint64, "address page_offset bytes"), *_fields(c_uint32, "tier fd"))


class Item(ctypes.Structure):
    _fields_ = (
        ("key", Key),
        ("spans", ctypes.POINTER(Span)),
        *_fields(c_size_t, "span_count span_size"),
        ("page_bytes", c_uint64),
    )


class TransferOptions(Sized):
    _fields_ = (
        *_fields(c_uint32, "size flags"),
        ("stream", c_uint64),
        *_fields(c_uint32, "timeout_ms reserved"),
    )


class TicketInfo(Sized):
    _fields_ = (
        *_fields(c_uint32, "size state"),
        *_fields(c_uint64, "items failed bytes copy_ns"),
        ("message", c_char * 256),
    )


class PrefetchOptions(Sized):
    _fields_ = _fields(c_uint32, "size tier")


class OrderInfo(Sized):
    _fields_ = (
        *_fields(c_uint32, "size reserved"),
        *_fields(c_uint64, "resident_bytes streamed_bytes window_bytes host_budget_bytes"),
    )


class PinOptions(Sized):
    _fields_ = (
        *_fields(c_uint32, "size tier"),
        ("owner", c_char_p),
        ("stream", c_uint64),
        *_fields(c_uint32, "timeout_ms reserved"),
    )


class PoolOptions(Sized):
    _fields_ = (*_fields(c_uint32, "size timeout_ms"), ("alignment", c_uint64), ("label", c_char_p))


class PoolInfo(Sized):
    _fields_ = (*_fields(c_uint32, "size slots"), *_fields(c_uint64, "base stride"))


class ModelInfo(Sized):
    _fields_ = (
        *_fields(c_uint32, "size files"),
        ("format", c_char_p),
        *_fields(c_uint64, "tensors bytes"),
    )


class Tensor(Sized):
    _fields_ = (
        *_fields(c_uint32, "size rank"),
        *_fields(c_char_p, "name dtype"),
        ("shape", ctypes.POINTER(c_uint64)),
        ("file", c_void_p),
        *_fields(c_uint64, "offset bytes"),
    )


def logging_options() -> Any:
    return ctypes.byref(LogOptions(log=_native.log_function()))


def _check(result: Any, _function: Any, _arguments: Any) -> Any:
    if result < 0:
        del _arguments  # or a traceback would keep their handles open
        raise OSError(-result, os.fsdecode(_library.vramp_error_message()))
    return result


def _bind(name: str, *arguments: Any, gives: Any = c_int32) -> Callable[..., Any]:
    function = _library[f"vramp_{name}"]
    function.argtypes = arguments
    function.restype = gives
    if gives is c_int32:
        function.errcheck = _check
    return function


_P = c_void_p
key_from = _bind("key_from", _P, c_size_t, gives=Key)
available_memory = _bind("available_memory", gives=c_uint64)
device_list = _bind("device_list", _P, c_size_t, c_size_t, _P)
device_open = _bind("device_open", c_char_p, _P, _P)
device_close = _bind("device_close", _P, gives=None)
device_info = _bind("device_info", _P, _P)
stream_read = _bind("stream_read", _P, c_uint64, _P, c_uint64, c_uint64)
file_open = _bind("file_open", c_char_p, _P)
file_close = _bind("file_close", _P, gives=None)
file_path = _bind("file_path", _P, gives=c_char_p)
file_bytes = _bind("file_bytes", _P, gives=c_uint64)
file_read = _bind("file_read", _P, _P, c_uint64, c_uint64)
model_open = _bind("model_open", c_char_p, _P, _P)
model_close = _bind("model_close", _P, gives=None)
model_info = _bind("model_info", _P, _P)
model_tensor = _bind("model_tensor", _P, c_size_t, _P)
cache_open = _bind("cache_open", _P, _P, _P)
cache_close = _bind("cache_close", _P)
set_budget = _bind("set_budget", _P, c_uint32, c_uint64, _P)
stats = _bind("stats", _P, _P)
define = _bind("define", _P, Key, _P, c_size_t, c_size_t, _P)
forget = _bind("forget", _P, _P, c_size_t)
clear = _bind("clear", _P)
lookup = _bind("lookup", _P, _P, c_size_t, _P)
prefetch = _bind("prefetch", _P, _P, c_size_t, _P)
set_order = _bind("set_order", _P, _P, _P, c_size_t)
order_info = _bind("order_info", _P, _P)
order_keeps = _bind("order_keeps", _P, _P, c_size_t, _P)
lease_use = _bind("lease_use", _P, c_uint64, c_uint64)
pin = _bind("pin", _P, _P, c_size_t, _P, _P)
unpin_later = _bind("unpin_later", _P, _P, c_size_t, _P)
pool_create = _bind("pool_create", _P, c_uint64, c_uint32, _P, _P)
pool_destroy = _bind("pool_destroy", _P, c_uint32)
pool_info = _bind("pool_info", _P, c_uint32, _P)
create = _bind("create", _P, Key, c_uint64, _P)
seal = _bind("seal", _P, Key)
flush = _bind("flush", _P, c_uint32)
discarded = _bind("discarded", _P, _P, c_size_t, _P, _P)
page_bytes = _bind("page_bytes", _P, _P, c_size_t, _P)
store_clear = _bind("store_clear", c_char_p)
put = _bind("put", _P, _P, c_size_t, c_size_t, _P, _P)
get = _bind("get", _P, _P, c_size_t, c_size_t, _P, _P)
ticket_poll = _bind("ticket_poll", _P, c_uint64, _P, _P)
ticket_wait = _bind("ticket_wait", _P, c_uint64, c_uint32, c_uint32)
ticket_close = _bind("ticket_close", _P, c_uint64)
ticket_fd = _bind("ticket_fd", _P, _P)

version: str = _library.vramp_version().decode()


def text(value: str | os.PathLike[str] | None) -> bytes | None:
    if value is None:
        return None
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{value!r} holds a null character")
    return encoded


def milliseconds(seconds: float | None) -> int:
    """A `timeout_ms` field: None is the default, and 0 does not wait."""
    if seconds is None:
        return 0
    if not seconds >= 0:
        raise ValueError(f"a timeout of {seconds} seconds is not 0 or more")
    return math.ceil(min(seconds * 1000, NO_WAIT - 1)) or NO_WAIT


def unsigned(value: int, what: str, bits: int = 63) -> int:
    """Refuses what ctypes would wrap around."""
    if not 0 <= value < 1 << bits:
        raise ValueError(f"{what} is {value}, outside 0 to 2^{bits} - 1")
    return value


def choice(value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{value!r} is none of {', '.join(choices)}")
    return choices.index(value)


def letting_go(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function whose locals hold a lease or a handle, which a kept traceback must not."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)
            raise

    return call


def quietly(function: Callable[..., Any], *arguments: object) -> None:
    """For finalisers, which also run in forked children and after a device has failed."""
    try:
        function(*arguments)
    except ChildProcessError:
        pass
    except OSError as error:
        if error.errno != EIO:
            raise


class Handle:
    """An object of the library's, closed with the last reference: no call outlives its handle."""

    def __init__(self, open_: Callable[..., Any], close: Callable[..., Any], *arguments: object):
        self._as_parameter_ = c_void_p()
        try:
            open_(*arguments, ctypes.byref(self._as_parameter_))
        finally:
            self.address = self._as_parameter_.value or 0
            at_death(self, close, self.address)
            log.deliver()


def at_death(
    owner: object, function: Callable[..., Any], *arguments: object
) -> weakref.finalize[Any, Any]:
    """Calls the library once `owner` is gone; not at exit, when tensors may still be in use."""
    finaliser = weakref.finalize(owner, quietly, function, *arguments)
    finaliser.atexit = False
    return finaliser
