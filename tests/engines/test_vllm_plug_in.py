# SPDX-License-Identifier: MIT
"""The plug-in beside a vLLM that does not ask for it, and one that is not the tested version."""

import subprocess
import sys

PLUG_IN = """
import importlib.metadata, sys
(entry,) = importlib.metadata.entry_points(group="vllm.general_plugins", name="vramp")
"""


def python(code, folder=None):
    command = [sys.executable, "-c", PLUG_IN + code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)


def test_it_is_silent_and_idle_in_a_vllm_that_has_none_of_its_interfaces(tmp_path):
    (tmp_path / "vllm.py").touch()
    result = python(
        "import os\n"
        "entry.load()()\n"
        "print(len(os.listdir('/proc/self/task')), {'torch', 'numpy'} & sys.modules.keys())",
        tmp_path,
    )
    assert (result.stdout, result.stderr) == ("1 set()\n", "")


def test_a_changed_interface_is_named_only_to_those_who_ask_for_vramp():
    result = python(
        "from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory\n"
        "from vllm.v1.kv_offload.base import OffloadingManager\n"
        "OffloadingManager.prepare_store = lambda self, keys, req_context, drain: None\n"
        "entry.load()()\n"
        "print('registered', 'vramp.vllm.connector' in sys.modules)\n"
        "KVConnectorFactory.get_connector_class_by_name('VrampConnector')"
    )
    assert "registered False" in result.stdout
    error = result.stderr.splitlines()[-1]
    assert error.startswith("ImportError")
    assert "OffloadingManager.prepare_store has no trigger" in error
    assert "vllm==0.36.0" in error
