# SPDX-License-Identifier: MIT
"""Writing GGUF files with llama.cpp's own package and programs."""

import shutil
import subprocess

import gguf
import pytest

from vramp.torch.bench.forms import describe_llama


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"this needs {program}, from llama.cpp")
    result = subprocess.run([program, *arguments], capture_output=True, timeout=300)
    assert result.returncode == 0, result.stderr.decode(errors="replace")


def interleave(weight, heads):
    """llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves."""
    return weight.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)


def write_llama(path, model):
    """The 16-bit file that llama-quantize reads. llama.cpp's package lacks its converter."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    describe_llama(writer, config)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    # With a vocabulary, each load would spend many seconds on parsing it.
    writer.add_tokenizer_model("none")
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, weight in model.named_parameters():
        if count := heads.get(name.split(".")[-2]):
            weight = interleave(weight, count)
        weight = weight.half() if weight.ndim == 2 else weight.float()
        writer.add_tensor(names.get_name(name, (".weight",)), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
