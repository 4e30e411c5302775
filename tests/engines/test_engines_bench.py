# SPDX-License-Identifier: MIT
"""The benchmark runs, and counts rightly. No speed is judged."""

import json
import subprocess
import sys

import bench


def run(folder, *flags):
    command = [sys.executable, bench.__file__, "--dir", folder, *flags]
    return subprocess.check_output(command, text=True, timeout=600)


def test_every_back_end_and_cache_is_measured(tmp_path):
    """Each prompt comes twice in a row and then never again, so any cache has half the tokens."""
    prompts = [{"input_length": 2000, "hash_ids": [*range(n, n + 4)]} for n in range(0, 8000, 4)]
    trace = tmp_path / "trace"
    trace.write_text("".join(f"{json.dumps(prompt)}\n" * 2 for prompt in prompts))
    flags = "--bytes", "4MiB", "--rounds", "2", "--trace", trace, "--json"
    report = json.loads(run(tmp_path, *flags))
    assert len(report["speed"]) == 6
    for table in report["speed"]:
        rows = [row for row in table["rows"] if row["back_end"] != "fio"]
        assert (len(rows), sum("met" in row for row in rows)) == (9, 4)
    assert report["prefixes"]["room"] == 400
    assert [row["tokens"] for row in report["prefixes"]["rows"]] == [2000 * len(prompts)] * 4
    assert list(tmp_path.iterdir()) == [trace]


def test_a_missing_trace_is_a_visible_skip(tmp_path):
    assert "SKIPPED" in run(tmp_path, "--only", "prefixes", "--trace", tmp_path / "absent")


def test_either_ratio_meets_a_goal():
    theirs = {"slow": [1, 1, 9], "quick": [2, 2, 2], "fio": [3, 3, 3]}
    ours = {"vramp a": [2.6] * 3, "vramp b": [2.8] * 3}
    rows = bench.judge("cold get", ours | theirs)
    assert [row.get("met") for row in rows] == [False, True, None, None, None]
    assert rows[0]["beside"]["quick"]["median"] == 1.3
