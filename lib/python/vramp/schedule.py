# SPDX-License-Identifier: MIT
"""Pages that are read in a known order, as a program of the library's that CUDA graphs can take in.

Each capture is a run of its own, which uploads all that it reads. So graphs may be launched in any
order, and a read that is out of order only loses its overlap.
"""

from __future__ import annotations

import ctypes
import errno
import weakref
from collections.abc import Mapping, Sequence
from ctypes import byref
from typing import NamedTuple

from . import _library as c
from .cache import Cache
from .keys import key_from

_KEY = c.ProgramKey(id=0, scope=key_from("vramp.schedule") >> 64)


class Input(NamedTuple):
    key: int
    name: str
    nbytes: int


class Reading:
    """While this lives, an operator may yet be queued that reads its pages."""

    def __init__(self, streamed: Mapping[int, int]) -> None:
        self.streamed = streamed  # addresses, by key


def _graph_of(inputs: Sequence[Input], steps: Sequence[Sequence[int]]) -> c.Handle:
    graph = c.Handle(c.graph_create, c.graph_close)
    names = {page.key: c.text(f"{page.name}#{index}") for index, page in enumerate(inputs)}
    values = (c.Value * len(inputs))()
    for value, page in zip(values, inputs, strict=True):
        value.name, value.bytes, value.flags = names[page.key], page.nbytes, c.VALUE_PAGE
        value.page = c.Key(*divmod(page.key, 1 << 64))
    c.graph_add_inputs(graph, values, len(values), ctypes.sizeof(c.Value))
    for step in steps:
        read = (ctypes.c_char_p * len(step))(*(names[key] for key in step))
        node = c.Node(op=b"read", inputs=ctypes.addressof(read), input_count=len(step))
        c.graph_add_node(graph, byref(node))
    c.graph_finish(graph, None, 0)
    return graph


def _close(_cache: object, program: ctypes.c_void_p) -> None:
    c.program_close(program)


class Schedule:
    """One thread at a time uses it."""

    def __init__(self, cache: Cache, steps: Sequence[Sequence[Input]], budget: int) -> None:
        """Only plans. OSError with ENOSPC or ETIME: the budget is too small."""
        inputs = list({page.key: page for step in steps for page in step}.values())
        self._values = {page.key: index for index, page in enumerate(inputs)}
        self._steps = [[page.key for page in step] for step in steps]
        self._steps_of: dict[int, list[int]] = {}
        for index, step in enumerate(self._steps):
            for key in step:
                self._steps_of.setdefault(key, []).append(index)

        plan = c.PlanOptions(budget=budget if budget > 0 else c.NO_BUDGET)
        options, graph = c.ProgramOptions(plan=ctypes.pointer(plan)), _graph_of(inputs, self._steps)
        self._program = ctypes.c_void_p()
        c.program_prepare(cache._handle, _KEY, graph, None, byref(options), byref(self._program))
        self._closer = c.at_death(self, _close, cache._handle, self._program)
        self.streamed = {page.key: page.nbytes for page in inputs if self._streams(page.key)}

        self._resident: dict[int, int] = {}  # addresses
        self._readings: weakref.WeakSet[Reading] = weakref.WeakSet()
        self._run: ctypes.c_void_p | None = None
        self._stream: int | None = None  # of this capture's uploads
        self._step = self._captured = 0

    def __contains__(self, key: int) -> bool:
        return key in self._values

    def _streams(self, key: int) -> bool:
        placement = c.Placement()
        c.plan_value(c.program_plan(self._program), self._values[key], 0, byref(placement))
        return bool(placement.place == c.PLACE_STREAMED)

    def pin(self, spare_bytes: int = 0) -> None:
        """Takes its memory in both tiers until it is closed, and leaves so much in one piece."""
        c.program_pin(self._program, byref(c.ProgramPinOptions(spare_bytes=spare_bytes)))
        run, address = self._begin(c.NO_STREAM), ctypes.c_uint64()
        try:
            for key in self._values.keys() - self.streamed.keys():
                c.run_address(run, self._values[key], byref(address))
                self._resident[key] = address.value
        finally:
            self._end()

    def close(self) -> None:
        """Its graphs must have finished, and cannot be launched again."""
        self._end()
        self._closer()

    def _begin(self, stream: int) -> ctypes.c_void_p:
        run = ctypes.c_void_p()
        c.run_begin(self._program, byref(c.RunOptions(stream=stream)), byref(run))
        self._run, self._step = run, 0
        return run

    def _end(self) -> None:
        run, self._run, captured = self._run, None, ctypes.c_uint64()
        if run:
            c.run_captured(run, byref(captured))
            self._captured += captured.value
            c.run_end(run)

    def read(self, keys: Sequence[int], stream: int) -> tuple[Reading, list[int]]:
        """Orders the stream after their uploads, and gives their addresses.

        PermissionError: no step has them all, beside those that are still being read.
        """
        held = {k: at for reading in self._readings for k, at in reading.streamed.items()}
        wanted = {*(key for key in keys if key not in self._resident), *held}
        if wanted and self._stream not in (None, stream):
            raise PermissionError(errno.EPERM, "a graph can stream weights on only one stream")
        places = self._resident
        if (step := self._find(wanted or set(keys))) is None:
            if wanted:
                raise PermissionError(errno.EPERM, "no pass before the capture read these together")
        # A step that only reads what stays is a point for uploads to start at.
        elif wanted or (self._stream in (None, stream) and step >= self._step):
            places = self._go_to(step, stream)
            if any(places[key] != address for key, address in held.items()):
                raise PermissionError(errno.EPERM, "an earlier weight is still in use")
        reading = Reading({key: places[key] for key in keys if key in self.streamed})
        self._readings.add(reading)
        return reading, [self._resident.get(key) or places[key] for key in keys]

    def _find(self, keys: set[int]) -> int | None:
        """The next step that has them all, or else the first."""
        steps = self._steps_of.get(next(iter(keys), -1), ())
        found = [index for index in steps if keys.issubset(self._steps[index])]
        return min(found, key=lambda index: index < self._step, default=None)

    def _go_to(self, step: int, stream: int) -> dict[int, int]:
        if step < self._step:
            self._end()
        run, keys = self._run or self._begin(stream), self._steps[step]
        addresses = (ctypes.c_uint64 * len(keys))()
        self._stream, self._step = stream, step
        c.run_step(run, step + 1, addresses, len(keys))
        return dict(zip(keys, addresses, strict=True))

    def end_capture(self) -> int:
        """Comes before the capture ends. Gives the bytes that a launch of its graph uploads."""
        try:
            self._end()
            return self._captured
        finally:
            self._stream, self._step, self._captured = None, 0, 0
            self._readings.clear()

    def count_launch(self, uploaded: int) -> None:
        c.program_launched(self._program, c.NO_STREAM, uploaded)
