# SPDX-License-Identifier: MIT
import json

from vramp.torch.bench.__main__ import main


def test_without_a_gpu_it_counts_bytes_and_judges_no_speed(tmp_path):
    saved = tmp_path / "results.json"
    flags = ["--quick", "--device", "host", "--dir", str(tmp_path), "--output", str(saved)]
    assert main(flags) == 0
    report = json.loads(saved.read_text())
    values = {result["name"]: result["value"] for result in report["results"]}
    assert 50 < values["dense: uploaded for each token"] < 75
    assert 0 < values["moe: peak in the device tier"] <= 50.5
    assert 0 <= values["moe: experts' hit rate"] < 100
    assert {result["status"] for result in report["results"] if result["goal"]} == {"not measured"}
    assert [path.name for path in tmp_path.iterdir()] == [saved.name]
