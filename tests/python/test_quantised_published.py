# SPDX-License-Identifier: MIT
"""A published chat model, quantised by the usual tools, answers alike in 40% of its bytes."""

import functools

import pytest
import torch
import transformers as tf

import vramp
from models import CAUSAL, TORCH_DEVICE, assert_paged, assert_same, generate, paged, resident

pytestmark = pytest.mark.published

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each token expands every weight, so the answer is begun for the model. Copying needs sound
# attention: with its rows of q and k out of order, the model still knows the capital of France.
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Repeat this: seven purple owls ate cold soup."},
    {"role": "assistant", "content": "Seven"},
]
ANSWER, TOKENS = " purple owls", 2


@pytest.fixture(scope="module")
def tokenizer():
    return tf.AutoTokenizer.from_pretrained(NAME)


@pytest.fixture(scope="module")
def ask(tokenizer):
    """Gives a model's text, and the logits of each token."""
    inputs = tokenizer.apply_chat_template(CHAT, continue_final_message=True, return_tensors="pt")

    def answer(model):
        sequences, logits = generate(model, TOKENS, **inputs.to(TORCH_DEVICE))
        return tokenizer.decode(sequences[0, -TOKENS:]), logits

    return answer


@pytest.fixture(scope="module")
def llama_cpp():
    gguf = pytest.importorskip("gguf")
    import llama_cpp_tools

    with pytest.MonkeyPatch.context() as patch:
        # transformers builds this table anew for each module, which is most of a load's time.
        patch.setattr(gguf, "get_tensor_name_map", functools.cache(gguf.get_tensor_name_map))
        yield llama_cpp_tools


@pytest.fixture(scope="module")
def quantised(llama_cpp, ask, tmp_path_factory):
    """Gives the GGUF file of a type, and the ordinary loader's answer from it."""
    folder = tmp_path_factory.mktemp("gguf")
    source = folder / "F16.gguf"
    llama_cpp.write_llama(source, CAUSAL.from_pretrained(NAME))

    @functools.cache
    def make(kind):
        path = folder / f"{kind}.gguf"
        llama_cpp.run("llama-quantize", source, path, kind, "1")
        return path, ask(resident(CAUSAL, folder, gguf_file=path.name))

    yield make
    source.unlink()


@pytest.fixture
def check(ask):
    def compare(expected, stored, folder, **options):
        assert expected[0] == ANSWER, "the checkpoint itself is broken"
        model = paged(CAUSAL, folder, "40%", **options)
        text, logits = ask(model)
        assert text == ANSWER
        assert_same(logits, expected[1])
        assert_paged(model)
        # The headers are a thousandth of the files, and a GPU's budget comes in steps of 2 MiB.
        share = vramp.torch.stats(model).budget_bytes / sum(path.stat().st_size for path in stored)
        assert share == pytest.approx(0.4, abs=0.025)

    return compare


def test_nf4(ask, check, tmp_path):
    pytest.importorskip("bitsandbytes")
    how = tf.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.bfloat16
    )
    model = CAUSAL.from_pretrained(NAME, quantization_config=how, device_map=TORCH_DEVICE)
    model.save_pretrained(tmp_path)
    expected = ask(resident(CAUSAL, tmp_path, device_map=TORCH_DEVICE))
    check(expected, tmp_path.glob("*.safetensors"), tmp_path)


@pytest.mark.parametrize("kind", ["Q4_K_M", "Q8_0"])
def test_gguf(kind, quantised, check):
    path, expected = quantised(kind)
    check(expected, [path], path.parent, gguf_file=path.name)


def test_split_gguf(llama_cpp, quantised, check, tmp_path):
    """The ordinary loader reads no split file, so it is given the whole one."""
    whole, expected = quantised("Q4_K_M")
    llama_cpp.run("llama-gguf-split", "--split-max-size", "40M", whole, tmp_path / "part")
    parts = sorted(tmp_path.glob("*.gguf"))
    assert len(parts) > 1
    check(expected, parts, tmp_path, gguf_file=parts[0].name)
