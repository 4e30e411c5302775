# SPDX-License-Identifier: MIT
"""Paged weights in a real vLLM, beside the same engine without vramp."""

import functools
import gc
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import save_file

import odd_models
from kv_models import eventually, offloading
from stores import top
from test_vllm_kv_server import MANUAL, served
from test_vllm_weights_reading import chill
from vllm_engine import BLOCK, PROMPT, SMOL, Engine, EngineError

MIB = 1 << 20
SMOL_BYTES = 134_515_008 * 4
TOKENS = [list(range(5, 45)), list(range(90, 70, -1))]
SHAPE = {
    "vocab_size": 256,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 8,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "initializer_range": 0.1,
}
LAYER_BYTES = 4 * (4 * 256 * 256 + 3 * 256 * 512)


def paged(budget, **options):
    return {"load_format": "vramp", "model_loader_extra_config": {"budget": budget, **options}}


def cold_engine(folder, **arguments):
    """vramp's reader leaves a checkpoint that is in the page cache to vLLM."""
    chill(folder)
    return Engine(folder, **arguments)


def generated(folder, config):
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(
        folder, max_shard_size="6MB"
    )
    return functools.partial(cold_engine, folder, skip_tokenizer_init=True)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    config = transformers.Qwen3Config(**SHAPE, head_dim=64)
    return generated(tmp_path_factory.mktemp("small"), config)


def answers(llm, prompts=TOKENS, adapter=None):
    """Each step's five best tokens, with their log probabilities."""
    from vllm import SamplingParams
    from vllm.lora.request import LoRARequest

    outputs = llm.generate(
        [prompt if isinstance(prompt, str) else {"prompt_token_ids": prompt} for prompt in prompts],
        SamplingParams(temperature=0, max_tokens=4, ignore_eos=True, logprobs=5),
        lora_request=adapter and LoRARequest("adapter", 1, adapter),
        use_tqdm=False,
    )
    steps = (zip(out.outputs[0].token_ids, out.outputs[0].logprobs, strict=True) for out in outputs)
    return [[(token, {t: p.logprob for t, p in best.items()}) for token, best in s] for s in steps]


def answers_of(engine, *arguments):
    with engine:
        return engine.call(answers, *arguments)


def memory(worker):
    """The cache's counters, and the bytes of all parameters and of those outside it."""
    from vramp.vllm.process import worker_cache

    storages = {p.untyped_storage() for p in worker.get_model().parameters()}
    own = sum(storage.nbytes() for storage in storages if is_pytorchs(storage))
    total = sum(storage.nbytes() for storage in storages)
    return vars(worker_cache(worker.vllm_config).stats()) | {"outside": own, "total": total}


def is_pytorchs(storage):
    try:
        return storage.resizable() and bool(storage.data_ptr())
    except RuntimeError:  # it streams
        return False


def check_paging(engine, share, slack):
    """The budget is kept, and a pass uploads what is over it and at most `slack` of the model."""
    engine.generate([1, 2, 3], 2)
    before = engine.on_workers(memory)
    engine.generate([1, 2, 3], passes := 4)
    for start, end in zip(before, engine.on_workers(memory), strict=True):
        budget = share * end["total"]
        assert end["peak_device_bytes"] <= end["device_arena_bytes"] <= budget - end["outside"]
        assert end["bytes_read"] == end["leases"] == 0
        uploaded = end["bytes_uploaded"] - start["bytes_uploaded"]
        overflow = end["total"] - budget
        # What is loaded ahead of the next pass may fall on either side of a count.
        assert (passes - 1) * overflow < uploaded <= passes * (overflow + slack * end["total"])


def offloader_of(worker):
    from vllm.model_executor.offloader import get_offloader

    return type(get_offloader()).__name__, worker.vllm_config.model_config.enforce_eager


def reload(worker):
    worker.reload_weights()


@pytest.fixture(scope="module")
def smols_answers():
    return answers_of(Engine(), [PROMPT])


