# SPDX-License-Identifier: MIT
"""A namespace follows what a checkpoint holds."""

import json
import os
import random
import shutil
import time
from pathlib import Path

import numpy
import pytest
from safetensors.numpy import save_file

import vramp
from support import python


@pytest.fixture
def folder(tmp_path):
    """Two shards, of which one is read in several chunks."""
    folder, shards = tmp_path / "model", {}
    folder.mkdir()
    for number, size in enumerate((17 << 20, 100), 1):
        shards[f"w{number}"] = name = f"model-0000{number}-of-00002.safetensors"
        save_file({f"w{number}": numpy.zeros(size, "uint8")}, folder / name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "config.json").write_text('{"rope_theta": 10000}')
    return folder


def flip(path, offset):
    """Changes one bit in place, and keeps the file's size and mtime."""
    before = path.stat()
    with path.open("r+b") as file:
        (byte,) = os.pread(file.fileno(), 1, offset % before.st_size)
        os.pwrite(file.fileno(), bytes([byte ^ 1]), offset % before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_any_bit_of_the_weights_or_the_configuration_changes_it(folder):
    large, small = sorted(folder.glob("*.safetensors"))
    edges = [-1, 8 << 20, (8 << 20) - 1, *random.Random(0).sample(range(4096, 17 << 20), 5)]
    changes = [(small, -1), (folder / "config.json", -2), *((large, at) for at in edges)]
    seen = {vramp.namespace(folder)}
    for path, offset in changes:
        flip(path, offset)
        seen.add(vramp.namespace(folder))
    assert len(seen) == 1 + len(changes)


def test_it_is_the_same_for_a_copy_and_for_the_hubs_cache(folder, tmp_path):
    expected = vramp.namespace(folder, "bf16", 16)
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / "README.md").write_text("It is no part of the model.")
    assert vramp.namespace(copy, "bf16", 16) == expected
    assert vramp.namespace(copy / "model.safetensors.index.json", "bf16", 16) == expected

    repository = tmp_path / "hub/models--org--name"
    for part in ("blobs", "refs", f"snapshots/{'a' * 40}"):
        (repository / part).mkdir(parents=True)
    (repository / "refs/main").write_text("a" * 40)
    for number, path in enumerate(list(copy.iterdir())):
        path.rename(repository / f"blobs/{number}")
        (repository / "snapshots" / ("a" * 40) / path.name).symlink_to(f"../../blobs/{number}")
    code = "import vramp; print(vramp.namespace('org/name', 'bf16', 16))"
    assert python(code, HF_HUB_CACHE=str(tmp_path / "hub")) == f"{expected}\n"


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_remembered_digests_spare_the_reading_and_miss_no_change(folder, tmp_path):
    notes = tmp_path / "notes"
    expected = vramp.namespace(folder)
    time.sleep(2.1)  # a younger file could still change unseen
    assert vramp.namespace(folder, remember=notes) == expected
    before = bytes_read()
    assert vramp.namespace(folder, remember=notes) == expected
    assert bytes_read() - before < 1 << 20

    assert vramp.namespace(folder, remember=folder / "config.json/unwritable") == expected
    assert bytes_read() - before > 17 << 20
    for note, length in zip(notes.iterdir(), (0, 40, -1), strict=True):
        note.write_bytes(note.read_bytes()[:length])
    assert vramp.namespace(folder, remember=notes) == expected

    seen = {expected}
    for offset in range(-20, 0):
        flip(max(folder.glob("*.safetensors")), offset)
        seen.add(vramp.namespace(folder, remember=notes))
    assert len(seen) == 21


def test_each_setting_counts(folder):
    settings = [(), (16,), ("16",), (1, 6), ("a b",), ("a", "b"), ({"rank": 0},), ({"rank": 1},)]
    assert len({vramp.namespace(folder, *each) for each in settings}) == len(settings)
    assert vramp.namespace(folder, {"a": 1, "b": 2}) == vramp.namespace(folder, {"b": 2, "a": 1})
    with pytest.raises(TypeError, match="JSON"):
        vramp.namespace(folder, object())


@pytest.mark.parametrize("has_config", [False, True])
def test_it_covers_an_adapters_base_and_a_models_own_code(folder, tmp_path, has_config):
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    save_file({"lora": numpy.zeros(4)}, adapter / "adapter_model.safetensors")
    if has_config:
        shutil.copy(folder / "config.json", adapter)
    base = {"base_model_name_or_path": str(folder)}
    (adapter / "adapter_config.json").write_text(json.dumps(base))
    (folder / "config.json").write_text('{"auto_map": {}}')
    (folder / "modeling.py").write_text("SCALE = 2")
    seen = {vramp.namespace(adapter)}
    for path in (
        *adapter.glob("*.safetensors"),
        *folder.glob("*.safetensors"),
        *folder.glob("*.py"),
    ):
        flip(path, -1)
        seen.add(vramp.namespace(adapter))
    assert len(seen) == 5


def test_pickled_weights_count_and_no_weights_are_an_error(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(FileNotFoundError):
        vramp.namespace(tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"weights")
    before = vramp.namespace(tmp_path)
    flip(tmp_path / "pytorch_model.bin", 3)
    assert vramp.namespace(tmp_path) != before


@pytest.mark.parametrize("other", ["model.fp16.safetensors", "model-00001-of-00001.safetensors"])
def test_pickled_weights_count_beside_files_that_transformers_passes_over(tmp_path, other):
    (tmp_path / "pytorch_model.bin").write_bytes(b"weights")
    (tmp_path / "config.5.0.json").write_text("{}")
    save_file({"w": numpy.zeros(4)}, tmp_path / other)
    seen = {vramp.namespace(tmp_path)}
    for path in tmp_path.iterdir():
        flip(path, -1)
        seen.add(vramp.namespace(tmp_path))
    assert len(seen) == 4
