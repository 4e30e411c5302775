# SPDX-License-Identifier: MIT
"""KV offload in real vLLM engines."""

import functools
import json
import os
import random
import shutil
from pathlib import Path

import pytest
import redis
import torch
from safetensors.torch import save_file

from kv_models import (
    CACHED,
    PROMPT,
    RECURRENT,
    WINDOWED,
    empty_device,
    eventually,
    offloading,
    small_engine,
    wait_until_stored,
    write_model,
)
from stores import made_store, top
from vllm_engine import BLOCK, Engine, EngineError


@pytest.fixture(params=["folder", "redis"])
def store(request, tmp_path):
    with made_store(request.param, tmp_path) as location:
        yield location


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.fixture(scope="module")
def plain_answer():
    """A function, so that this engine starts beside a test's first."""

    @functools.cache
    def answer():
        with plain:
            return plain.generate()

    with Engine() as plain:
        yield answer


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def tokens(model):
    with small_engine(model) as plain:
        return plain.generate(PROMPT).tokens


def outcome(engine, prompt=PROMPT, **arguments):
    answer = engine.generate(prompt, **arguments)
    return answer.cached_tokens, answer.tokens


def run(model, **arguments):
    with small_engine(model, **arguments) as engine:
        return outcome(engine)


def test_a_second_engine_gets_a_prefix_hit_and_the_same_tokens(store, plain_answer):
    with Engine(**offloading(store)) as first:
        assert plain_answer() == first.generate()
    with Engine(**offloading(store)) as second:
        answer, counters = second.generate(), second.counters()
    assert answer.tokens == plain_answer().tokens
    assert answer.cached_tokens == answer.prompt_tokens // BLOCK * BLOCK > 0
    assert counters["vllm:vramp_store_hits"] >= answer.cached_tokens // BLOCK


def test_the_plain_connector_shares_with_ours_across_interpreters_and_copies(
    model, tokens, folder, tmp_path
):
    copy = shutil.copytree(model, tmp_path / "copy")
    plain = offloading(folder, spec_name="VrampSpec", spec_module_path="vramp.vllm")
    plain["kv_transfer_config"]["kv_connector"] = "OffloadingConnector"
    assert run(model, **offloading(folder)) == (0, tokens)
    assert run(copy, fresh=True, **plain) == (CACHED, tokens)


@pytest.mark.parametrize("parallel", ["tensor_parallel_size", "pipeline_parallel_size"])
def test_two_ranks(model, tokens, store, parallel):
    arguments = offloading(store) | {parallel: 2}
    assert run(model, **arguments) == (0, tokens)
    assert run(model, **arguments) == (CACHED, tokens)
    assert run(model, **offloading(store)) == (0, tokens)


@pytest.mark.parametrize(("blocks_per_chunk", "stages"), [(1, 2), (3, 1)])
def test_a_sliding_window_beside_full_attention(tmp_path, folder, blocks_per_chunk, stages):
    model = write_model(tmp_path / "model", **WINDOWED)
    _, tokens = run(model)
    arguments = offloading(folder, blocks_per_chunk=blocks_per_chunk)
    assert run(model, pipeline_parallel_size=stages, **arguments) == (0, tokens)
    cached = CACHED - CACHED % (blocks_per_chunk * BLOCK)
    assert run(model, pipeline_parallel_size=stages, **arguments) == (cached, tokens)


@pytest.mark.parametrize("blocks_per_chunk", [1, 7])
def test_recurrent_layers_beside_attention(tmp_path, folder, blocks_per_chunk):
    model = write_model(tmp_path / "model", **RECURRENT)
    _, tokens = run(model)
    arguments = offloading(folder, blocks_per_chunk=blocks_per_chunk)
    assert run(model, enable_prefix_caching=True, **arguments) == (0, tokens)
    assert run(model, enable_prefix_caching=True, **arguments) == (CACHED, tokens)