def test_paged_weights_give_the_same_tokens_and_logprobs_inside_the_budget(smols_answers):
    with Engine(SMOL, **paged("50%"), enforce_eager=False) as engine:
        assert engine.call(answers, [PROMPT]) == smols_answers
        assert engine.on_workers(memory)[0]["total"] == SMOL_BYTES
        check_paging(engine, 0.5, 0.06)
        assert engine.on_workers(offloader_of) == [("Offloader", True)]
        with pytest.raises(EngineError, match="cannot be reloaded"):
            engine.on_workers(reload)
        assert engine.generate().tokens == [token for token, _ in smols_answers[0]]


def reset_blocks(llm):
    assert llm.reset_prefix_cache(reset_connector=True)


def test_a_second_engine_gets_a_prefix_hit_with_its_weights_paged(smols_answers, tmp_path):
    tokens = [token for token, _ in smols_answers[0]]
    # The prompt's blocks are more than the host tier has for them.
    options = paged("50%") | offloading(tmp_path, host_budget="4MiB")
    with Engine(SMOL, **options) as first:
        assert first.generate().tokens == tokens
    with Engine(SMOL, **options) as second:
        answer = second.generate()
        assert answer.tokens == tokens
        assert answer.cached_tokens == answer.prompt_tokens // BLOCK * BLOCK > 0
        (counters,) = second.on_workers(memory)
        assert counters["bytes_got"] > 4 * MIB
        assert 4 * MIB <= counters["host_budget_bytes"] - counters["host_pinned_bytes"] < 5 * MIB
        second.call(reset_blocks)
        answer = second.generate()
        assert (answer.cached_tokens, answer.tokens) == (0, tokens)
        check_paging(second, 0.5, 0.06)


def test_the_loader_alone_gives_the_same_and_leaves_vllms_offloader(smols_answers):
    with Engine(SMOL, load_format="vramp", cpu_offload_gb=1) as engine:
        assert engine.on_workers(offloader_of) == [("UVAOffloader", True)]
        assert engine.call(answers, [PROMPT]) == smols_answers


def test_the_manuals_command_line_pages_a_server_that_was_not_told_to_be_eager(
    small, tmp_path, monkeypatch
):
    monkeypatch.setenv("VRAMP_STATUS_DIR", str(tmp_path))
    with small() as engine:
        expected = engine.generate(TOKENS[0]).tokens
    line = re.search(r"## vLLM: weights\s*```sh\n(.*)", MANUAL.read_text())[1]
    for_a_cpu = (
        "--skip-tokenizer-init --dtype float32 --block-size 32 --max-model-len 512 "
        """--kv-cache-memory-bytes 64M -cc '{"custom_ops": ["none"]}'"""
    )
    program, *words = shlex.split(f"{line.replace('MODEL', str(small.args[0]))} {for_a_cpu}")
    request = {"prompt": TOKENS[0], "max_tokens": 4, "temperature": 0, "return_token_ids": True}
    with served([Path(sys.executable).with_name(program), *words]) as client:
        response = client.post("/v1/completions", json=request).raise_for_status()
        assert response.json()["choices"][0]["token_ids"] == expected
        eventually(lambda: any(cache["tiers"]["device"]["used_bytes"] for cache in top()))


PLUG_INS_FIRST = """
import sys, vllm.plugins
vllm.plugins.load_general_plugins()
for options in {}, {"budget": "8GB"}:
    loading = {"load_format": "vramp", "model_loader_extra_config": options}
    arguments = vllm.EngineArgs(sys.argv[1], skip_tokenizer_init=True, **loading)
    print("eager:", arguments.create_engine_config().model_config.enforce_eager)
"""


def test_only_a_budget_turns_eager_mode_on_even_if_plug_ins_are_loaded_first(small):
    command = [sys.executable, "-c", PLUG_INS_FIRST, small.args[0]]
    output = subprocess.check_output(command, text=True, timeout=600)
    assert re.findall(r"eager: (\w+)", output) == ["False", "True"]


def test_two_ranks_each_page_their_share(small):
    expected = answers_of(small(tensor_parallel_size=2))
    with small(tensor_parallel_size=2, **paged("50%")) as engine:
        assert engine.call(answers) == expected
        assert [rank["total"] < 5 * LAYER_BYTES for rank in engine.on_workers(memory)] == [True] * 2
        check_paging(engine, 0.5, 0.25)


