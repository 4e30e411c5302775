# SPDX-License-Identifier: MIT
"""What `_abi`, which scripts/bindings.py writes from the headers, is made of."""

from __future__ import annotations

import ctypes
import dataclasses
import os
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native

Record = TypeVar("Record")

# The extension is linked to the wheel's own library, whatever that file is called.
_library = ctypes.CDLL(_native.__file__)
_library.vramp_error_message.restype = ctypes.c_char_p


class Sized(ctypes.Structure):
    __slots__ = ()

    def __init__(self, **fields: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)

    def to(self, record: type[Record], **given: object) -> Record:
        """Copies the fields that a dataclass names, but for those given."""
        names = [field.name for field in dataclasses.fields(record)]  # type: ignore[arg-type]
        values = (given[name] if name in given else getattr(self, name) for name in names)
        return record(*(os.fsdecode(v) if isinstance(v, bytes) else v for v in values))


def _check(result: Any, _function: Any, _arguments: Any) -> Any:
    if result < 0:
        del _arguments  # or a traceback would keep their handles open
        raise OSError(-result, os.fsdecode(_library.vramp_error_message()))
    return result


def bind(name: str, gives: Any, *arguments: Any) -> Callable[..., Any]:
    """A call that gives an `int` raises OSError when it fails."""
    function = _library[name]
    function.argtypes, function.restype = arguments, gives
    if gives is ctypes.c_int:
        function.errcheck = _check
    return function
