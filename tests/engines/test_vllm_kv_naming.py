# SPDX-License-Identifier: MIT
"""The identity of KV blocks, from vLLM's real configuration and with no engine."""

import json
import os
import shutil
import time
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from safetensors.torch import save_file
from vllm import EngineArgs
from vllm.config import MultiModalConfig
from vllm.lora.request import LoRARequest
from vllm.v1.engine.utils import _apply_dp_identity_suffix
from vllm.v1.kv_offload.config import OffloadingCacheConfig, OffloadingGroupConfig

from kv_models import write_model
from vllm_engine import DEFAULTS
from vramp.vllm import naming


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


def configure(model, **arguments):
    with mock.patch.dict(os.environ):
        arguments = DEFAULTS | {"skip_tokenizer_init": True} | arguments
        config = EngineArgs(str(model), **arguments).create_engine_config()
    time.sleep(0.02)  # a tick of the files' clock
    return config


def identity_of(config, *, block=32, chunk=1, extra=None):
    offloading = SimpleNamespace(
        groups=[OffloadingGroupConfig(block, (), 0)], cache=OffloadingCacheConfig(block, chunk)
    )
    return naming.model_identity(config, offloading, extra)


def is_shared(config, **arguments):
    return identity_of(config, **arguments) == identity_of(config, **arguments)


def request_with(adapter=None, media=()):
    return SimpleNamespace(lora_request=adapter, mm_features=media)


def write_tensor(path, value):
    path.parent.mkdir(exist_ok=True)
    save_file({path.stem: torch.full((8,), float(value))}, path)


def test_each_setting_that_changes_the_blocks_changes_it(model, tmp_path):
    def drafted(seed):
        draft = write_model(tmp_path / f"draft{seed}", seed, num_hidden_layers=1)
        return {"speculative_config": {"model": str(draft), "num_speculative_tokens": 1}}

    changes = [
        {},
        {"dtype": "bfloat16"},
        {"dtype": "bfloat16", "kv_cache_dtype": "fp8_e4m3"},
        {"dtype": "bfloat16", "kv_cache_dtype": "fp8_e5m2"},
        {"dtype": "bfloat16", "quantization": "fp8_per_tensor"},
        {"hf_overrides": {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}},
        {"hf_overrides": {"rms_norm_eps": 0.1}},
        {"max_model_len": 256},
        {"tensor_parallel_size": 2},
        {"pipeline_parallel_size": 2},
        {"prefix_caching_hash_algo": "sha256_cbor"},
        drafted(1),
        drafted(2),
    ]
    configs = [configure(model, **change) for change in changes]
    identities = [identity_of(config) for config in configs]
    assert identities == [identity_of(config) for config in configs]
    identities += [
        identity_of(configs[0], **x) for x in ({"block": 64}, {"chunk": 2}, {"extra": "a"})
    ]
    assert len(set(identities)) == len(identities)


def test_a_copy_and_the_settings_of_scheduling_do_not(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    others = {"max_num_seqs": 2, "seed": 5, "served_model_name": "x", "load_format": "vramp"}
    assert identity_of(configure(model)) == identity_of(configure(copy, **others))


@pytest.mark.parametrize(
    ("name", "load_format"),
    [("consolidated.safetensors", "auto"), ("extra.safetensors", "auto"), ("weights.pt", "pt")],
)
def test_it_covers_files_that_only_vllm_loads(model, name, load_format):
    identities = set()
    for value in (1, 2, 1):
        write_tensor(model / name, value)
        identities.add(identity_of(configure(model, load_format=load_format)))
    assert len(identities) == 2


def test_a_hubs_model_is_the_commit_that_was_loaded(model, tmp_path):
    config, repository = configure(model), tmp_path / "hub/models--org--name"
    expected = identity_of(config)
    shutil.copytree(model, repository / "snapshots" / ("a" * 40))
    write_model(repository / "snapshots" / ("b" * 40), seed=1)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("b" * 40)

    from huggingface_hub import ResolvedRevision

    config.load_config.download_dir = str(tmp_path / "hub")
    config.model_config.model = "org/name"
    config.model_config.revision = ResolvedRevision("a" * 40)
    assert identity_of(config) == expected
    config.model_config.revision = None
    assert is_shared(config)
    assert identity_of(config) != expected


def test_weights_that_cannot_be_read_are_shared_only_under_the_users_name(model):
    assert not is_shared(configure(model, load_format="dummy"), extra="release 1")
    elsewhere = configure(model, load_format="tensorizer")
    assert not is_shared(elsewhere)
    assert is_shared(elsewhere, extra="release 1")
    assert identity_of(elsewhere, extra="release 1") != identity_of(elsewhere, extra="release 2")


@pytest.mark.parametrize("change", ["rewritten", "replaced", "relinked"])
def test_a_checkpoint_that_changes_while_the_engine_starts_is_not_shared(model, tmp_path, change):
    other, link = write_model(tmp_path / "other", seed=1), tmp_path / "current"
    link.symlink_to(model)
    config = configure(link)
    assert is_shared(config)
    if change == "rewritten":
        (model / "model.safetensors").write_bytes((other / "model.safetensors").read_bytes())
    elif change == "replaced":
        model.rename(tmp_path / "old")
        other.rename(model)
    else:
        link.unlink()
        link.symlink_to(other)
    assert not is_shared(config, extra="release 1")


def test_an_adapter_is_its_bytes_for_as_long_as_they_stay(model, tmp_path):
    folder, identities = tmp_path / "adapter", []
    request = request_with(LoRARequest("name", 1, str(folder)))
    for value, alpha in ((1, 8), (2, 8), (1, 16), (1, 8)):
        write_tensor(folder / "adapter_model.safetensors", value)
        (folder / "adapter_config.json").write_text(json.dumps({"lora_alpha": alpha}))
        adapters = naming.Inputs(configure(model, enable_lora=True))
        identities.append(adapters.identity(request))
    assert len(set(identities) - {None}) == 3
    assert identities[0] == identities[3] == adapters.identity(request)

    write_tensor(folder / "adapter_model.safetensors", 3)
    assert adapters.identity(request) is None
    assert adapters.identity(request_with(LoRARequest("name", 2, str(tmp_path / "none")))) is None


@pytest.mark.parametrize(("prefixes", "cache_gb"), [(False, 0), (True, 0), (False, 4)])
def test_media_that_vllm_only_numbers_are_not_offloaded(model, prefixes, cache_gb):
    config = configure(model, enable_prefix_caching=prefixes)
    config.model_config.multimodal_config = MultiModalConfig(mm_processor_cache_gb=cache_gb)
    inputs = naming.Inputs(config)
    assert inputs.identity(request_with()) == ""
    assert inputs.identity(request_with(media=["image"])) == ("" if prefixes or cache_gb else None)


def test_rays_data_parallel_engines_share_their_blocks(model):
    config = configure(model)
    expected = identity_of(config)
    _apply_dp_identity_suffix(config, 1)
    assert identity_of(config) == expected


def test_simulated_routing_is_another_model(model, monkeypatch):
    config = configure(model)
    real = identity_of(config)
    monkeypatch.setenv("VLLM_MOE_ROUTING_SIMULATION_STRATEGY", "uniform_random")
    assert identity_of(config) != real