def test_a_budget_that_is_too_small_names_the_smallest_that_works(small):
    with pytest.raises(EngineError, match="budget of 1048576 bytes is too small") as refusal:
        answers_of(small(**paged("1MiB")))
    smallest = int(re.search(r"smallest that works is (\d+)", str(refusal.value))[1])
    assert LAYER_BYTES < smallest < LAYER_BYTES + MIB
    assert answers_of(small(**paged(smallest))) == answers_of(small())


def test_with_room_for_all_nothing_is_uploaded_twice(small):
    with small(**paged("100%")) as engine:
        engine.generate(TOKENS[0])
        assert engine.on_workers(memory)[0]["bytes_uploaded"] == 8 * LAYER_BYTES


def test_a_model_with_nothing_to_page_runs(small):
    with small(**paged("100%", keep=["mlp", "self_attn"])) as engine:
        assert len(engine.generate(TOKENS[0]).tokens) == 4
        assert engine.on_workers(memory)[0]["device_arena_bytes"] == 0


def test_experts_and_the_weights_that_mla_derives(tmp_path):
    experts = {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 80}
    groups = {"n_group": 1, "topk_group": 1, "n_shared_experts": 1, "first_k_dense_replace": 1}
    model = generated(
        tmp_path, transformers.DeepseekV2Config(**SHAPE, **experts, **groups, q_lora_rank=None)
    )
    expected = answers_of(model(block_size=16))
    with model(block_size=16, **paged("40%")) as engine:
        assert engine.call(answers) == expected
        check_paging(engine, 0.4, 0.25)


def most_allocated(_):
    return odd_models.most_allocated


@pytest.mark.parametrize("quantization", ["repacking", "repacking_online"])
def test_repacked_weights_are_paged_and_never_all_on_the_device(small, quantization):
    model = functools.partial(small, quantization=quantization, hf_overrides=odd_models.install)
    with model() as engine:
        expected = engine.call(answers)
        assert engine.on_workers(most_allocated)[0] > 2 * LAYER_BYTES
    with model(**paged("50%")) as engine:
        assert engine.call(answers) == expected
        assert engine.on_workers(most_allocated)[0] <= LAYER_BYTES
        check_paging(engine, 0.5, 0.25)


def test_kernels_that_keep_addresses_are_refused_unless_their_weights_are_kept(small):
    model = functools.partial(small, quantization="b12x_like", hf_overrides=odd_models.install)
    with pytest.raises(EngineError, match=r"b12x kernels, which model\.layers\.0\.mlp\.down_proj"):
        answers_of(model(**paged("90%")))
    with model(**paged("70%", keep=["mlp.down_proj"])) as engine:
        engine.generate(TOKENS[0])
        assert engine.on_workers(memory)[0]["evictions"] > 0


def warm_up_as_on_a_hopper(worker):
    """The GPU worker's warm-up, with a DeepGEMM that only reads the weights."""
    from vllm.model_executor.warmup import kernel_warmup

    worker.vllm_config.kernel_config.enable_cutedsl_warmup = False
    worker.get_draft_model = lambda: None
    kernel_warmup.is_deep_gemm_supported = lambda: True
    kernel_warmup.deep_gemm_warmup = lambda model, _: [p.sum() for p in model.parameters()]
    kernel_warmup.kernel_warmup(worker)


def test_a_gpus_warm_up_reads_no_streamed_weight(small):
    with small(**paged("50%")) as engine:
        engine.on_workers(warm_up_as_on_a_hopper)
        assert len(engine.generate(TOKENS[0]).tokens) == 4


def meddle(worker, how):
    worker.get_model().meddling = how


@pytest.fixture
def meddling(small):
    return functools.partial(
        small, model_class_overrides={"Qwen3ForCausalLM": "odd_models:Meddling"}
    )


def test_ties_hold_and_kept_weights_may_be_read_anywhere(meddling):
    results = []
    for options in ({}, paged("50%", keep=["mlp.down_proj"])):
        with meddling(**options) as engine:
            engine.on_workers(meddle, "read")
            results.append(engine.call(answers))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("how", "message"), [("read", "was read outside its layer's call"), ("write", "has changed it")]
)
def test_a_weight_that_would_be_wrong_is_an_error_by_name(meddling, how, message):
    engine = meddling(**paged("25%"))
    try:
        engine.generate(TOKENS[1])
        engine.on_workers(meddle, how)
        with pytest.raises(EngineError, match=rf"layers\.\d\.mlp\.down_proj\.weight .*{message}"):
            engine.generate(TOKENS[0])
    finally:
        engine.kill()


