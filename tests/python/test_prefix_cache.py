# SPDX-License-Identifier: MIT
"""The example that saves KV blocks, and tensors as the arrays of a put."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers

import vramp
from models import CAUSAL, DECODER, DEVICE, TORCH_DEVICE, assert_same, resident, tokens
from support import on_fake_cuda

EXAMPLE = Path(__file__).parents[2] / "doc/examples/prefix_cache.py"


def test_a_new_process_restores_the_blocks_and_generates_the_same(tmp_path, capsys):
    # With weights this large, each token depends on the whole prompt.
    torch.manual_seed(0)
    folder = tmp_path / "model"
    CAUSAL.from_config(tf.LlamaConfig(**DECODER, initializer_range=0.3)).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({str(n): n for n in range(256)}, unk_token="0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tf.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    main, prompt = runpy.run_path(str(EXAMPLE))["main"], tokens(1, 49)[0].tolist()

    def arguments(store, prompt):
        return [str(folder), str(tmp_path / store), " ".join(map(str, prompt)), "--tokens=12"]

    def run(store, prompt):
        main(arguments(store, prompt))
        return capsys.readouterr().out.splitlines()

    *report, text = run("kv", prompt)
    assert report == ["restored 0 of 3 blocks", "saved 3 blocks"]
    assert len(set(text.split())) > 3
    again = subprocess.check_output([sys.executable, EXAMPLE, *arguments("kv", prompt)], text=True)
    assert again.splitlines() == ["restored 3 of 3 blocks", "saved 0 blocks", text]

    # The same third block after another second one is another block.
    prompt[16:32] = reversed(prompt[16:32])
    cold = run("empty", prompt)[-1]
    assert run("kv", prompt) == ["restored 1 of 3 blocks", "saved 2 blocks", cold]
    assert cold != text

    # Other weights, saved over the same folder, must not be given these blocks.
    CAUSAL.from_config(tf.LlamaConfig(**DECODER, initializer_range=0.3)).save_pretrained(folder)
    with pytest.raises(OSError, match="namespace"):
        run("kv", prompt)


def test_a_hub_model_with_pickled_weights_has_a_namespace(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    snapshot = tmp_path / "models--org--name/snapshots" / ("a" * 40)
    for path, text in {
        snapshot / "config.json": "{}",
        snapshot / "pytorch_model.bin": "weights",
        tmp_path / "models--org--name/refs/main": snapshot.name,
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    checkpoint = runpy.run_path(str(EXAMPLE))["checkpoint_of"]("org/name")
    assert vramp.namespace(checkpoint) == vramp.namespace(snapshot)


def test_a_model_with_no_keys_and_values_is_refused(checkpoint):
    generate, model = (
        runpy.run_path(str(EXAMPLE))["generate"],
        resident(CAUSAL, checkpoint("mamba")),
    )
    with pytest.raises((ValueError, IndexError)):  # a newer transformers fails by itself
        generate(vramp.Cache(DEVICE, 0), model, list(range(20)), 1)


@torch.no_grad()
def test_restored_keys_and_values_are_the_models_own(checkpoint):
    example, model = runpy.run_path(str(EXAMPLE)), resident(CAUSAL, checkpoint("llama"))
    ids, cache, expected = tokens(1, 17), vramp.Cache(DEVICE, 0), tf.DynamicCache()
    example["generate"](cache, model, ids[0].tolist(), 1)
    model(ids[:, :16], **example["given"](model, expected))
    assert expected.get_seq_length() == 16
    actual = example["restore"](cache, model, example["block_keys"](ids[0].tolist()))
    assert_same(*map(example["tensors_of"], (actual, expected)))


def test_tensors_of_any_strides_are_copied_in_row_major_order():
    cache, whole = vramp.Cache(DEVICE, 0), torch.randn(4, 5, 6, device=TORCH_DEVICE).bfloat16()
    for key, part in enumerate(
        [whole[1:, 2:4], whole.mT, whole[2, 3, 4], whole[:1].expand(3, 5, 6)]
    ):
        target = whole.new_zeros(*part.shape, 2)
        cache.put({key: part}).wait()
        cache.get({key: target[..., 1]}).wait()
        assert_same(target, torch.stack([torch.zeros_like(part), part], -1))


def test_a_tensor_that_is_conjugated_or_negated_by_a_bit_is_put_as_it_reads():
    cache, z = vramp.Cache(DEVICE, 0), torch.randn(3, 4, dtype=torch.cfloat, device=TORCH_DEVICE)
    for key, view in enumerate([z.conj(), z.mH, z.conj().imag, z.conj().imag[1]]):
        target = torch.zeros(view.shape, dtype=view.dtype, device=TORCH_DEVICE)
        cache.put({key: view}).wait()
        cache.get({key: target}).wait()
        assert torch.equal(target, view)
        with pytest.raises(BufferError, match="bit set"):
            cache.get({key: view})


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two GPUs")
def test_a_tensor_on_a_gpu_that_is_not_current_is_copied_after_its_streams_work():
    cache = vramp.Cache("cuda:1", 0)
    with torch.cuda.stream(torch.cuda.Stream(1)):
        source, target = torch.zeros(2, 1 << 20, device="cuda:1")
        torch.cuda._sleep(1 << 28)
        source.fill_(7)
        with torch.cuda.device(0):
            cache.put({0: source}).wait()
            cache.get({0: target}).wait()
            assert torch.cuda.current_device() == 0
        assert target.eq(7).all()


def test_on_cuda_a_tensor_is_exported_while_its_gpu_is_current():
    """PyTorch has no GPU here, so a tensor of ours keeps its rule, over a page of cuda:1."""
    on_fake_cuda(
        """
import sys, types
current = [0]

@contextlib.contextmanager
def device(number):
    current.append(number)
    yield
    current.pop()

class Tensor:
    is_conj = is_neg = lambda self: False
    def __init__(self, page):
        self.page, self.__dlpack_device__ = page, page.__dlpack_device__
    def __dlpack__(self, **options):
        if current[-1] != 1:
            raise BufferError("Can't export tensors on a different CUDA device index.")
        return self.page.__dlpack__(**options)

sys.modules["torch"] = types.SimpleNamespace(Tensor=Tensor, cuda=sys.modules[__name__])
engine, second = (vramp.Cache("cuda:1", "2MiB", host_budget="8M") for _ in "12")
engine.create("block", 4)
for kv in (second, cache):  # on the same GPU, and on another
    data = b"gpu" + kv.device.name[-1].encode()
    kv.put({"a": data}).wait()
    with engine.acquire(["block"], write=True) as (page,):
        kv.get({"a": Tensor(page)}).wait()
        kv.put({"b": Tensor(page)}).wait()
    assert kv.acquire(["b"])[0].tobytes() == data
assert current == [0]
""",
        FAKE_CUDA="gpus=2",
    )
