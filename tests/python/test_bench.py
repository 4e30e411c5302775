# SPDX-License-Identifier: MIT
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from vramp.torch.bench import quantised
from vramp.torch.bench.__main__ import main
from vramp.torch.bench.rig import Rig


def bench(folder, *jobs):
    saved = folder / "results.json"
    return main(["--quick", "--device=host", f"--dir={folder}", f"--output={saved}", *jobs])


def saved_in(folder):
    report = json.loads((folder / "results.json").read_text())
    return report, {result["name"]: result["value"] for result in report["results"]}


def test_without_a_gpu_it_counts_bytes_and_judges_no_speed(tmp_path):
    assert bench(tmp_path, "--forms=fp8") == 0
    report, values = saved_in(tmp_path)
    assert 50 < values["dense: uploaded for each token"] < 75
    assert 0 < values["moe: peak in the device tier"] <= 50.5
    assert 0 <= values["moe: experts' hit rate"] < 100
    assert 40 < values["fp8: uploaded for each token"] < 55
    assert values["fp8: the process's peak growth, less the budgets"] > 0
    assert values["fp8, 1 token: vramp"] is None
    goals = {(result["unit"], result["status"]) for result in report["results"] if result["goal"]}
    assert goals == {("x", "not measured"), ("tokens", "met"), ("%", "met"), ("MiB", "met")}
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


def test_a_wrong_weight_fails_a_form_and_a_missing_library_is_named(tmp_path, monkeypatch):
    def with_a_wrong_weight(*arguments, real=quantised.ordinary, **placement):
        model = real(*arguments, **placement)
        with torch.no_grad():
            model.model.layers[0].mlp.experts.down_proj.neg_()
        return model

    monkeypatch.setattr(quantised, "ordinary", with_a_wrong_weight)
    monkeypatch.setattr(quantised, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor())  # faster
    monkeypatch.setitem(sys.modules, "gguf", None)
    assert bench(tmp_path, "quantised", "--forms=q4_k,mxfp4") == 1
    report, values = saved_in(tmp_path)
    missing = [report["results"][0][field] for field in ("name", "status", "note")]
    assert missing == ["q4_k", "not measured", "gguf is not installed"]
    assert 0 < values["mxfp4: uploaded for each token"] < 12.5  # 4 experts of 32
    assert report["failed"] == ["mxfp4: the paged model's logits are not the resident model's"]


@pytest.mark.parametrize(
    ("option", "said"), [("--forms=fp8,fp7", "no form 'fp7'"), ("--layers=0", "at least 1")]
)
def test_a_wrong_option_is_refused_at_once(tmp_path, capsys, option, said):
    with pytest.raises(SystemExit):
        bench(tmp_path, "quantised", option)
    assert said in capsys.readouterr().err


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
