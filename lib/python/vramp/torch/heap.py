# SPDX-License-Identifier: MIT
"""Giving the host back what expansions have freed.

glibc seldom reuses a large aligned block, so its heap would grow to many times the largest weight.
"""

from __future__ import annotations

import ctypes

import torch

_BETWEEN_TRIMS = 32 << 20
_trim = ctypes.CDLL(None).malloc_trim
_made = 0


def note(size: int, device: torch.device) -> None:
    """So many bytes are about to be expanded."""
    global _made
    if device.type == "cpu" and (_made := _made + size) > _BETWEEN_TRIMS:
        _made = 0
        _trim(0)
