#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Checks that calls between the library's object files run one way.

usage: check-calls.py BUILD-FOLDER SOURCE... <FILES

The SOURCEs are all of the library's. Only faults that one of FILES has a part in are reported. Any
use of another object's symbol counts as a call, and a call through a pointer does not.
"""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

MOST_IN_A_CYCLE = 3
CACHE = "lib/cache/"
# Each may call those after it.
LAYERS = ("api", "admit", "transfer", "state", "observe")

# For each caller, the symbols that it takes from each callee.
Calls = dict[str, dict[str, list[str]]]


def read_calls(build: Path, sources: list[str]) -> Calls:
    objects = {str(Path(s).parent / ".libs" / f"{Path(s).stem}.o"): s for s in sources}
    listing = subprocess.check_output(["nm", "-APg", *objects], cwd=build, text=True)
    symbols = [
        (objects[path.removesuffix(":")], name, kind in ("U", "w", "v"))
        for path, name, kind, *_ in map(str.split, listing.splitlines())
    ]
    homes = {name: source for source, name, undefined in symbols if not undefined}
    calls: Calls = {source: defaultdict(list) for source in sources}
    for source, name, undefined in symbols:
        if undefined and name in homes:
            calls[source][homes[name]].append(name)
    return calls


def reach(calls: Calls, start: str) -> set[str]:
    found, last = {start}, {start}
    while last := {callee for caller in last for callee in calls[caller]} - found:
        found |= last
    return found


def closing_calls(calls: Calls, members: frozenset[str]) -> Iterator[tuple[str, str]]:
    """Calls without which there is no cycle. They are few, but need not be the fewest."""
    left = sorted(members)

    def height(file: str) -> float:
        made = sum(len(calls[file].get(other, ())) for other in left)
        taken = sum(len(calls[other].get(file, ())) for other in left)
        return made / (made + taken) if taken else 1

    while left:
        left.remove(top := max(left, key=height))
        yield from ((caller, top) for caller in left if top in calls[caller])


def describe(calls: Calls, caller: str, callee: str) -> str:
    return f"{caller} calls {callee}: {', '.join(calls[caller][callee])}"


def cycles(calls: Calls, files: set[str]) -> Iterator[str]:
    reaches = {source: reach(calls, source) for source in calls}
    components = {frozenset(b for b in reaches[a] if a in reaches[b]) for a in files}
    for members in sorted(components, key=min):
        if len(members) > MOST_IN_A_CYCLE:
            yield f"{len(members)} files call one another in a cycle: {' '.join(sorted(members))}"
            for call in closing_calls(calls, members):
                yield f"  it is closed where {describe(calls, *call)}"


def upward_calls(calls: Calls, files: set[str]) -> Iterator[str]:
    folders = {s: s.removeprefix(CACHE).split("/")[0] for s in calls if s.startswith(CACHE)}
    depths = {s: LAYERS.index(folder) for s, folder in folders.items() if folder in LAYERS}
    for source in sorted(files & folders.keys() - depths.keys()):
        yield f"{source} is in none of the cache's layers: {', '.join(LAYERS)}"
    for caller, depth in depths.items():
        for callee in calls[caller]:
            if depths.get(callee, depth) < depth and files & {caller, callee}:
                call = describe(calls, caller, callee)
                yield f"{folders[caller]} may not call {folders[callee]}, but {call}"


def main(build: str, *sources: str) -> None:
    calls = read_calls(Path(build), list(sources))
    files = calls.keys() & sys.stdin.read().splitlines()
    if faults := [*cycles(calls, files), *upward_calls(calls, files)]:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
