# SPDX-License-Identifier: MIT
"""A cache's counters."""

from __future__ import annotations

from dataclasses import dataclass

from . import _library as c
from ._abi import Fallback as Fallback


@dataclass(frozen=True)
class Stats(c.StatsRecord):
    """The fields of `struct vramp_stats`. Residency includes padding, and transfers do not."""

    budget_bytes: int | None = None  # the device's; None is no limit

    @classmethod
    def of(cls, stats: c.Stats) -> Stats:
        budget = None if stats.device_budget_bytes == c.NO_LIMIT else stats.device_budget_bytes
        return stats.to(cls, budget_bytes=budget, fallbacks=Fallback(stats.fallbacks))
