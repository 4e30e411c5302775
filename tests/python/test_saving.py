# SPDX-License-Identifier: MIT
"""A paged model saves what the resident one does."""

import shutil

import pytest
import safetensors.torch as st
import torch
import transformers as tf

from models import (
    CAUSAL,
    DEVICE,
    MODELS,
    Chain,
    assert_paged,
    assert_same,
    check,
    generate,
    on_the_host,
    paged,
    pair,
    resident,
    tokens,
)
from support import python


def stored(folder):
    return {k: v for file in folder.glob("*.safetensors") for k, v in st.load_file(file).items()}


@pytest.mark.parametrize("budget", ["30%", "100%"])
@pytest.mark.parametrize("name", ["tied", "t5", "mixtral", "gpt_oss"])
@torch.no_grad()
def test_save_pretrained_writes_the_resident_models_tensors(checkpoint, name, budget, tmp_path):
    auto = MODELS[name][0]
    model, reference = paged(auto, checkpoint(name), budget), resident(auto, checkpoint(name))
    for each, folder in ((model, "paged"), (reference, "resident")):
        generate(each, input_ids=tokens(1, 2))
        for parameter in list(each.parameters())[::3]:
            parameter.neg_()
        each.save_pretrained(tmp_path / folder, max_shard_size="200KB")
    assert_same(stored(tmp_path / "paged"), stored(tmp_path / "resident"))
    for name in ("config.json", "generation_config.json"):
        assert (tmp_path / "paged" / name).read_text() == (tmp_path / "resident" / name).read_text()
    assert len(list((tmp_path / "paged").glob("*.safetensors"))) > 1
    assert_same(*(generate(each, input_ids=tokens(1, 2)) for each in (model, reference)))


def test_a_model_can_be_saved_over_the_files_that_it_is_paged_from(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("llama"), tmp_path / "model")
    model, reference = paged(CAUSAL, folder, host_budget=0), resident(CAUSAL, folder)
    for size in ("100KB", "1GB", "100KB", "100KB", "1GB"):
        for each in (model, reference):
            each.model.norm.weight.data += 1
        model.save_pretrained(folder, max_shard_size=size)
        logits = [m(tokens(1, 3)).logits for m in (model, resident(CAUSAL, folder), reference)]
        assert_same(logits[:2], logits[1:])
    assert [file.name for file in folder.glob("model*")] == ["model.safetensors"]


PEAK = """
import re, pathlib, torch, transformers as tf, vramp.torch
def memory(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.findall(field + r":\\s*(\\d+)", status)[0]) << 10
model = vramp.torch.from_pretrained(tf.AutoModelForCausalLM, "{0}/model", "10%", device="host")
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = memory("VmRSS")
model.save_pretrained("{0}/copy", max_shard_size="8MB")
print(memory("VmHWM") - before)
"""


@on_the_host
def test_saving_holds_one_shard_at_a_time(tmp_path):
    config = tf.MixtralConfig(
        vocab_size=256,
        hidden_size=256,
        intermediate_size=256,
        num_hidden_layers=24,
        num_attention_heads=4,
        num_key_value_heads=4,
    )
    with torch.device("meta"):
        model = CAUSAL.from_config(config)
    model.to_empty(device="cpu").save_pretrained(tmp_path / "model")
    size = (tmp_path / "model/model.safetensors").stat().st_size
    assert int(python(PEAK.format(tmp_path), MALLOC_MMAP_THRESHOLD_="65536")) < size / 4


@pytest.mark.parametrize("budget", ["50%", "100%"])
def test_safetensors_saves_the_state_dict(budget, tmp_path):
    model, reference = pair(Chain(8), budget)
    check(model, reference)
    st.save_file(model.state_dict(destination={}, prefix="a."), tmp_path / "file")
    state = model.state_dict()
    for _ in range(2):  # the same state dict follows a change
        st.save_file(state, tmp_path / "file")
        assert_same(
            st.load_file(tmp_path / "file"), {k: v.cpu() for k, v in reference.state_dict().items()}
        )
        for each in (state, reference.state_dict()):
            for tensor in each.values():
                tensor[0] += 1
    check(model, reference)


def test_safetensors_knows_tied_weights(checkpoint, tmp_path):
    model, reference = (load(CAUSAL, checkpoint("tied")) for load in (paged, resident))
    with pytest.raises(RuntimeError, match="share memory"):
        st.save_file(model.state_dict(), tmp_path / "file")
    for each, name in ((model, "paged"), (reference, "resident")):
        st.save_model(each, tmp_path / name)
    assert_same(st.load_file(tmp_path / "paged"), st.load_file(tmp_path / "resident"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("trained", ["lm_head", "adapters", "everything"])
def test_a_trainer_saves_checkpoints_and_resumes(checkpoint, trained, tmp_path):
    def run(load, folder, **resuming):
        model = load(CAUSAL, checkpoint("llama"), dtype=torch.float32)
        if trained == "adapters":
            torch.manual_seed(1)
            peft = pytest.importorskip("peft")
            config = peft.LoraConfig(target_modules=["q_proj", "embed_tokens"])
            model = peft.get_peft_model(model, config)
        elif trained == "lm_head":
            model.model.requires_grad_(False)
        arguments = tf.TrainingArguments(
            folder,
            max_steps=4,
            save_steps=2,
            per_device_train_batch_size=2,
            learning_rate=0.01,
            use_cpu=DEVICE == "host",
            disable_tqdm=True,
            report_to=[],
            optim="adamw_torch",
        )
        data = [{"input_ids": row, "labels": row} for row in tokens(8, 5).cpu()]
        tf.Trainer(model, arguments, train_dataset=data).train(**resuming)
        return model, stored(folder / "checkpoint-4")

    model, actual = run(paged, tmp_path / "paged")
    _, expected = run(resident, tmp_path / "resident")
    _, resumed = run(
        paged, tmp_path / "resumed", resume_from_checkpoint=str(tmp_path / "paged/checkpoint-2")
    )
    torch.testing.assert_close([actual, resumed], [expected] * 2, atol=1e-4, rtol=0)
    assert_paged(model)


def test_the_hubs_library_gets_the_size_of_a_parameter_that_streams(checkpoint):
    from huggingface_hub import get_torch_storage_size

    parameters = list(paged(CAUSAL, checkpoint("llama")).parameters())
    assert list(map(get_torch_storage_size, parameters)) == [p.nbytes for p in parameters]