def test_lora(small, tmp_path):
    (tmp_path / "adapter_config.json").write_text(
        '{"r": 8, "lora_alpha": 8, "target_modules": ["o_proj"]}'
    )
    torch.manual_seed(1)
    tensors = {
        f"base_model.model.model.layers.{layer}.self_attn.o_proj.{name}.weight": torch.randn(shape)
        for layer in range(8)
        for name, shape in (("lora_A", (8, 256)), ("lora_B", (256, 8)))
    }
    save_file(tensors, tmp_path / "adapter_model.safetensors")
    expected = answers_of(small(enable_lora=True), TOKENS, str(tmp_path))
    with small(enable_lora=True, **paged("50%")) as engine:
        assert engine.call(answers, TOKENS, str(tmp_path)) == expected
        assert engine.call(answers) != expected


def test_a_draft_model_is_left_whole(small):
    draft = {"method": "draft_model", "model": str(small.args[0]), "num_speculative_tokens": 2}
    with small() as engine:
        expected = engine.generate(TOKENS[0], 6)
    with small(speculative_config=draft, **paged("50%")) as engine:
        assert engine.generate(TOKENS[0], 6) == expected
        assert engine.counters()["vllm:spec_decode_num_accepted_tokens"] > 0
        assert engine.on_workers(memory)[0]["pages"] == 8 * 4


@pytest.mark.parametrize(
    ("setting", "value", "name"),
    [
        ("compilation_config.mode", 3, "torch.compile"),
        ("compilation_config.cudagraph_mode", "full", "CUDA graphs"),
        ("model_config.enable_sleep_mode", True, "--enable-sleep-mode"),
        ("model_config.enable_cumem_allocator", True, "--enable-cumem-allocator"),
        ("parallel_config.enable_eplb", True, "--enable-eplb"),
        ("parallel_config.enable_elastic_ep", True, "--enable-elastic-ep"),
        ("parallel_config.enable_dbo", True, "--enable-dbo"),
        ("kernel_config.monokernel", True, "--monokernel"),
        ("kernel_config.moe_backend", "deep_gemm_mega_moe", "--moe-backend deep_gemm_mega_moe"),
        ("kernel_config.moe_backend", "flashinfer_b12x", "--moe-backend flashinfer_b12x"),
        ("parallel_config.all2all_backend", "moonep", "--all2all-backend moonep"),
    ],
)
def test_what_only_a_gpu_has_is_refused_by_name(small, setting, value, name):
    """The CPU platform would refuse or undo these first, so they are set afterwards."""
    from vllm import EngineArgs
    from vllm.model_executor.model_loader import get_model

    arguments = EngineArgs(str(small.args[0]), **small.keywords, **paged("50%"))
    config = arguments.create_engine_config()
    part, field = setting.split(".")
    setattr(getattr(config, part), field, value)
    with pytest.raises(ValueError, match=f"^vramp cannot page weights with [^;]*{name}[^;]*$"):
        get_model(vllm_config=config)


def cache_after_shutdown(llm):
    from vramp.vllm.process import worker_cache

    cache = worker_cache(llm.llm_engine.vllm_config)
    before = cache.stats().device_arena_bytes
    llm.llm_engine.engine_core.shutdown()
    gc.collect()
    return before, 0 if cache.closed else cache.stats().device_arena_bytes


def test_an_engine_that_shuts_down_gives_the_arena_back(small):
    engine = small(**paged("50%"))
    try:
        engine.generate(TOKENS[0])
        before, after = engine.call(cache_after_shutdown)
        assert before > after == 0
    finally:
        engine.kill()


def test_what_cannot_work_is_refused_by_name(small):
    engine = small(
        **paged("50%"),
        cpu_offload_gb=1,
        weight_transfer_config={"backend": "ipc"},
        env={"VLLM_ENABLE_STARTUP_PLAN": "1"},
    )
    names = "--cpu-offload-gb.*--weight-transfer-config.*VLLM_ENABLE_STARTUP_PLAN"
    with pytest.raises(EngineError, match=f"vramp cannot page weights with {names}"):
        answers_of(engine)
