# SPDX-License-Identifier: MIT
"""Carries the library's messages to `logging`.

The library logs on any thread and under its locks, where waiting for the GIL could deadlock. So its
callback only queues a message, and a thread of Python's own hands that on.
"""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import threading

from . import _native
from ._abi import LOG_ERROR, LOG_INFO, LOG_WARNING

logger = logging.getLogger("vramp")

_LEVELS = {LOG_ERROR: logging.ERROR, LOG_WARNING: logging.WARNING, LOG_INFO: logging.INFO}
_PATIENCE = 1.0  # seconds

_delivering = threading.RLock()
_stopping = False
thread: threading.Thread | None = None


def deliver() -> None:
    """Hands on all that is queued, so that a call's messages come before its result."""
    # The thread may be waiting for a handler that our caller is inside.
    if not _delivering.acquire(timeout=_PATIENCE):
        return
    try:
        _hand_on()
    finally:
        _delivering.release()


def _hand_on() -> None:
    messages, dropped = _native.log_take()
    for level, message in messages:
        logger.log(_LEVELS[level], "%s", message)
    if dropped:
        logger.warning("%d messages were dropped, since they came too fast", dropped)


def _listen() -> None:
    while not _stopping:
        _native.log_wait()
        with _delivering:
            _hand_on()


def start() -> None:
    global thread
    if _stopping or (thread and thread.is_alive()):
        return
    thread = threading.Thread(target=_listen, name="vramp log", daemon=True)
    with contextlib.suppress(RuntimeError):  # no more threads: deliver() does it all
        thread.start()


@atexit.register
def _stop() -> None:
    """A daemon thread that is caught writing to stderr aborts the interpreter's exit."""
    global _stopping
    _stopping = True
    _native.log_end()
    if thread and thread.is_alive():
        thread.join(_PATIENCE)
    deliver()


def _start_afresh() -> None:
    global _delivering
    _delivering = threading.RLock()
    _native.log_take()  # these are the parent's


os.register_at_fork(after_in_child=_start_afresh)
