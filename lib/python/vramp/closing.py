# SPDX-License-Identifier: MIT
"""How a cache ends: by `close()`, with its last array, or at exit. None hides a loss."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import errno
import re
import sys
import threading
import weakref
from collections.abc import Callable

from . import _library as c
from . import _native, log


class CacheHandle:
    """Whatever uses the cache refers to this, and the cache closes once nothing does."""

    def __init__(self, device: c.Handle, options: c.CacheOptions) -> None:
        _close_orphans()
        self._as_parameter_ = ctypes.c_void_p()
        self.closer = _Closer(self, stores=options.store is not None)
        # What the library has borrowed, which must outlast it.
        self.borrowed = self.closer.borrowed
        # The tickets of kept puts that nobody has looked at, and the first such put that failed.
        self.unchecked: dict[int, Callable[[CacheHandle], None]] = {}
        self.refusal: OSError | None = None
        try:
            c.cache_open(device, ctypes.byref(options), ctypes.byref(self._as_parameter_))
        finally:
            log.deliver()

    @property
    def address(self) -> int:
        return self._as_parameter_.value or 0

    def check_puts(self) -> None:
        for check in list(self.unchecked.values()):
            check(self)

    def take_refusal(self) -> OSError | None:
        self.check_puts()
        refusal, self.refusal = self.refusal, None
        return refusal


class _Closer:
    """Outlives the handle. `weakref.finalize` would not do: it stops working during `atexit`."""

    def __init__(self, handle: CacheHandle, stores: bool) -> None:
        self.pointer, self.stores = handle._as_parameter_, stores
        self.borrowed: dict[object, object] = {}
        # An exiting interpreter would free it under the library's threads.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.borrowed))
        # The library knows the pages that were put only by their hashes.
        self.names: dict[int, str | bytes] = {}
        self._lock = threading.RLock()
        self._awaited = False
        self._failure: OSError | None = None
        self.handle = weakref.ref(handle, self._close)
        _open.add(self)
        # Its forked workers end by os._exit(), and run no exit handlers but its own.
        multiprocessing = sys.modules.get("multiprocessing")
        if stores and multiprocessing and multiprocessing.parent_process():
            multiprocessing.util.Finalize(None, self.flush_at_exit, exitpriority=0)

    def flush(self, timeout_ms: int = 0) -> None:
        stored = list(self.names)
        try:
            c.flush(self.pointer, timeout_ms)
        except OSError as error:
            raise self._with_names(error) from None
        for key in stored:
            self.names.pop(key, None)

    def _stats(self) -> c.Stats:
        c.stats(self.pointer, ctypes.byref(stats := c.Stats()))
        return stats

    def _with_names(self, error: OSError) -> OSError:
        def name(digits: re.Match[str]) -> str:
            known = self.names.get(int(digits[0], 16))
            return digits[0] if known is None else f"{known!r} ({digits[0]})"

        return OSError(error.errno, re.sub(r"\b[0-9a-f]{32}\b", name, error.strerror or ""))

    def _close(self, _: object = None) -> None:
        with self._lock:
            if self not in _open:
                return
            _open.remove(self)
            try:
                c.cache_close(self.pointer)
            except ChildProcessError:
                pass
            except OSError as error:
                if error.errno == errno.EBUSY:  # a release is waiting for a capture to end
                    _open.add(self)
                    return
                self._failure = self._with_names(error)
            self.pointer.value = None  # a `__del__` in the same garbage may still use it
            if not self._failure or self._failure.errno != errno.ETIMEDOUT:
                ctypes.pythonapi.Py_DecRef(ctypes.py_object(self.borrowed))
                self.borrowed = {}
            if self._failure and not self._awaited:
                log.logger.error("closing a cache failed: %s", self._failure.strerror)

    @c.letting_go
    def finish(self, let_go: Callable[[], None]) -> None:
        """Closes the cache if `let_go` drops its last reference, and else stores what it holds."""
        self._awaited = True
        try:
            let_go()
            handle = self.handle()  # which keeps it open for the flush
            if not handle:
                _close_orphans()
            with self._lock:  # another thread may be closing it
                if self._failure:
                    raise self._failure
                if self.pointer and self._stats().store_budget_bytes:  # a folder, not a server
                    self.flush()
        except ChildProcessError:
            pass
        finally:
            self._awaited = False
            log.deliver()

    def leave_to_exit(self, idle: bool) -> None:
        handle = self.handle()
        with self._lock:
            if self not in _open or not self.pointer.value:
                return
            _open.remove(self)
            _native.close_at_exit(self.pointer.value, idle, self.stores)
        if not handle:
            return
        # While `logging` still works. A lease may yet end as the modules are cleared.
        with contextlib.suppress(ChildProcessError):
            if (stats := self._stats()).store_budget_bytes and not stats.leases:
                self.flush_at_exit()
        handle.take_refusal()

    def flush_at_exit(self) -> None:
        if not (handle := self.handle()):
            return
        try:
            self.flush()
        except OSError as error:
            log.logger.error("flushing a cache at exit failed: %s", error.strerror)
        handle.take_refusal()


_open: set[_Closer] = set()


def _close_orphans() -> None:
    for closer in list(_open):
        if not closer.handle():
            closer._close()


@atexit.register
def _close_at_exit() -> None:
    """Leaves the closing to the C library's exit, after which no Python can touch a page.

    A daemon thread that is at work might be inside the library or a page, so then they are only
    flushed.
    """
    frames = sys._current_frames()
    for ours in (threading.current_thread(), log.thread):
        frames.pop((ours and ours.ident) or 0, None)
    idle = all(frame.f_globals is vars(threading) for frame in frames.values())
    for closer in list(_open):
        closer.leave_to_exit(idle)
