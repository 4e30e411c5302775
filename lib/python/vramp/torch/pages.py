# SPDX-License-Identifier: MIT
"""Pages that stay defined for as long as something refers to them."""

from __future__ import annotations

import errno
import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from ..cache import Cache
from ..keys import key_from, pack_key
from ..sizes import padded
from . import capture
from .layout import Layout

if TYPE_CHECKING:
    from .weight import Weight

# Each is the first of 2^32, for the pieces of a stack.
new_key = itertools.count(key_from("vramp.torch") >> 96 << 96, 1 << 32).__next__


class Page(NamedTuple):
    key: int
    packed: bytes
    size: int  # with padding
    owner: object

    @property
    def weight(self) -> Weight | None:
        """The one that it has all the bytes of."""
        return self.owner.weight() if isinstance(self.owner, _Definition) else None


class _Definition:
    """It also keeps the extents, whose place in a scratch file could otherwise be reused."""

    def __init__(self, weight: Weight | None) -> None:
        self.weight: Callable[[], Weight | None] = weakref.ref(weight) if weight else lambda: None


def define(
    cache: Cache, name: str, extents: Layout, nbytes: int, whole: Weight | None = None
) -> Page:
    key, owner = new_key(), _Definition(whole)
    cache.define(key, extents, label=name)
    capture.at_death(owner, forget, cache, {key: extents})
    return Page(key, pack_key(key), padded(nbytes), owner)


def forget(cache: Cache, keys: Iterable[int]) -> bool:
    try:
        if not cache.closed:
            cache.forget(keys)
    except OSError as error:
        # An interrupted call's traceback may hold one a moment longer. It is then merely unused.
        if error.errno != errno.EBUSY:
            raise
        return False
    return True
