# SPDX-License-Identifier: MIT
"""A folder or a Redis server for a test, and what the tests do to them."""

import contextlib
import json
import multiprocessing
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import redis
import torch
from safetensors.torch import save_file


@contextlib.contextmanager
def made_store(kind, folder):
    """Gives the location of an empty store."""
    if kind == "folder":
        yield str(folder / "store")
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.01)
            assert server.poll() is None, "redis-server did not start"
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def corrupt(store, part):
    """Changes a byte of the stored page that holds those bytes."""
    changed = bytes([part[0] ^ 1])
    if "://" in store:
        with redis.Redis.from_url(store) as server:
            values = {key: server.get(key) for key in server.scan_iter(_type="string")}
            (key,) = (key for key, value in values.items() if part in value)
            server.setrange(key, values[key].index(part), changed)
    else:
        with Path(store, "pages").open("r+b") as file:
            file.seek(file.read().index(part))
            file.write(changed)


def in_another_process(function):
    """It is forked, since importing an engine again would take half a minute."""
    process = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def write_checkpoint(folder, value):
    folder.mkdir(exist_ok=True)
    save_file({"weight": torch.full((8,), float(value))}, folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "llama"}')
    return str(folder)


def documented(command, store):
    """The arguments that the manual gives that command, with a smaller store elsewhere."""
    manual = Path(__file__).parents[2].joinpath("doc/engines.md").read_text()
    line = manual.split(f"```sh\n{command}")[1].split("```")[0].replace("\\\n", "")
    return shlex.split(line.replace("/nvme/kv", str(store)).replace("500GiB", "1GiB"))


def top():
    command = [sys.executable, "-m", "vramp", "top", "--json"]
    return json.loads(subprocess.check_output(command, timeout=60))["caches"]
