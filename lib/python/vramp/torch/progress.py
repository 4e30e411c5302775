# SPDX-License-Identifier: MIT
"""Progress bars for loading. They are transformers' own, so its switches turn them off."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from . import private

_SECONDS = 0.1


@contextlib.contextmanager
def bar(what: str, total: int, done: Callable[[], int]) -> Iterator[None]:
    """A thread polls `done`, since the work may be one long call of the library."""
    if not (total and private.has_transformers()):
        yield
        return
    from transformers.utils import logging

    start, ended = done(), threading.Event()
    with logging.tqdm(desc=what, total=total, unit="B", unit_scale=True) as shown:

        def follow() -> None:
            last, is_last = 0, False
            while not is_last:
                is_last = ended.wait(_SECONDS)
                now = min(done() - start, total)
                shown.update(now - last)
                last = now

        thread = threading.Thread(target=follow, name="vramp progress", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
