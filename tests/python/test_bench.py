# SPDX-License-Identifier: MIT
import json

import pytest
import torch

from vramp.torch.bench.__main__ import main
from vramp.torch.bench.rig import Rig


def bench(folder, *jobs):
    saved = folder / "results.json"
    return main(["--quick", "--device=host", f"--dir={folder}", f"--output={saved}", *jobs])


def saved_in(folder):
    report = json.loads((folder / "results.json").read_text())
    return report, {result["name"]: result["value"] for result in report["results"]}


def test_without_a_gpu_it_counts_bytes_and_judges_no_speed(tmp_path):
    assert bench(tmp_path) == 0
    report, values = saved_in(tmp_path)
    assert 50 < values["dense: uploaded for each token"] < 75
    assert 0 < values["moe: peak in the device tier"] <= 50.5
    assert 0 <= values["moe: experts' hit rate"] < 100
    goals = {(result["unit"], result["status"]) for result in report["results"] if result["goal"]}
    assert goals == {("x", "not measured"), ("tokens", "met")}
    assert (report["gpu"], report["unfinished"]) == (False, [])
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_a_wrong_weight_fails_generate(tmp_path, monkeypatch):
    def with_a_wrong_weight(rig, checkpoint, budget):
        model = rig.resident(checkpoint)
        with torch.no_grad():
            model.model.layers[0].self_attn.o_proj.weight.neg_()
        return model

    monkeypatch.setattr(Rig, "paged", with_a_wrong_weight)
    assert bench(tmp_path, "generate") == 1
    report, _ = saved_in(tmp_path)
    assert [result["status"] for result in report["results"]] == ["missed", "missed"]


def test_a_run_that_is_cut_off_keeps_what_it_had(tmp_path, monkeypatch):
    def cut_off(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Rig, "resident", cut_off)
    with pytest.raises(KeyboardInterrupt):
        bench(tmp_path, "dense", "moe")
    report, values = saved_in(tmp_path)
    assert values["dense: uploaded for each token"] > 50
    assert report["unfinished"] == ["dense", "moe"]


def test_an_output_that_cannot_be_written_is_refused_at_once(tmp_path, capsys):
    with pytest.raises(SystemExit):
        bench(tmp_path / "missing")
    assert "cannot write" in capsys.readouterr().err
