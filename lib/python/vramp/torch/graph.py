# SPDX-License-Identifier: MIT
"""A torch.export program as a graph for `vramp plan`."""

from __future__ import annotations

import json
import operator
import os
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.fx import Node
from torch.multiprocessing.reductions import StorageWeakRef

from .private import Keys, Operator, schema_of, tree_leaves

aten = torch.ops.aten

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_DROPOUTS = (aten.dropout, aten.alpha_dropout, aten.feature_dropout, aten.feature_alpha_dropout)
_SHAPE_ONLY = {
    getattr(aten, name): position
    for position, names in enumerate(
        (
            """_assert_tensor_metadata empty_like full_like new_empty new_full new_ones new_zeros
            ones_like rand_like randn_like sym_numel sym_size sym_stride zeros_like""",
            "expand_as reshape_as type_as view_as",
        )
    )
    for name in names.split()
}


def _bytes(value: torch.Tensor) -> int:
    """A dynamic dimension has the size that it had in the example."""
    size: Any = value.numel() * value.element_size()
    if isinstance(size, int):
        return size
    if size.node.hint is None:
        raise ValueError(f"the size {size} depends on the data, so it cannot be planned")
    return int(size.node.hint)


def _storage(value: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(value.untyped_storage())


def _results(node: Node) -> list[tuple[str, torch.Tensor]]:
    """Several results are one value each, named as getitem will ask for them."""
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor):
        return [(node.name, value)]
    parts = enumerate(value) if isinstance(value, (list, tuple)) else ()
    return [(f"{node.name}[{i}]", part) for i, part in parts if isinstance(part, torch.Tensor)]


def _tensors(arguments: Any) -> list[Node]:
    nodes = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Node)]
    return [node for node in nodes if isinstance(node.meta.get("val"), torch.Tensor)]


def _name(node: Node) -> str:
    if node.target is operator.getitem and isinstance(source := node.args[0], Node):
        return f"{source.name}[{node.args[1]}]"
    return node.name


def _aliased_by_schema(node: Node) -> list[Node]:
    """The inputs that an operator's results may share storage with."""
    schema = schema_of(node.target) if isinstance(node.target, Operator) else None
    if schema is None or not any(result.alias_info for result in schema.returns):
        return []
    given = [*node.args, *(node.kwargs.get(a.name) for a in schema.arguments[len(node.args) :])]
    return _tensors([v for a, v in zip(schema.arguments, given, strict=True) if a.alias_info])


def _aliases(node: Node, inputs: list[Node]) -> list[list[int]]:
    """The schema's pairs, set right by the storages that tracing saw.

    `reshape`, `to` and `contiguous` are declared aliases even where they copy, and would then get
    no room. `dropout` and `type_as` are not, even where they return their input.
    """
    if getattr(node.target, "overloadpacket", None) in _DROPOUTS and not all(node.args[1:3]):
        return [[0, 0]]  # no rate, or not training: older versions trace a copy that is never made
    pairs = []
    declared = _aliased_by_schema(node)
    is_certain = isinstance(node.target, Operator) and (
        schema_of(node.target).is_mutable
        or not node.target.has_kernel_for_dispatch_key(Keys.CompositeImplicitAutograd)
    )
    for output, (_, result) in enumerate(_results(node)):
        shared = [n for n in inputs if _storage(n.meta["val"]) == _storage(result)]
        sources = shared or (declared if is_certain else [])
        pairs += [[output, position] for position, n in enumerate(inputs) if n in sources]
    return pairs


def _describe(node: Node) -> dict[str, Any]:
    inputs = _tensors((node.args, node.kwargs))
    entry: dict[str, Any] = {
        "op": str(node.target),
        "inputs": [_name(source) for source in inputs],
        "outputs": [{"name": name, "bytes": _bytes(value)} for name, value in _results(node)],
        "aliases": _aliases(node, inputs),
    }
    position = _SHAPE_ONLY.get(getattr(node.target, "overloadpacket", None))
    if position is not None and position < len(inputs):
        entry["shape_only"] = [position]
    return entry


def _inputs(program: torch.export.ExportedProgram) -> list[dict[str, Any]]:
    specs = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
    stored = {**program.constants, **program.state_dict}
    written = set(program.graph_signature.buffers_to_mutate.values())
    pages: dict[object, str] = {}
    inputs = []
    for node in program.graph.find_nodes(op="placeholder"):
        for name, value in _results(node):
            spec, entry = specs[name], {"name": name, "bytes": _bytes(value)}
            if spec.kind in _WEIGHTS and spec.target and spec.target not in written:
                tensor = stored[spec.target]
                tie = _storage(tensor), tensor.storage_offset(), _bytes(value)
                entry["page"] = pages.setdefault(tie, spec.target)
            inputs.append(entry)
    return inputs


def export_graph(
    program: torch.export.ExportedProgram, path: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """Gives the program as a vramp graph, and writes it to `path` if there is one.

    Parameters, buffers and constants are pages. Nothing runs, so the model may be on "meta".
    """
    nodes = [
        _describe(node)
        for node in program.graph.nodes
        if node.op == "call_function" and node.target is not operator.getitem
    ]
    graph = {
        "inputs": _inputs(program),
        "nodes": [node for node in nodes if node["inputs"] or node["outputs"]],
        "outputs": [_name(node) for node in _tensors(program.graph.output_node().args)],
    }
    if path is not None:
        with open(path, "w", encoding="utf-8") as file:
            json.dump(graph, file)
    return graph
