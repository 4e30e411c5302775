# SPDX-License-Identifier: MIT
"""Keys, as callers give them and as the library takes them."""

from __future__ import annotations

import struct
from collections.abc import Iterable

from . import _library as c
from ._native import hash_name

Key = int | str | bytes

_KEY = struct.Struct("=QQ")


def key_from(name: str | bytes) -> int:
    """The 128-bit key that a name stands for, here and in C. It never changes."""
    data = name.encode() if isinstance(name, str) else name
    return c.number(c.key_from(data, len(data)))


def pack_key(key: Key) -> bytes:
    if isinstance(key, bytes):
        return hash_name(key)
    if isinstance(key, str):
        return hash_name(key.encode())
    return _KEY.pack(*divmod(c.unsigned(key, "a key", 128), 1 << 64))


def pack_keys(keys: Iterable[Key]) -> list[bytes]:
    if isinstance(keys, (str, bytes)):
        raise TypeError(f"a list of keys is needed, such as [{keys!r}]")
    return [pack_key(key) for key in keys]


def to_key(key: Key) -> c.Key:
    return c.Key.from_buffer_copy(pack_key(key))
