# SPDX-License-Identifier: MIT
"""Measures vramp's adapters beside the engines' own file back ends, fio and an LRU."""

import argparse
import importlib.metadata
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import conftest  # noqa: F401  (the engines' environment)
import vramp

ROOT = Path(__file__).resolve().parents[2]
PARTS = ("speed", "prefixes")
PAGE_SIZES = {"256 KiB": 256 << 10, "2 MiB": 2 << 20}


def spread(values):
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def show(figure, digits=2):
    return "{median:.{0}f} ({least:.{0}f}-{most:.{0}f})".format(digits, **figure)


def judge(operation, rates):
    """`rates` has each back end's bytes a second, by round. A ratio is taken within its round."""
    theirs = [name for name in rates if not name.startswith(("vramp", "fio"))]
    best = max(theirs, key=lambda name: statistics.median(rates[name]))
    goals = {best: 1.0} if operation == "warm get" else {best: 1.5, "fio": 0.9}
    rows = []
    for name, own in rates.items():
        rows.append(row := {"back_end": name, "GB/s": spread([rate / 1e9 for rate in own])})
        if name.startswith("vramp"):
            row["beside"] = {
                other: {
                    "goal": goal,
                    **spread([a / b for a, b in zip(own, rates[other], strict=True)]),
                }
                for other, goal in goals.items()
                if other in rates
            }
            row["met"] = any(ratio["median"] >= ratio["goal"] for ratio in row["beside"].values())
    return rows


def speed(options, folder, say):
    import bench_speed

    results = []
    for label, page_bytes in PAGE_SIZES.items():
        measured = bench_speed.measure(folder, page_bytes, options.bytes, options.rounds, say)
        for operation, rates in measured.items():
            rows = judge(operation, rates)
            results.append({"operation": operation, "page_bytes": page_bytes, "rows": rows})
            say(f"\n{operation}, pages of {label}: GB/s as the median (range) of {options.rounds}")
            for row in rows:
                words = [f"{show(r)} of {other}" for other, r in row.get("beside", {}).items()]
                words += ["met" if row["met"] else "missed"] if words else []
                say(f"  {row['back_end']:<34}{show(row['GB/s']):<22}{'; '.join(words)}".rstrip())
    return results


def prefixes(options, folder, say):
    import bench_prefixes

    if not options.trace.exists():
        say(f"\nusable prefixes: SKIPPED, as there is no {options.trace}")
        return {"skipped": f"there is no {options.trace}"}
    result = bench_prefixes.measure(folder, options.trace)
    say(f"\nusable prefix tokens of {result['tokens']:,}, with room for {result['room']:,} blocks")
    for row in result["rows"]:
        row["beside_lru"] = ratio = row["tokens"] / result["rows"][0]["tokens"]
        if row["cache"].startswith("vramp"):
            row["met"] = ratio >= 1.15
        verdict = {True: "; met", False: "; missed", None: ""}[row.get("met")]
        say(f"  {row['cache']:<34}{row['tokens']:<22,}{ratio:.3f} of LRU{verdict}")
    return result


def parse():
    parser = argparse.ArgumentParser(prog="./dev engines bench", description=__doc__)
    trace = ROOT.parent / "shared/data/traces/mooncake_conversation.jsonl"
    add = parser.add_argument
    add("--only", choices=PARTS, help="run one part")
    add("--dir", type=Path, default=".", help="a folder on the disk to measure (default: .)")
    add("--bytes", type=vramp.parse_size, default="384MiB", help="of each put and get (384MiB)")
    add("--rounds", type=int, default=3, help="in each, every back end has a turn (3)")
    add("--trace", type=Path, default=trace, help="Mooncake's conversation trace")
    add("--json", action="store_true", help="print one JSON object, and the text on stderr")
    options = parser.parse_args()
    if options.rounds < 1 or options.bytes < max(PAGE_SIZES.values()):
        parser.error("it needs a round, and 2MiB")
    if not options.dir.is_dir():
        parser.error(f"{options.dir} is not a folder")
    return options


def main():
    options = parse()
    os.environ.setdefault("LMCACHE_LOG_LEVEL", "ERROR")
    # The engines print too, from C++ as well, and that must stay out of the JSON.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def say(line):
        print(line, file=sys.stderr if options.json else output, flush=True)

    report = {
        "versions": {name: importlib.metadata.version(name) for name in ("sglang", "lmcache")}
    }
    with tempfile.TemporaryDirectory(prefix="vramp-bench-", dir=options.dir) as folder:
        for part in speed, prefixes:
            if options.only in (None, part.__name__):
                report[part.__name__] = part(options, Path(folder).resolve(), say)
    if options.json:
        print(json.dumps(report, indent=1), file=output, flush=True)


if __name__ == "__main__":
    main()
