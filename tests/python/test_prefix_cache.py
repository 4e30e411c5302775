# SPDX-License-Identifier: MIT
"""The example that saves KV blocks, and tensors as the arrays of a put."""

import runpy
import subprocess
import sys
from pathlib import Path

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers

import vramp
from models import CAUSAL, DECODER, DEVICE, TORCH_DEVICE, assert_same, resident, tokens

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


@torch.no_grad()
def test_restored_keys_and_values_are_the_models_own(checkpoint):
    example, model = runpy.run_path(str(EXAMPLE)), resident(CAUSAL, checkpoint("llama"))
    ids, cache, expected = tokens(1, 17), vramp.Cache(DEVICE, 0), tf.DynamicCache()
    example["generate"](cache, model, ids[0].tolist(), 1)
    model(ids[:, :16], cache=expected)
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
