# SPDX-License-Identifier: MIT
"""Budgets as people write them, with the command's rules."""

from __future__ import annotations

import operator
import re
from fractions import Fraction

from ._library import PAGE_ALIGNMENT, unsigned

Size = int | str

_NUMBER = r"(\d+|\d*\.\d+) ?"
_SIZE = re.compile(_NUMBER + r"(?:b|([kmgtp])(i|ib|b)?)?", re.ASCII | re.IGNORECASE)
_SHARE = re.compile(_NUMBER + "%", re.ASCII)


def align_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def padded(size: int) -> int:
    """What a page takes of a budget."""
    return align_up(max(size, 1), PAGE_ALIGNMENT)


def parse_size(size: Size) -> int:
    """Reads 512, "64K", "1.5GiB" or "8GB", in any letter case. K and KiB are 1024; KB is 1000."""
    if not isinstance(size, str):
        if isinstance(size, (bool, float)):
            raise TypeError(f"{size!r} is no size: give whole bytes, or text such as '8GB'")
        return unsigned(operator.index(size), "a size")
    match = _SIZE.fullmatch(size.strip())
    if not match or (not match[2] and Fraction(match[1]).denominator > 1):
        raise ValueError(f"{size!r} is not a size such as 512, 64K, 1.5GiB or 8GB")
    base = 1000 if match[3] in ("b", "B") else 1024
    power = "kmgtp".index(match[2].lower()) + 1 if match[2] else 0
    return unsigned(int(Fraction(match[1]) * base**power), "a size")


def parse_budget(budget: Size) -> int | Fraction:
    """Reads a size, or a share such as "50%" of a whole that is known later."""
    match = _SHARE.fullmatch(budget.strip()) if isinstance(budget, str) else None
    return Fraction(match[1]) / 100 if match else parse_size(budget)
