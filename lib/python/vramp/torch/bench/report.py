# SPDX-License-Identifier: MIT
"""Figures, and how they stand against their goals."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Result:
    name: str
    value: float | None
    unit: str
    goal: str = ""
    status: str = ""  # "met", "missed", "ruled out", "not measured", "unfinished", or nothing
    note: str = ""  # why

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
        """A goal that any device can show, such as one for bytes."""
        status = "not measured" if value is None else "met" if value <= most else "missed"
        self.add(Result(name, value, unit, f"at most {most:g}", status))

    def ratio(
        self,
        name: str,
        ratio: float | None,
        *,
        least: float = 0,
        most: float = float("inf"),
        best: float | None = None,
    ) -> None:
        """`best` is the ratio at the floor. A goal beyond it is ruled out, and not missed."""
        goal = f"at least {least:g}" if least else f"at most {most:g}"
        if ratio is None:
            self.add(Result(name, None, "x", goal, "not measured"))
            return
        is_possible = best is None or least <= best <= most
        status = "met" if least <= ratio <= most else "missed" if is_possible else "ruled out"
        note = "" if best is None else f"the floor allows {best:.3g}"
        self.add(Result(name, ratio, "x", goal, status, note))

    def goal(self, name: str, ratio: float | None, **bounds: Any) -> None:
        """A ratio that only a GPU can show."""
        self.ratio(name, ratio if self.gpu else None, **bounds)