def test_paged_weights_share_the_cache_and_leave_the_blocks_valid(model, tokens, folder):
    paged = {"load_format": "vramp", "model_loader_extra_config": {"budget": "100%"}}
    with small_engine(model, **paged, **offloading(folder)) as engine:
        assert outcome(engine) == (0, tokens)
        counters = engine.counters()
        assert min(counters["vllm:vramp_bytes_uploaded"], counters["vllm:vramp_bytes_put"]) > 0
    assert run(model, **offloading(folder)) == (CACHED, tokens)


def schedules_ahead(llm):
    return llm.llm_engine.vllm_config.scheduler_config.async_scheduling


def test_a_crowded_engine_that_schedules_ahead_and_preempts(model, store):
    """The device has room for two requests, and pinned memory for half of the prefixes."""
    draw = random.Random(0)
    stems = [draw.choices(range(256), k=8 * BLOCK) for _ in range(8)]
    prompts = [
        draw.choice(stems)[: draw.randint(2, 8) * BLOCK] + draw.choices(range(256), k=BLOCK - 2)
        for _ in range(24)
    ]
    with small_engine(model) as plain:
        expected = [answer.tokens for answer in plain.generate_all(prompts)]
    with small_engine(
        model,
        env={"CPU_SHIM_ASYNC_SCHEDULING": "1"},
        num_gpu_blocks_override=18,
        **offloading(store, host_budget="2MiB"),
    ) as engine:
        assert engine.call(schedules_ahead)
        for _ in range(2):
            assert [answer.tokens for answer in engine.generate_all(prompts)] == expected
        counters = engine.counters()
    assert counters["vllm:num_preemptions"] > 0
    assert counters["vllm:vramp_bytes_got"] > counters["vllm:vramp_bytes_fetched"] > 0


