# SPDX-License-Identifier: MIT
"""Knowing of CUDA graphs: when one is captured, and whether it may be replayed.

Waiting for the device spoils a capture, whichever thread does it, and a graph goes on reading the
addresses that it recorded. CUDA tells only of one stream, so PyTorch's graphs are watched.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import torch

from .. import _library as c
from . import handles, private

now = itertools.count().__next__


class Source(Protocol):
    """What a graph reads streamed weights from."""

    @property
    def has_ended(self) -> bool: ...

    def count_launch(self, uploaded: int) -> None: ...


class Graph:
    """What is known of one of PyTorch's, since its last capture began."""

    def __init__(self) -> None:
        self.is_inductors = private.is_inductor_recording()
        self.begun = 0
        self.stream = _stream()
        self.uploads: dict[weakref.ref[Any], int] = {}  # bytes, by Source
        # Inductor would take other weights for these, if their handles had the same addresses.
        self._handles = handles.memory() if self.is_inductors else []

    @property
    def is_valid(self) -> bool:
        return all((source := ref()) and not source.has_ended for ref in self.uploads)


class Listener(Protocol):
    def before_capture(self, graph: Graph) -> None: ...

    def before_its_end(self, graph: Graph) -> None: ...


listeners: weakref.WeakSet[Listener] = weakref.WeakSet()

_lock = threading.RLock()  # no capture or replay begins while deferred work runs
_begun: weakref.WeakKeyDictionary[object, Graph] = weakref.WeakKeyDictionary()
_capturing: weakref.WeakKeyDictionary[object, Graph] = weakref.WeakKeyDictionary()
_deferred: collections.deque[tuple[Any, ...]] = collections.deque()


def _stream() -> object:
    return torch.cuda.current_stream() if torch.cuda.is_initialized() else None


def is_underway() -> bool:
    return bool(_capturing) or (
        torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    )


def graph_on(device: torch.device) -> Graph | None:
    """The one that the current stream is captured into. A stream may have been forked."""
    if not _capturing or (device.type == "cuda" and not torch.cuda.is_current_stream_capturing()):
        return None
    graphs, stream = list(_capturing.values()), _stream()
    return max(graphs, key=lambda graph: graph.stream == stream, default=None)


def refuse(what: str) -> None:
    if is_underway():
        raise RuntimeError(f"{what} waits for the device, so not while a CUDA graph is captured")


def graphs_since(moment: int) -> list[Graph]:
    """Those that live, and were captured after `now()` gave that."""
    with _lock:
        return [graph for graph in list(_begun.values()) if graph.begun > moment]


def at_death(
    owner: object, function: Callable[..., Any], *arguments: object
) -> weakref.finalize[Any, Any]:
    """Calls the function once `owner` is gone, or the result is called, outside any capture."""
    return c.at_death(owner, _defer, function, *arguments)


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
    graph.replay = _replaying(graph.replay)  # type: ignore[method-assign]
    graph.reset = _resetting(graph.reset)  # type: ignore[method-assign]


def _beginning(begin: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(begin)
    def call(graph: object, *args: Any, **kwargs: Any) -> None:
        known = Graph()
        for listener in list(listeners):  # without the lock, since they take their own first
            listener.before_capture(known)
        with _lock:
            _capturing[graph] = known
            try:
                begin(graph, *args, **kwargs)
            except BaseException:
                del _capturing[graph]
                raise
            known.begun, _begun[graph] = now(), known

    return call


def _ending(end: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(end)
    def call(graph: object, *args: Any, **kwargs: Any) -> None:
        with contextlib.ExitStack() as steps:  # the last runs first, and all run
            steps.callback(catch_up)
            steps.callback(_capturing.pop, graph, None)
            steps.callback(end, graph, *args, **kwargs)
            if known := _capturing.get(graph):
                for listener in list(listeners):
                    steps.callback(listener.before_its_end, known)

    return call


def _replaying(replay: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(replay)
    def call(graph: object, *args: Any, **kwargs: Any) -> None:
        if not ((known := _begun.get(graph)) and known.uploads):
            replay(graph, *args, **kwargs)
            return
        with _lock:
            sources: list[Source | None] = [ref() for ref in known.uploads]
            if not known.is_valid:
                raise RuntimeError(
                    "this CUDA graph streams weights whose budget, values or model have changed "
                    "since its capture: capture it again"
                )
            replay(graph, *args, **kwargs)
            for source, uploaded in zip(sources, known.uploads.values(), strict=True):
                if source and uploaded:
                    source.count_launch(uploaded)

    return call


def _resetting(reset: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(reset)
    def call(graph: object, *args: Any, **kwargs: Any) -> None:
        reset(graph, *args, **kwargs)
        _begun.pop(graph, None)

    return call


def _start_afresh() -> None:
    """A thread that the child lacks may have held the lock, or been capturing."""
    global _lock
    _lock = threading.RLock()
    _capturing.clear()


os.register_at_fork(after_in_child=_start_afresh)
