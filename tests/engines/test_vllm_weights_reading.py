# SPDX-License-Identifier: MIT
"""`--load-format vramp` beside vLLM's default loader, tensor by tensor."""

import concurrent.futures
import json
import logging
import os
import random
import re
import subprocess
import types

import pytest
import torch
from safetensors.torch import save_file
from vllm.config import LoadConfig, ParallelConfig, VllmConfig, set_current_vllm_config
from vllm.model_executor.model_loader import get_model_loader
from vllm.plugins import load_general_plugins

from vramp.vllm.reading import is_in_page_cache

MIB = 1 << 20
TYPES = ["bfloat16", "float32", "float64", "int8", "float8_e4m3fn", "float8_e4m3fnuz", "int64"]


@pytest.fixture(autouse=True)
def log(caplog, monkeypatch):
    load_general_plugins()
    logger = logging.getLogger("vllm.vramp")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    with caplog.at_level(logging.INFO, logger.name):
        yield caplog


@pytest.fixture(autouse=True)
def as_if_cold(monkeypatch):
    """What a test has just written is in the page cache, and on tmpfs it stays there."""
    monkeypatch.setattr("vramp.vllm.loader.is_in_page_cache", lambda _: False)


def tensors_of(folder, load_format="vramp", model=None, **options):
    loader = get_model_loader(LoadConfig(load_format=load_format, **options))
    config = types.SimpleNamespace(model=str(folder), revision=None)
    return loader.get_all_weights(config, model or torch.nn.Module())


def facts(tensors):
    return [
        (name, t.dtype, t.shape, t.device, t.reshape(-1).view(torch.uint8).numpy().tobytes())
        for name, t in tensors
    ]


def noise(generator, dtype, *shape):
    size = torch.Size(shape).numel() * dtype.itemsize
    data = torch.frombuffer(bytearray(generator.randbytes(size + 1)), dtype=torch.uint8)
    return data[:size].clone().view(dtype).view(shape) if size else torch.empty(shape, dtype=dtype)