def corrupt_a_page(store):
    if "://" in store:
        with redis.Redis.from_url(store) as server:
            key = min(server.scan_iter())
            server.setrange(key, 1000, bytes([server.getrange(key, 1000, 1000)[0] ^ 1]))
        return
    pages = bytearray(Path(store, "pages").read_bytes())
    pages[len(pages.rstrip(b"\0")) // 2] ^= 1
    Path(store, "pages").write_bytes(pages)


def test_a_corrupt_page_is_recomputed_and_stored_again(model, tokens, store):
    run(model, **offloading(store))
    corrupt_a_page(store)
    with small_engine(model, **offloading(store)) as engine:
        assert engine.generate(PROMPT).tokens == tokens
        assert engine.counters()["vllm:vramp_store_errors"] == 1
    with small_engine(model, **offloading(store)) as engine:
        assert outcome(engine) == (CACHED, tokens)
        assert engine.counters()["vllm:vramp_store_errors"] == 0


def test_after_kill_9(model, tokens, store):
    with small_engine(model, tensor_parallel_size=2, **offloading(store)) as engine:
        engine.generate(PROMPT)
        wait_until_stored(engine)
        engine.generate(PROMPT[::-1], tokens=2)  # its pages are on their way
        engine.kill()
    assert run(model, tensor_parallel_size=2, **offloading(store)) == (CACHED, tokens)


@pytest.mark.parametrize("ranks", [1, 2])
def test_pinned_memory_alone_serves_what_it_has_room_for(model, tokens, ranks):
    others = [random.Random(seed).choices(range(256), k=len(PROMPT)) for seed in range(1, 13)]
    arguments = offloading(host_budget=(4 << 20) // ranks)
    with small_engine(model, tensor_parallel_size=ranks, **arguments) as engine:
        assert outcome(engine) == (0, tokens)
        engine.call(empty_device)
        assert outcome(engine) == (CACHED, tokens)

        first = engine.generate_all(others)
        engine.call(empty_device)
        again = engine.generate_all(others)
        counters = engine.counters()
    assert [answer.tokens for answer in again] == [answer.tokens for answer in first]
    assert 0 < sum(answer.cached_tokens for answer in again) < len(others) * CACHED
    assert counters["vllm:vramp_discards"] > 0


def test_two_live_replicas_share_a_folder_and_show_their_counters(model, tokens, folder):
    page_bytes = 4 * 2 * BLOCK * 2 * 32 * 4
    arguments = offloading(folder)
    with small_engine(model, **arguments) as one, small_engine(model, **arguments) as other:
        other.ready()
        assert outcome(one) == (0, tokens)
        wait_until_stored(one)
        assert outcome(other) == (CACHED, tokens)
        _, reversed_tokens = outcome(other, PROMPT[::-1])
        wait_until_stored(other)
        assert outcome(one, PROMPT[::-1]) == (CACHED, reversed_tokens)

        chunks_bytes = CACHED // BLOCK * page_bytes
        counters = one.counters()
        for name in ("bytes_put", "bytes_stored", "bytes_fetched", "bytes_got"):
            assert counters[f"vllm:vramp_{name}"] == chunks_bytes
        assert counters["vllm:kv_offload_load_bytes"] == chunks_bytes
        pid, expected = one.call(process_id), {"vllm rank 0": 2 * chunks_bytes, "vllm scheduler": 0}
        eventually(lambda: pinned_bytes_in_top(pid) == expected)


def pinned_bytes_in_top(pid):
    return {c["name"]: c["tiers"]["host"]["used_bytes"] for c in top() if c["pid"] == pid}


def process_id(_):
    return os.getpid()


def test_no_other_model_gets_the_blocks(tmp_path, folder):
    model = write_model(tmp_path / "model")
    _, tokens = run(model, **offloading(folder))
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}
    for change in ({"hf_overrides": rope}, {"load_format": "dummy"}, {"load_format": "dummy"}):
        assert run(model, **change, **offloading(folder))[0] == 0

    write_model(model, seed=1)
    cached, other_tokens = run(model, **offloading(folder))
    assert (cached, other_tokens != tokens) == (0, True)
    write_model(model)
    assert run(model, **offloading(folder)) == (CACHED, tokens)


def reload_weights(llm, path):
    llm.collective_rpc("reload_weights", kwargs={"weights_path": str(path)})
    empty_device(llm)


def reset_all(llm):
    assert llm.reset_prefix_cache(reset_connector=True)


def test_new_weights_and_a_reset_end_the_checkpoints_identity(model, tokens, folder, tmp_path):
    other = write_model(tmp_path / "other", seed=1)
    _, other_tokens = run(other)
    with small_engine(model, **offloading(folder)) as engine:
        engine.generate(PROMPT)
        engine.call(reload_weights, other)  # and the connector is not told
        assert engine.generate(PROMPT).tokens == other_tokens != tokens
        engine.generate(PROMPT[::-1])
        engine.call(empty_device)
        assert outcome(engine) == (CACHED, other_tokens)

    with small_engine(model, **offloading(folder)) as engine:
        assert outcome(engine) == (CACHED, tokens)
        engine.call(reset_all)
        assert outcome(engine) == (0, tokens)
        assert outcome(engine, PROMPT[::-1])[0] == 0

    with small_engine(model, **offloading(folder)) as engine:
        assert outcome(engine) == (CACHED, tokens)
        assert outcome(engine, PROMPT[::-1])[0] == 0


def sleep_as_a_gpu_does(worker):
    from vllm.distributed.kv_transfer import get_kv_transfer_group

    def sleep(level):
        connector = get_kv_transfer_group()
        connector.unregister_kv_caches()
        for cache in connector.connector_worker._kv_caches.tensors:
            cache.tensor.zero_()

    worker.sleep = sleep


def take_a_nap(llm):
    llm.sleep()
    llm.wake_up()


def test_a_sleep_straight_after_a_prompt_stores_its_blocks_and_not_what_replaces_them(
    model, tokens, folder
):
    with small_engine(model, **offloading(folder)) as engine:
        engine.on_workers(sleep_as_a_gpu_does)
        engine.generate(PROMPT, tokens=1)  # vLLM leaves the store to its next step
        engine.call(take_a_nap)
        engine.generate(PROMPT[::-1])
    assert run(model, **offloading(folder)) == (CACHED, tokens)


def write_adapter(folder, seed):
    torch.manual_seed(seed)
    folder.mkdir(exist_ok=True)
    name = "base_model.model.model.layers.0.self_attn.v_proj.lora_{}.weight".format
    tensors = {name("A"): torch.randn(8, 128), name("B"): torch.randn(64, 8)}
    save_file(tensors, folder / "adapter_model.safetensors")
    settings = {"r": 8, "lora_alpha": 8, "target_modules": ["v_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(settings))


def test_another_adapter_under_the_same_name_and_path_gets_no_hit(model, folder, tmp_path):
    adapter, outcomes = tmp_path / "adapter", []
    for seed in (1, 2, 1):
        write_adapter(adapter, seed)
        with small_engine(
            model, enable_lora=True, dtype="bfloat16", **offloading(folder)
        ) as engine:
            outcomes.append(outcome(engine, adapter=adapter))
    first, other, again = outcomes
    assert (first[0], other[0], again[0]) == (0, 0, CACHED)
    assert other[1] != first[1] == again[1]


def replace_adapter(llm, path):
    from vllm.lora.request import LoRARequest

    assert llm.llm_engine.add_lora(LoRARequest("adapter", 1, str(path), load_inplace=True))


def replace_adapter_under_a_request(llm, old, new):
    from vllm import SamplingParams
    from vllm.lora.request import LoRARequest

    adapter, engine = LoRARequest("adapter", 1, str(old)), llm.llm_engine
    prompt, sampling = {"prompt_token_ids": PROMPT}, SamplingParams(max_tokens=4, ignore_eos=True)
    engine.add_request("early", prompt, sampling, lora_request=adapter)
    replace_adapter(llm, new)
    while engine.has_unfinished_requests():
        engine.step()


def test_what_a_replacement_computes_is_not_stored_as_the_old_adapters(folder, tmp_path):
    model = write_model(tmp_path / "model", dtype="bfloat16")
    old, new = tmp_path / "old", tmp_path / "new"
    write_adapter(old, 1)
    write_adapter(new, 2)
    arguments = {"enable_lora": True, "dtype": "bfloat16"} | offloading(folder)
    with small_engine(model, **arguments) as engine:
        engine.generate(PROMPT[::-1], adapter=old)
        engine.call(replace_adapter_under_a_request, old, new)
    with small_engine(model, env={"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}, **arguments) as engine:
        engine.call(replace_adapter, old)  # as a message to another process
        hits = [outcome(engine, prompt, adapter=old)[0] for prompt in (PROMPT[::-1], PROMPT)]
    assert hits == [CACHED, 0]


@pytest.mark.parametrize("name", ["VrampConnector", "OffloadingConnector"])
def test_as_a_child_of_a_multi_connector(model, tokens, folder, name):
    child = offloading(folder, spec_name="VrampSpec", spec_module_path="vramp.vllm")
    child = child["kv_transfer_config"] | {"kv_connector": name}
    arguments = offloading(connectors=[child])
    arguments["kv_transfer_config"]["kv_connector"] = "MultiConnector"
    assert run(model, **arguments) == (0, tokens)
    corrupt_a_page(str(folder))
    with small_engine(model, **arguments) as engine:
        assert engine.generate(PROMPT).tokens == tokens
        assert engine.counters()["vllm:vramp_store_errors"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sync_load_budget_bytes": 1 << 20}, "cannot take sync_load_budget_bytes"),
        ({"stor": "/nvme/kv"}, "Unexpected kv_connector_extra_config keys for VrampSpec: stor"),
    ],
)
def test_what_cannot_be_right_is_refused_at_the_start(model, options, message):
    with (
        small_engine(model, **offloading(**options)) as engine,
        pytest.raises(EngineError, match=message),
    ):
        engine.ready()
