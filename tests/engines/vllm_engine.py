# SPDX-License-Identifier: MIT
"""A real vLLM engine on the CPU, in a process of its own.

    with Engine(SMOL, kv_transfer_config={...}) as engine:
        engine.generate(PROMPT).tokens

Importing vLLM is most of the time that an engine takes to start. So engines are forked from a
process that has imported it, unless one is `fresh`.
"""

import contextlib
import multiprocessing
import os
import signal
import traceback
from dataclasses import dataclass

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = (
    "The password is quince. "
    + "".join(f"Shelf {n} has {n * 5 % 17} jars. " for n in range(12))
    + "The password is"
)
BLOCK = 32
DEFAULTS = {
    "dtype": "float32",
    "enforce_eager": True,
    "compilation_config": {"custom_ops": ["none"]},
    "block_size": BLOCK,
    "max_model_len": 512,
    "max_num_batched_tokens": 512,
    "max_num_seqs": 4,
    "kv_cache_memory_bytes": 64 << 20,
    "disable_log_stats": False,
}
PATIENCE = 3600  # CI starts one at idle priority

multiprocessing.set_forkserver_preload(
    ["vllm.entrypoints.llm", "vllm.v1.engine.core", "vllm.v1.worker.cpu_worker"]
)


class EngineError(Exception):
    """Holds the traceback of what the engine's process raised."""


@dataclass(frozen=True)
class Answer:
    tokens: list[int]
    prompt_tokens: int
    cached_tokens: int


class Engine:
    """`arguments` are those of `vllm.LLM`. It starts in the background, and the first call waits.

    The scheduler and a lone worker share the process, unless `env` has
    VLLM_ENABLE_V1_MULTIPROCESSING=1.
    """

    def __init__(self, model=SMOL, *, env=None, fresh=False, **arguments):
        context = multiprocessing.get_context("spawn" if fresh else "forkserver")
        env = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", **(env or {})}
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, env, fresh, {"model": str(model), **DEFAULTS, **arguments})
        )
        self._process.start()
        theirs.close()
        self._is_ready = False

    def ready(self):
        """Raises an EngineError if the engine refused to start."""
        if not self._is_ready:
            self._receive()
            self._is_ready = True
        return self

    def call(self, function, *arguments):
        """Gives `function(llm, *arguments)`. The function is a module's, so that it pickles."""
        self.ready()._pipe.send((function, arguments))
        return self._receive()

    def on_workers(self, function, *arguments):
        """Gives each rank's `function(worker, *arguments)`."""
        return self.call(_on_workers, function, arguments)

    def generate(self, prompt=PROMPT, tokens=4, adapter=None):
        """Greedily. A prompt is text or a list of tokens, and `adapter` a LoRA adapter's folder."""
        return self.generate_all([prompt], tokens, adapter)[0]

    def generate_all(self, prompts, tokens=4, adapter=None):
        return self.call(_generate, prompts, tokens, adapter)

    def counters(self):
        """Prometheus's counters and gauges by name, each summed over its labels."""
        return self.call(_counters)

    def stop(self):
        """Shuts the engine down in good order."""
        self.call(_shut_down)
        self.kill()

    def kill(self):
        """kill -9, of its ranks too."""
        if self._process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        self._process.join()
        self._pipe.close()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure and self._is_ready and self._process.is_alive():
                self.stop()
        finally:
            self.kill()

    def _receive(self):
        if not self._pipe.poll(PATIENCE):
            raise TimeoutError(f"the engine has not answered in {PATIENCE} s")
        result = self._pipe.recv()
        if isinstance(result, EngineError):
            raise result
        return result


def _serve(pipe, env, fresh, arguments):
    os.setpgrp()
    os.environ.update(env, VLLM_ALLOW_INSECURE_SERIALIZATION="1")  # for on_workers()
    try:
        from vllm import LLM, envs

        if not fresh:
            envs.VLLM_WORKER_MULTIPROC_METHOD = "fork"  # of its ranks, which a CPU would spawn
        llm = LLM(**arguments)
        pipe.send(None)
    except Exception:
        pipe.send(EngineError(traceback.format_exc()))
    with contextlib.suppress(EOFError):
        while True:
            function, arguments = pipe.recv()
            try:
                pipe.send(function(llm, *arguments))
            except Exception:
                pipe.send(EngineError(traceback.format_exc()))
    os.killpg(0, signal.SIGKILL)  # the test has gone


def _on_workers(llm, function, arguments):
    return llm.collective_rpc(function, args=arguments)


def _generate(llm, prompts, tokens, adapter):
    from vllm import SamplingParams
    from vllm.lora.request import LoRARequest

    outputs = llm.generate(
        [prompt if isinstance(prompt, str) else {"prompt_token_ids": prompt} for prompt in prompts],
        SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True),
        use_tqdm=False,
        lora_request=adapter and LoRARequest("adapter", 1, str(adapter)),
    )
    return [
        Answer(list(out.outputs[0].token_ids), len(out.prompt_token_ids), out.num_cached_tokens)
        for out in outputs
    ]


def _counters(llm):
    totals = {}
    for metric in llm.get_metrics():
        if hasattr(metric, "value"):
            totals[metric.name] = totals.get(metric.name, 0) + metric.value
    return totals


def _shut_down(llm):
    llm.llm_engine.engine_core.shutdown()
