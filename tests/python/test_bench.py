# SPDX-License-Identifier: MIT
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from vramp.torch.bench import apart, cgroup, compiling, contestants, memory, pipeline, quantised
from vramp.torch.bench.__main__ import main
from vramp.torch.bench.report import Report
from vramp.torch.bench.rig import Rig


def bench(folder, *jobs):
    saved = folder / "results.json"
    return main(["--quick", "--device=host", f"--dir={folder}", f"--output={saved}", *jobs])


def saved_in(folder):
    report = json.loads((folder / "results.json").read_text())
    return report, {result["name"]: result["value"] for result in report["results"]}


def test_without_a_gpu_it_counts_bytes_and_judges_no_speed(tmp_path):
    jobs = "generate", "dense", "moe", "compiled", "load", "quantised"
    assert bench(tmp_path, *jobs, "--forms=fp8") == 0
    report, values = saved_in(tmp_path)
    assert 50 < values["dense: uploaded for each token"] < 75
    assert 0 < values["moe: peak in the device tier"] <= 50.5
    assert 0 <= values["moe: experts' hit rate"] < 100
    assert values["compiled moe, 1 token: missed at 50%"] > 0
    assert 40 < values["fp8: uploaded for each token"] < 55
    assert values["fp8: the process's peak growth, less the budgets"] > 0
    assert values["fp8, 1 token: vramp"] is None
    goals = {(result["unit"], result["status"]) for result in report["results"] if result["goal"]}
    assert goals == {("x", "not measured"), ("tokens", "met"), ("%", "met"), ("MiB", "met")}
    assert (report["gpu"], report["unfinished"]) == (False, [])
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_hooks_judges_the_calling_threads_time_on_any_device(tmp_path):
    assert bench(tmp_path, "hooks") == 0
    judged = [result for result in saved_in(tmp_path)[0]["results"] if result["goal"]]
    goals = [f"{result['goal'].removeprefix('at most ')} {result['unit']}" for result in judged]
    assert goals == ["25 us", "10 %", *2 * ["40 us", "10 %"], "1 ms", "1 ms"]
    assert {result["status"] for result in judged} <= {"met", "missed"}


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
    ("option", "said"),
    [
        ("--forms=fp8,fp7", "no form 'fp7'"),
        ("--layers=0", "at least 1"),
        ("--contestants=vllm", "no contestant 'vllm'"),
        ("--limit=512MiB", "above 768MiB"),
        ("--budget=4GiB", "above the budget"),
        ("--side=100", "multiple of 16"),
    ],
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


@pytest.fixture
def limit():
    try:
        with cgroup.limited(64 << 20) as made:
            yield made
    except cgroup.NoLimit as error:
        pytest.skip(str(error))


@pytest.fixture
def in_this_process(monkeypatch):
    """A new one takes seconds to import PyTorch."""
    for job in (memory, pipeline):
        monkeypatch.setattr(job, "run_apart", lambda work, *_: apart.Outcome(dict(work())))


def python(code, limit, seconds=60):
    return apart.run_program([sys.executable, "-c", code], seconds, limit)


def test_the_limit_is_seen_and_kills(limit):
    seen = python("import vramp; print(vramp.available_memory())", limit)
    assert 0 < int(seen.output) < limit.bytes
    assert python("b'1' * (128 << 20)", limit).ending == "ran out of memory"


def test_the_limit_counts_the_page_cache(limit, tmp_path):
    code = f"""import os, time
with open({str(tmp_path / "file")!r}, "wb") as file:
    for _ in range(48):
        file.write(bytes(1 << 20))
time.sleep(0.5)"""
    assert 48 << 20 < python(code, limit).peak <= limit.bytes


def test_a_contestant_is_cut_off_and_its_group_removed(limit):
    before = set(cgroup.group_of("self").glob("vramp-bench-*"))
    with cgroup.limited(limit.bytes) as other:
        assert python("import time; time.sleep(60)", other, 0.3).ending == "cut off after 0.3 s"
    assert set(cgroup.group_of("self").glob("vramp-bench-*")) == before


def test_without_a_cgroup_memory_is_skipped_with_the_reasons(tmp_path, monkeypatch):
    (tmp_path / "systemd-run").write_text("#!/bin/sh\necho no bus >&2; exit 1")
    (tmp_path / "systemd-run").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cgroup, "group_of", lambda _: tmp_path)
    assert bench(tmp_path, "memory") == 0
    (result,) = saved_in(tmp_path)[0]["results"]
    assert result["status"] == "not measured"
    assert result["note"].endswith("has no memory controller; systemd-run: no bus)")
    assert not list(tmp_path.glob("vramp-bench-*"))


