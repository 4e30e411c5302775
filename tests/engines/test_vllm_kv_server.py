# SPDX-License-Identifier: MIT
"""The manual's command line for KV offload, as a real `vllm serve`."""

import contextlib
import json
import re
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from kv_models import CACHED, PROMPT, eventually, write_model
from stores import top
from vllm_engine import DEFAULTS

MANUAL = Path(__file__).parents[2] / "doc/engines.md"


def command_line(model, store):
    section = MANUAL.read_text().partition("## vLLM: KV blocks")[2]
    line = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    for example, ours in {"MODEL": model, "/nvme/kv": store, "500GiB": "64MiB"}.items():
        line = line.replace(example, str(ours))
    for_a_cpu = [
        f"--{name}" if value is True else f"--{name}={json.dumps(value).strip(chr(34))}"
        for name, value in (DEFAULTS | {"skip_tokenizer_init": True}).items()
        if value
    ]
    program, *arguments = shlex.split(line)
    return [Path(sys.executable).with_name(program), *arguments, *for_a_cpu]


@contextlib.contextmanager
def served(command):
    """Gives a client, and at the end stops the server as a service manager does."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        subprocess.Popen([*command, "--host=127.0.0.1", f"--port={port}"]) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
    ):
        try:
            while True:
                assert server.poll() is None
                with contextlib.suppress(httpx.ConnectError):
                    if client.get("/health").is_success:
                        break
                time.sleep(0.2)
            yield client
        finally:
            server.terminate()


def complete(client):
    request = {"prompt": PROMPT, "max_tokens": 4, "temperature": 0, "return_token_ids": True}
    response = client.post("/v1/completions", json=request).raise_for_status()
    return response.json()["choices"][0]["token_ids"]


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    (value,) = (
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
    return value


def test_a_restarted_server_gets_a_prefix_hit_and_counts_it(tmp_path, monkeypatch):
    monkeypatch.setenv("VRAMP_STATUS_DIR", str(tmp_path))
    command = command_line(write_model(tmp_path / "model"), tmp_path / "store")
    with served(command) as client:
        tokens = complete(client)
        put = metric(client, "vllm:vramp_bytes_put_total", rank="0")
        # vLLM kills its workers without waiting.
        eventually(lambda: put in (cache["tiers"]["store"]["used_bytes"] for cache in top()))
    with served(command) as client:
        assert complete(client) == tokens
        assert metric(client, "vllm:external_prefix_cache_hits_total") == CACHED
        assert metric(client, "vllm:vramp_bytes_fetched_total", rank="0") == put > 0
        assert metric(client, "vllm:vramp_holds", rank="scheduler") == 0
