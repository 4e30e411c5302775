# SPDX-License-Identifier: MIT
"""The caches' counters among vLLM's Prometheus metrics."""

from __future__ import annotations

from .. import serving
from . import private as vllm

_PREFIX = "vllm:vramp_"


def definitions() -> dict[str, vllm.OffloadingMetricMetadata]:
    return {
        _PREFIX + name: (
            vllm.OffloadingGaugeMetadata
            if name in serving.GAUGES
            else vllm.OffloadingCounterMetadata
        )(f"{name} of vramp's cache in a rank, or in the scheduler", ("rank",))
        for name in (*serving.GAUGES, *serving.COUNTERS)
    }


class Metrics:
    """Turns totals into the changes that vLLM wants."""

    def __init__(self) -> None:
        self._totals: dict[str, dict[str, int]] = {}
        self._changes = vllm.OffloadingConnectorStats()

    def note(self, rank: str, totals: dict[str, int]) -> None:
        before, self._totals[rank] = self._totals.get(rank, {}), totals
        for name, total in totals.items() - before.items():
            if name in serving.GAUGES:
                self._changes.set_gauge(_PREFIX + name, total, (rank,))
            else:
                self._changes.increase_counter(_PREFIX + name, total - before.get(name, 0), (rank,))

    def take(self) -> vllm.OffloadingConnectorStats | None:
        if self._changes.is_empty():
            return None
        changes, self._changes = self._changes, vllm.OffloadingConnectorStats()
        return changes
