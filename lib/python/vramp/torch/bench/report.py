# SPDX-License-Identifier: MIT
"""Figures, and how they stand against their goals."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Result:
    name: str
    value: float | None
    unit: str
    goal: str = ""
    status: str = ""  # "met", "missed", "not measured", or nothing to judge

    def __str__(self) -> str:
        value = "-" if self.value is None else f"{self.value:.4g} {self.unit}"
        return f"{self.name:<58} {value:>14}  {self.goal:<14} {self.status}".rstrip()


@dataclass
class Report:
    device: str
    gpu: bool
    versions: dict[str, str]
    results: list[Result] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def add(self, result: Result) -> None:
        self.results.append(result)
        print(result, flush=True)

    def figure(self, name: str, value: float | None, unit: str) -> None:
        self.add(Result(name, value, unit, status="not measured" if value is None else ""))

    def timing(self, name: str, value: float | None, unit: str) -> None:
        """On the host the CPU makes the copies, so a time there says nothing of a GPU."""
        self.figure(name, value if self.gpu else None, unit)

    def goal(
        self, name: str, ratio: float | None, *, least: float = 0, most: float = float("inf")
    ) -> None:
        goal = f"at least {least:g}" if least else f"at most {most:g}"
        if ratio is None or not self.gpu:
            self.add(Result(name, None, "x", goal, "not measured"))
        else:
            self.add(Result(name, ratio, "x", goal, "met" if least <= ratio <= most else "missed"))
