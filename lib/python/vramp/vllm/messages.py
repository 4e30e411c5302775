# SPDX-License-Identifier: MIT
"""What the scheduler and the workers tell each other, in vLLM's own messages.

A chunk of KV blocks has one key, which the scheduler makes. A rank's page of it has that key XOR
the rank's salt. So a key is hashed once for all ranks, and a dropped page names its chunk.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import NamedTuple

from . import private as vllm


@dataclass(frozen=True)
class Rank(vllm.KVConnectorHandshakeMetadata):
    number: int
    salt: int  # of the rank, the layout of its KV cache, and any change to its weights
    groups: frozenset[int]  # the KV groups that it has layers of
    room: int  # how many chunks its pinned memory holds


@dataclass(frozen=True)
class Chunks(vllm.LoadStoreSpec):
    """Those of a load or a store, in the order of its blocks."""

    keys: list[int]
    parents: list[int | None] = field(default_factory=list)  # of a store's


class Report(NamedTuple):
    rank: Rank
    lost: list[int] | None  # the chunks that it has dropped; None is too many to name
    counters: dict[str, int]


@dataclass
class WorkerMetadata(vllm.OffloadingWorkerMetadata):
    reports: list[Report] = field(default_factory=list)

    @classmethod
    def of(cls, plain: vllm.OffloadingWorkerMetadata, reports: list[Report]) -> WorkerMetadata:
        return cls(**{f.name: getattr(plain, f.name) for f in fields(plain)}, reports=reports)

    def aggregate(self, other: WorkerMetadata) -> WorkerMetadata:
        return self.of(super().aggregate(other), self.reports + other.reports)
