# SPDX-License-Identifier: MIT
"""All of libvramp's headers under short names, and what calling it from Python takes."""

from __future__ import annotations

import ctypes
import functools
import math
import operator
import os
import traceback
import weakref
from collections.abc import Callable
from errno import EIO
from typing import Any, ParamSpec, TypeVar

from . import log
from ._abi import *  # noqa: F403
from ._abi import NO_STREAM as NO_STREAM
from ._abi import NO_WAIT as NO_WAIT
from ._abi import Key as Key

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def number(key: Key) -> int:
    return int(key.high << 64 | key.low)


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
    value = operator.index(value)  # NumPy's integers overflow
    if not 0 <= value < 1 << bits:
        raise ValueError(f"{what} is {value}, outside 0 to 2^{bits} - 1")
    return value


def stream(number: int | None) -> int:
    """A `stream` field: None is the calling thread."""
    return NO_STREAM if number is None else unsigned(number, "a stream", 64)


def choice(value: str, choices: dict[str, int]) -> int:
    if value not in choices:
        raise ValueError(f"{value!r} is none of {', '.join(choices)}")
    return choices[value]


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
        self._as_parameter_ = ctypes.c_void_p()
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
