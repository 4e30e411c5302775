# SPDX-License-Identifier: MIT
"""Figures, and how they stand against their goals."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Result:
    name: str
    value: float | None
    unit: str
    goal: str = ""
    status: str = ""  # "met", "missed", "not measured", or nothing to judge
    note: str = ""  # why it was not measured

    def __str__(self) -> str:
        value = "-" if self.value is None else f"{self.value:.4g} {self.unit}"
        status = f"{self.status}: {self.note}" if self.note else self.status
        return f"{self.name:<58} {value:>14}  {self.goal:<14} {status}".rstrip()


@dataclass
class Report:
    device: str
    gpu: bool
    quick: bool
    versions: dict[str, str]
    unfinished: list[str]
    output: Path | None
    results: list[Result] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def add(self, result: Result) -> None:
        self.results.append(result)
        print(result, flush=True)
        self.save()

    def fail(self, reason: str) -> None:
        self.failed.append(reason)
        self.save()

    def finish(self, job: str) -> None:
        self.unfinished.remove(job)
        self.save()

    def save(self) -> None:
        """At each change, so that a run which is cut off keeps what it had; a pipe, at the end."""
        output = self.output
        if output and (output.is_file() or not output.exists() or not self.unfinished):
            saved = asdict(self)
            del saved["output"]
            output.write_text(json.dumps(saved, indent=1) + "\n")

    def figure(self, name: str, value: float | None, unit: str) -> None:
        self.add(Result(name, value, unit, status="not measured" if value is None else ""))

    def timing(self, name: str, value: float | None, unit: str) -> None:
        """On the host the CPU makes the copies, so a time there says nothing of a GPU."""
        self.figure(name, value if self.gpu else None, unit)

    def skip(self, name: str, reason: str) -> None:
        self.add(Result(name, None, "", status="not measured", note=reason))

    def limit(self, name: str, value: float | None, unit: str, most: float) -> None:
        """A goal for bytes, which are counted on any device."""
        status = "not measured" if value is None else "met" if value <= most else "missed"
        self.add(Result(name, value, unit, f"at most {most:g}", status))

    def goal(
        self, name: str, ratio: float | None, *, least: float = 0, most: float = float("inf")
    ) -> None:
        goal = f"at least {least:g}" if least else f"at most {most:g}"
        if ratio is None or not self.gpu:
            self.add(Result(name, None, "x", goal, "not measured"))
        else:
            self.add(Result(name, ratio, "x", goal, "met" if least <= ratio <= most else "missed"))
