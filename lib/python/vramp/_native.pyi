# SPDX-License-Identifier: MIT

from collections.abc import Callable

class Hold:
    """A lease that ends with the last reference to it."""

def acquire(
    owner: object,
    cache: int,
    keys: bytes,
    stream: int,
    flags: int,
    timeout_ms: int,
    name: str | None,
    /,
) -> tuple[Hold, int, list[tuple[int, int]]]:
    """Gives the hold, its lease, and each page's address and slot."""

def capsule(
    owner: object,
    address: int,
    device: tuple[int, int],
    dtype: tuple[int, int],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    versioned: bool,
    writable: bool = False,
    /,
) -> object:
    """A DLPack capsule, whose consumer keeps `owner` alive."""

def choose(
    table: tuple[object, int, int, int, int, bytes | Callable[[tuple[int, ...]], bytes]],
    stream: int,
    once: bool,
    early: bool,
    order: int,
    choices: int,
    count: int,
    per_source: int,
    arrays: int,
    /,
) -> tuple[Hold | None, int, int, tuple[tuple[int, int, int], ...], int]:
    """Leases the pieces that an array of int64 names. torch/choices.py tells what comes back.

    A table is the cache's owner, the cache, a pool, the most pieces to lease, the number of pieces,
    and the key of piece 0, or a function that defines some pieces and gives that key. An IndexError
    has the wrong choice as its argument.
    """

def close_at_exit(cache: int, idle: bool, stores: bool, /) -> None:
    """Once Python has ended, closes the cache; or if it is in use, flushes it."""

def hash_name(name: bytes, /) -> bytes:
    """Its `struct vramp_key`."""

def make_items(
    keys: bytes,
    columns: int,
    addresses: tuple[int, int, int],
    sizes: tuple[int, int, int],
    blocks: tuple[int, int, int],
    strides: tuple[int, int, int],
    page_offset: int,
    page_bytes: int,
    tier: int,
    chain: bool,
    /,
) -> tuple[bytearray, bytearray]:
    """Items, which point into `keys`, and their spans. A matrix is an address and two strides."""

def log_function() -> int:
    """The address of a `vramp_log_fn` that queues its messages."""

def log_take() -> tuple[list[tuple[int, str]], int]:
    """The queued levels and messages, oldest first, and how many did not fit."""

def log_wait() -> None:
    """Blocks until a message is queued, or `log_end()` is called."""

def log_end() -> None:
    """From now on, warnings and errors go to stderr."""

def use(hold: Hold, stream: int, /) -> None:
    """`vramp_lease_use()`."""
