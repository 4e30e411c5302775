# SPDX-License-Identifier: MIT
"""The environment of every engine that the tests import or start."""

import os
import sys
import tempfile
from pathlib import Path

# For what killed engines leave behind, and what vLLM and vramp remember between runs.
scratch = tempfile.TemporaryDirectory(prefix="vramp-engines-")

os.environ.update(
    VRAMP_STATUS_DIR=scratch.name,
    VLLM_CACHE_ROOT=scratch.name,
    # No engine reports to its makers.
    DO_NOT_TRACK="1",
    VLLM_NO_USAGE_STATS="1",
    LMCACHE_TRACK_USAGE="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    # Nothing listens beyond the loopback.
    VLLM_HOST_IP="127.0.0.1",
    SGLANG_HOST_IP="127.0.0.1",
    MASTER_ADDR="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    # One CPU core a process. The shim's plug-in is found in this folder.
    CUDA_VISIBLE_DEVICES="",
    VLLM_TARGET_DEVICE="cpu",
    VLLM_CPU_OMP_THREADS_BIND="nobind",
    OMP_NUM_THREADS="1",
    TRITON_INTERPRET="1",
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    PYTHONPATH=os.pathsep.join(
        filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)])
    ),
)
# Without bytecode, each engine would spend minutes compiling its modules.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
