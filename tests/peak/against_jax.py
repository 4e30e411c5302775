# SPDX-License-Identifier: MIT
"""Compiles programs with JAX, and compares `vramp peak` with XLA's own reports on each.

usage: against_jax.py VRAMP
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp


def layer(x: jax.Array, w: jax.Array) -> tuple[jax.Array, None]:
    return jnp.tanh(jax.nn.softmax(x @ x.T) @ x @ w), None


def unrolled(weights: jax.Array, x: jax.Array) -> jax.Array:
    for w in weights:
        x, _ = layer(x, w)
    return x.sum()


def scanned(weights: jax.Array, x: jax.Array) -> jax.Array:
    return jax.lax.scan(layer, x, weights)[0].sum()


def compare(vramp: str, folder: Path, temporary_bytes: int) -> None:
    (proto,) = folder.glob("*after_optimizations.hlo.pb")
    (text,) = folder.glob("*buffer-assignment.txt")
    ours = json.loads(subprocess.check_output([vramp, "peak", proto, "--json"]))
    theirs = text.read_text()
    sizes = re.findall(r"^allocation \d+: size (\d+)", theirs, re.MULTILINE)
    listed = re.findall(r"value: <\d+ (\S+?)(?:\{\})?(?: \(phi\))? @\d+> \(size=(\d+)", theirs)
    assert ours["allocated_bytes"] == sum(map(int, sizes))
    assert ours["allocated_bytes"] - ours["live_at_start_bytes"] == temporary_bytes
    assert ours["peak_bytes"] <= ours["allocated_bytes"] and not ours["partial"]
    for buffer in ours["buffers"]:
        assert (buffer["name"], str(buffer["bytes"])) in listed, buffer
    assert any(Path(__file__).name in site["name"] for site in ours["sites"]), ours["sites"]
    print(f"{proto.name}: peak {ours['peak_bytes']} of {ours['allocated_bytes']} bytes agrees")


def main(vramp: str) -> None:
    shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((4, 64, 64), (256, 64))]
    for program in (unrolled, scanned):
        with tempfile.TemporaryDirectory() as folder:
            options = {"xla_dump_to": folder, "xla_dump_hlo_as_proto": True}
            lowered = jax.jit(jax.grad(program)).lower(*shapes)
            compiled = lowered.compile({**options, "xla_dump_hlo_as_text": True})
            compare(vramp, Path(folder), compiled.memory_analysis().temp_size_in_bytes)


main(sys.argv[1])
