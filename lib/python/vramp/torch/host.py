# SPDX-License-Identifier: MIT
"""How much host memory a process may pin."""

from __future__ import annotations

import os
import re
from pathlib import Path

_GROUP = Path("/sys/fs/cgroup")


def available_share() -> int:
    """Half of the available memory, divided among the ranks that torchrun started here."""
    (kibibytes,) = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    available = int(kibibytes) * 1024
    for limit in (_GROUP / "memory.max", _GROUP / "memory/memory.limit_in_bytes"):
        if limit.exists() and (text := limit.read_text().strip()).isdigit():
            available = min(available, int(text))
    return available // 2 // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
