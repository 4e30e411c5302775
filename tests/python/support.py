# SPDX-License-Identifier: MIT
"""Pages' contents, and running code in a process of its own."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = 4096

CUDA_CLIENT = """
import ctypes, vramp
cuda, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
cache = vramp.Cache("cuda", "2MiB", host_budget="8MiB")
# As a framework does: the primary context, and a stream of its own in it.
assert not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
assert not cuda.cuCtxPushCurrent_v2(context)
assert not cuda.cuStreamCreate(ctypes.byref(stream), 1)
"""


def content(number: int) -> bytes:
    return random.Random(number).randbytes(PAGE)


def python(code: str, **environment: str) -> str:
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def on_fake_cuda(code: str) -> None:
    """The code finds a `cache` and a `stream`."""
    driver = Path(os.environ.get("VRAMP_BUILD", "build"), "tests/fake-cuda/.libs").resolve()
    if not (driver / "libcuda.so.1").exists():
        pytest.skip(f"there is no fake CUDA driver in {driver}")
    python(CUDA_CLIENT + code, LD_LIBRARY_PATH=str(driver))