def test_vramp_runs_in_a_process_under_the_limit(tmp_path, limit):
    assert bench(tmp_path, "memory", "--parts=dense", "--contestants=vramp", "--limit=1GiB") == 0
    _, values = saved_in(tmp_path)
    assert 64 < values["memory, dense: peak with the page cache: vramp"] <= 1024
    assert 0.4 < values["memory, dense: read for each token"] / values["memory, dense: model"] < 0.8
    assert values["memory, dense, 512 tokens: vramp"] > 0
    assert values["memory, dense, 1 token: time over the floor"] is None


def test_every_contestant_gives_the_resident_logits(tmp_path, limit, in_this_process):
    assert bench(tmp_path, "memory", "--parts=dense,experts") == 0
    _, values = saved_in(tmp_path)
    assert [value for name, value in values.items() if "wrong logits" in name] == [0] * 6
    ours, theirs = (values[f"memory, experts, 1 token: {who}"] for who in ("vramp", "accelerate"))
    ratio = values["memory, experts, 1 token: speed over accelerate's"]
    assert ratio == pytest.approx(theirs / ours)


def test_llama_cpp_runs_the_gguf_file_or_is_named(tmp_path, limit):
    pytest.importorskip("gguf")
    assert bench(tmp_path, "memory", "--parts=gguf", "--contestants=llama.cpp") == 0
    report, values = saved_in(tmp_path)
    if shutil.which("llama-bench"):
        assert values["memory, gguf, 1 token: llama.cpp"] > 0
    else:
        assert "llama-bench is not on the PATH" in [result["note"] for result in report["results"]]


def test_wrong_logits_fail_memory(tmp_path, limit, in_this_process, monkeypatch):
    def with_a_wrong_weight(rig, course):
        model = rig.resident(course.folder)
        model.model.layers[0].self_attn.o_proj.weight.data.neg_()
        return model

    monkeypatch.setitem(contestants.LOADERS, "resident", with_a_wrong_weight)
    assert bench(tmp_path, "memory", "--parts=dense", "--contestants=vramp,resident") == 1
    assert saved_in(tmp_path)[1]["memory, dense: passes with wrong logits: vramp"] == 5


def test_goals_are_judged_against_the_floor():
    report = Report("", False, False, {}, [], None)
    figures = {"vramp": {"token": 1.1, "prefill": 12}, "resident": {"token": 0.3, "prefill": 10}}
    figures |= {"mmap": {"token": 3.5}, "accelerate": {"token": 3.2}}
    memory.judge(report, "", memory.PARTS["dense"], figures, 1)
    judged = [(round(result.value, 2), result.status) for result in report.results]
    assert judged == [(1.1, "met"), (1.2, "missed"), (3.18, "ruled out"), (2.91, "missed")]


def test_the_floor_of_compiled_experts_adds_the_link_to_the_resident_time():
    report = Report("", True, False, {}, [], None)
    compiling.judge(report, "", {"": 4, "100%": 4.08, "50%": 11}, 6)
    judged = [(result.value, result.status) for result in report.results]
    assert judged == [(1.02, "missed"), (1.1, "met")]


def test_a_pipeline_is_judged_against_the_faster_peer_and_only_on_a_gpu():
    def figures(step, peak):
        return {"a step": step, "peak host memory": peak}

    all_of = {"vramp": figures(1.5, 4), "resident": figures(1, 1)}
    all_of |= {"block groups": figures(2, 20), "leaf groups": figures(1.2, 10)}
    on_a_gpu = [(1.5, "ruled out"), (1.25, "missed"), (0.4, "met")]
    for gpu, wanted in ((True, on_a_gpu), (False, [(None, "not measured")] * 3)):
        pipeline.judge(report := Report("", gpu, False, {}, [], None), all_of, 1.4)
        assert [(result.value, result.status) for result in report.results] == wanted


def test_a_pipeline_counts_bytes_and_a_wrong_weight_shows(tmp_path, in_this_process, monkeypatch):
    def with_a_wrong_peer(rig, who, *arguments, real=pipeline.load):
        pipe = real(rig, who, *arguments)
        if who in pipeline.GROUPS:
            pipe.transformer.transformer_blocks[1].ff.net[2].weight.data.neg_()
        return pipe

    pytest.importorskip("diffusers")
    monkeypatch.setattr(pipeline, "load", with_a_wrong_peer)
    assert bench(tmp_path, "pipeline") == 0
    _, values = saved_in(tmp_path)
    assert values["pipeline: wrong values in two images: vramp"] == 0
    assert values["pipeline: wrong values in two images: block groups"] > 0
    least = 100 - 100 * values["pipeline: budget"] / values["pipeline: denoiser"]
    assert least <= values["pipeline: uploaded in a step, of the denoiser"] <= 100
    assert values["pipeline, a step: vramp"] is None
