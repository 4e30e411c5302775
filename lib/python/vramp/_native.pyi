# SPDX-License-Identifier: MIT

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
