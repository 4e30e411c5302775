# SPDX-License-Identifier: MIT
"""The names that PyTorch and transformers do not promise to keep are in one module."""

import ast
import importlib.util
from pathlib import Path

import pytest
import torch
from transformers import modeling_utils

import vramp.torch
from models import CAUSAL, paged
from vramp.torch import private


def names_in(node):
    """Those that it defines, and those that it takes from another object."""
    match node:
        case ast.Attribute(attr=name, ctx=ast.Load()):
            return [], [name]
        case ast.ImportFrom(level=0, module=module, names=aliases):
            return [], [*module.split("."), *(alias.name for alias in aliases)]
        case ast.Import(names=aliases):
            return [], [part for alias in aliases for part in alias.name.split(".")]
        case ast.Call(
            func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(value=name), *_]
        ):
            return [], [name]
        case ast.Attribute(attr=name) | ast.FunctionDef(name=name):
            return [name], []
        case ast.AnnAssign(target=ast.Name(id=name)):
            return [name], []
    return [], []


def test_no_other_module_uses_one():
    ours, used = {"_getframe"}, set()  # that one is Python's
    for file in Path(vramp.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            defines, uses = names_in(node)
            ours.update(defines if file.name != "private.py" else ())
            if "torch" in file.parts[-3:] and file.name != "private.py":
                used.update((file.name, name) for name in uses)
    assert len(used) > 100
    assert [(f, n) for f, n in used if n[:1] == "_" and n[:2] != "__" and n not in ours] == []


def test_a_pytorch_that_lacks_one_is_named(monkeypatch):
    monkeypatch.delattr(torch._C, "_swap_tensor_impl")
    spec = importlib.util.spec_from_file_location("again", private.__file__)
    with pytest.raises(
        ImportError, match=r"torch\._C\._swap_tensor_impl, which torch 2\.\d+.* not have"
    ):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def test_a_transformers_that_lacks_one_is_named(checkpoint, monkeypatch):
    folder = checkpoint("llama")
    monkeypatch.delattr(modeling_utils, "safe_open")
    with pytest.raises(ImportError, match=r"safe_open, which transformers 5\.\d+.* not have"):
        paged(CAUSAL, folder)
