# SPDX-License-Identifier: MIT
"""Times vLLM's default loader and `--load-format vramp` in turn, in one engine on the CPU."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
import transformers

import conftest  # noqa: F401  (the engines' environment)
from vllm_engine import Engine

LOADERS = {
    "default": {},
    "default, prefetch": {"safetensors_load_strategy": "prefetch"},
    "vramp": {"load_format": "vramp"},
}


def write_model(folder, layers):
    """Qwen3-1.7B's layers, of 96 MiB each."""
    config = transformers.Qwen3Config(
        hidden_size=2048,
        intermediate_size=6144,
        num_hidden_layers=layers,
        num_attention_heads=16,
        num_key_value_heads=8,
        vocab_size=32000,
    )
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for parameter in model.to_empty(device="cpu").parameters():
        parameter.data.uniform_(-0.02, 0.02)
    model.save_pretrained(folder, max_shard_size="1GB")
    os.sync()


def seconds_to_load(worker, options, is_cold):
    from vllm.config import LoadConfig, set_current_vllm_config
    from vllm.model_executor.model_loader import get_model_loader

    for path in Path(worker.model_config.model).glob("*.safetensors"):
        with path.open("rb", 0) as file:
            if is_cold:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while not is_cold and file.read(1 << 20):
                pass
    loader = get_model_loader(LoadConfig(use_tqdm_on_load=False, **options))
    with set_current_vllm_config(worker.vllm_config):
        start = time.perf_counter()
        loader.load_weights(worker.get_model(), worker.model_config)
        return time.perf_counter() - start


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="/var/tmp", help="on the disk to measure")
    parser.add_argument("--layers", type=int, default=28)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    os.environ.update(VLLM_LOGGING_LEVEL="ERROR", TQDM_DISABLE="1")
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        write_model(folder, options.layers)
        size = sum(path.stat().st_size for path in Path(folder).glob("*.safetensors"))
        with Engine(folder, dtype="bfloat16", skip_tokenizer_init=True) as engine:
            for state in ("cold", "warm"):
                times = {name: [] for name in LOADERS}
                for _ in range(options.rounds):
                    for name, loader in LOADERS.items():
                        times[name] += engine.on_workers(seconds_to_load, loader, state == "cold")
                print(f"{size / 1e9:.1f} GB, {state}, into host memory: the median (range)")
                for name, own in times.items():
                    ratios = [a / b for a, b in zip(times["default"], own, strict=True)]
                    print(f"  {name:18} {spread(own)} s, {spread(ratios)} of the default's speed")


if __name__ == "__main__":
    main()
