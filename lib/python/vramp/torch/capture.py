# SPDX-License-Identifier: MIT
"""Keeping out of the way of CUDA graphs.

Waiting for the device spoils a capture, whichever thread does it, and a graph goes on reading the
addresses that it recorded. CUDA tells only of one stream, so PyTorch's graphs are watched.
"""

from __future__ import annotations

import collections
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch

from .. import _library as c

now = itertools.count().__next__

_lock = threading.RLock()  # no capture begins while deferred work runs
_begun: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
_capturing: weakref.WeakSet[object] = weakref.WeakSet()
_deferred: collections.deque[tuple[Any, ...]] = collections.deque()


def is_underway() -> bool:
    return bool(_capturing) or (
        torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    )


def refuse(what: str) -> None:
    if is_underway():
        raise RuntimeError(f"{what} waits for the device, so not while a CUDA graph is captured")


def has_graph_since(moment: int) -> bool:
    """Whether a graph lives that was captured after `now()` gave that."""
    with _lock:
        return any(begun > moment for begun in list(_begun.values()))


def at_death(owner: object, function: Callable[..., Any], *arguments: object) -> None:
    """Calls the function once `owner` is gone and no capture is under way."""
    c.at_death(owner, _defer, function, *arguments)


def _defer(*call: Any) -> None:
    _deferred.append(call)
    catch_up()


def catch_up() -> None:
    with _lock:
        while _deferred and not is_underway():
            c.quietly(*_deferred.popleft())


@functools.cache
def watch() -> None:
    graph = torch.cuda.CUDAGraph
    graph.capture_begin = _beginning(graph.capture_begin)  # type: ignore[method-assign]
    for name in vars(graph).keys() & {"capture_end", "capture_end_pre"}:
        setattr(graph, name, _ending(getattr(graph, name)))


def _beginning(begin: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(begin)
    def call(graph: object, *args: Any, **kwargs: Any) -> None:
        with _lock:
            _capturing.add(graph)
            try:
                begin(graph, *args, **kwargs)
            except BaseException:
                _capturing.discard(graph)
                raise
            _begun[graph] = now()

    return call


def _ending(end: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(end)
    def call(graph: object, *args: Any, **kwargs: Any) -> None:
        try:
            end(graph, *args, **kwargs)
        finally:
            _capturing.discard(graph)
            catch_up()

    return call


def _start_afresh() -> None:
    """A thread that the child lacks may have held the lock, or been capturing."""
    global _lock
    _lock = threading.RLock()
    _capturing.clear()


os.register_at_fork(after_in_child=_start_afresh)