def write_shards(folder, seed):
    generator, index = random.Random(seed), {}
    for shard in generator.sample(range(12), generator.randint(1, 4)):
        tensors = {}
        for number in range(generator.choice([1, 20, 1500])):
            shape = generator.choice([(), (0, 3), (7,), (33, 5)] * (1 + number) + [(700, 511)] * 4)
            dtype = getattr(torch, generator.choice(TYPES))
            tensors[f"é{generator.random()}.{shard}"] = noise(generator, dtype, *shape)
        save_file(tensors, folder / f"model-{shard}.safetensors")
        index |= dict.fromkeys(tensors, f"model-{shard}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    save_file({"stray": torch.ones(1)}, folder / "not-in-the-index.safetensors")


def chill(folder):
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def mebibytes_read(log):
    (figures,) = re.findall(r"vramp read ([\d.]+) MiB, and ([\d.]+) MiB", log.text)
    return tuple(map(float, figures))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Four times what the reader's memory holds. Each tensor is full of its number."""
    folder = tmp_path_factory.mktemp("large")
    for shard in range(10):
        numbers = range(30 * shard, 30 * shard + 30)
        tensors = {f"{n:03}": torch.full((MIB,), n, dtype=torch.int32) for n in numbers}
        save_file(tensors, folder / f"{shard}.safetensors")
    yield folder
    for path in folder.iterdir():
        path.unlink()


def anonymous_bytes():
    with open("/proc/self/status") as status:
        return int(re.search(r"RssAnon:\s*(\d+)", status.read())[1]) << 10


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("seed", range(6))
def test_the_tensors_and_their_order_are_the_default_loaders(tmp_path, seed, ranks):
    write_shards(tmp_path, seed)
    chill(tmp_path)
    config = VllmConfig(parallel_config=ParallelConfig(tensor_parallel_size=ranks))
    with set_current_vllm_config(config):
        ours = facts(tensors_of(tmp_path))
    assert ours == facts(tensors_of(tmp_path, "auto"))


def test_a_models_further_sources_and_mistrals_files_are_read_too(tmp_path, log):
    save_file({"a": torch.ones(3)}, tmp_path / "consolidated.safetensors")
    save_file({"b": torch.ones(3)}, tmp_path / "model.safetensors")
    model = torch.nn.Module()
    source = get_model_loader(LoadConfig()).Source(str(tmp_path), None, prefix="tower.")
    model.secondary_weights = [source]
    assert [name for name, _ in tensors_of(tmp_path, model=model)] == ["a", "tower.a"]
    assert log.text.count("vramp read") == 2


def test_a_cold_checkpoint_is_read_once_past_the_page_cache_in_bounded_memory(large, log):
    chill(large)
    before, peak = anonymous_bytes(), 0
    for name, tensor in tensors_of(large):
        assert tensor.eq(int(name)).all()
        peak = max(peak, anonymous_bytes() - before)
    assert peak < 400 * MIB
    assert "mapped" not in log.text
    read, direct = mebibytes_read(log)
    assert read == 1200
    if "tmpfs" not in subprocess.check_output(["stat", "-fc%T", large], text=True):
        assert direct > 1100


def test_only_a_checkpoint_that_is_in_the_page_cache_is_left_to_vllm(tmp_path, log, monkeypatch):
    monkeypatch.setattr("vramp.vllm.loader.is_in_page_cache", is_in_page_cache)
    for name in "ab":
        save_file({name: torch.arange(4 * MIB)}, path := tmp_path / f"{name}.safetensors")
    with path.open("rb") as file:
        os.fsync(file.fileno())
        try:
            os.preadv(file.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
        except OSError:
            pytest.skip("this file system cannot say what is cached")
        warm = facts(tensors_of(tmp_path))
        assert "in the page cache" in log.text
        assert "vramp read" not in log.text
        assert "WARNING" not in log.text
        if "tmpfs" in subprocess.check_output(["stat", "-fc%T", path], text=True):
            pytest.skip("tmpfs is never cold")
        os.posix_fadvise(file.fileno(), 8 * MIB, 16 * MIB, os.POSIX_FADV_DONTNEED)
    assert facts(tensors_of(tmp_path)) == warm
    assert mebibytes_read(log)[0] == 64


def test_ranks_of_one_machine_share_their_reads_through_the_page_cache(large, log):
    chill(large)
    with set_current_vllm_config(
        VllmConfig(parallel_config=ParallelConfig(tensor_parallel_size=2))
    ):
        assert all(tensor.eq(int(name)).all() for name, tensor in tensors_of(large))
    read, direct = mebibytes_read(log)
    assert read == 1200
    assert direct < 120


@pytest.mark.parametrize("one_in", [1, 2, 29])
def test_views_that_a_model_keeps_stay_right_in_bounded_memory(large, log, one_in):
    before = anonymous_bytes()
    kept = {int(n): tensor[1:] for n, tensor in tensors_of(large) if int(n) % one_in == 0}
    assert anonymous_bytes() - before < 400 * MIB
    assert all(view.eq(number).all() for number, view in kept.items())
    assert ("mapped instead" in log.text) == (one_in < 29)


def test_tensors_that_other_threads_copy_stay_right(large):
    def is_right(name, tensor):
        return bool(tensor.clone().eq(int(name)).all())

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        copies = [pool.submit(is_right, *pair) for pair in tensors_of(large)]
    assert [copy.result() for copy in copies] == [True] * 300


def test_a_model_that_stops_early_gives_the_memory_back(large):
    before = anonymous_bytes()
    tensors = tensors_of(large)
    assert [next(tensors)[0] for _ in range(100)][-1] == "099"
    del tensors
    assert anonymous_bytes() - before < 32 * MIB


def test_other_formats_are_left_to_vllm_visibly(tmp_path, log):
    torch.save({"a": torch.arange(5)}, tmp_path / "pytorch_model.bin")
    assert facts(tensors_of(tmp_path)) == facts([("a", torch.arange(5))])
    assert "since it is not in safetensors" in log.text
    save_file({"b": torch.arange(5)}, tmp_path / "model.safetensors")
    eager = tensors_of(tmp_path, safetensors_load_strategy="eager")
    assert facts(eager) == facts([("b", torch.arange(5))])
    assert "strategy is eager" in log.text


def test_a_file_that_is_cut_short_is_an_error(tmp_path):
    save_file({"a": torch.ones(MIB)}, path := tmp_path / "model.safetensors")
    os.truncate(path, MIB)
    with pytest.raises(OSError, match=r"model\.safetensors"):
        list(tensors_of(tmp_path))


def test_an_interface_that_has_changed_is_named(tmp_path, monkeypatch):
    monkeypatch.delattr("vllm.model_executor.model_loader.utils.device_loading_context")
    with pytest.raises(
        ImportError, match=r"tested with: \S+device_loading_context cannot be found"
    ):
        tensors_of(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budgte": "1G"}, "no option 'budgte'"),
        ({"budget": "half"}, "not a size"),
        ({"budget": 0.5}, "no size"),
        ({"budget": "1G", "keep": "mlp"}, "list of names"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tensors_of(tmp_path, model_loader_extra_config=options)
