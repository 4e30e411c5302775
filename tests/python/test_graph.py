# SPDX-License-Identifier: MIT
"""torch.export programs through `vramp plan`."""

import json
import subprocess
import sys

import pytest
import torch
import transformers as tf

from vramp.torch import export_graph


@pytest.fixture
def plan(tmp_path):
    def run(program):
        graph = export_graph(program, tmp_path / "graph.json")
        command = [sys.executable, "-m", "vramp", "plan", tmp_path / "graph.json", "--json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr) == (0, "")
        return graph, json.loads(result.stdout)

    return run


class Aliasing(torch.nn.Module):
    def forward(self, x):
        a = x.log()
        left, right = a.T.split(4)
        copied = a.T.reshape(-1)
        viewed = a.reshape(-1)
        largest, _ = torch.nn.functional.dropout(left, training=False).max(0)
        return largest.add_(copied[:4]), (right + torch.ones_like(right)).sum() * viewed


def test_views_share_storage_and_copies_get_room(plan):
    _, report = plan(torch.export.export(Aliasing(), (torch.rand(4, 8),)))
    sources = {name: value["sources"] for name, value in report["values"].items()}
    assert sources["split[0]"] == sources["split[1]"] == sources["dropout"] == ["log"]
    assert (sources["reshape"], sources["reshape_1"]) == ([], ["log"])
    assert sources["add_"] == ["max_1[0]"]
    assert sources["log"] == sources["ones_like"] == []
    assert report["values"]["max_1[0]"]["output_storage"]


def test_dynamic_sizes_are_the_examples_and_data_dependent_ones_are_refused(plan):
    class Nonzero(torch.nn.Module):
        def forward(self, x):
            return x.nonzero()

    dynamic = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(
        torch.nn.Linear(4, 6), (torch.rand(5, 4),), dynamic_shapes=dynamic
    )
    assert plan(program)[0]["nodes"][-1]["outputs"][0]["bytes"] == 5 * 6 * 4
    with pytest.raises(ValueError, match="depends on the data"):
        export_graph(torch.export.export(Nonzero(), (torch.rand(3),)))


class Overwriter(torch.fx.Interpreter):
    """Runs a program with each result where the plan put it, so a wrong lifetime shows."""

    def __init__(self, program, report):
        super().__init__(program.module())
        self.arena = torch.zeros(report["arena_bytes"], dtype=torch.uint8)
        self.values, self.placed = report["values"], 0

    def run_node(self, node):
        result = super().run_node(node)
        value = self.values.get(node.name) if node.op == "call_function" else None
        if not value or value["sources"] or value["offset"] is None:
            return result
        self.placed += 1
        room = self.arena[value["offset"] :][: result.nbytes].view(result.dtype)
        return room.as_strided(result.shape, result.stride()).copy_(result)


def gpt2():
    config = tf.GPT2Config(n_layer=2, n_embd=64, n_head=4, use_cache=False)
    return tf.GPT2LMHeadModel(config), torch.randint(50000, (2, 16))


def resnet():
    config = tf.ResNetConfig(depths=[1, 2], hidden_sizes=[32, 64], embedding_size=16)
    return tf.ResNetForImageClassification(config), torch.randn(1, 3, 64, 64)


@pytest.mark.parametrize("build", [gpt2, resnet])
@torch.no_grad()
def test_a_model_runs_in_its_planned_arena(plan, build):
    model, example = build()
    program = torch.export.export(model.eval(), (example,))
    graph, report = plan(program)
    results = sum(value["bytes"] for node in graph["nodes"] for value in node["outputs"])
    assert 0 < report["lower_bound_bytes"] <= report["arena_bytes"] < results / 4

    pages = {value["page"]: value["bytes"] for value in graph["inputs"] if "page" in value}
    assert sum(pages.values()) == sum(t.nbytes for t in (*model.parameters(), *model.buffers()))

    interpreter = Overwriter(program, report)
    assert torch.equal(interpreter.run(example).logits, model(example).logits)
    assert interpreter.placed > 20
