# SPDX-License-Identifier: MIT
"""Pages' contents, and running code in a process of its own."""

import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = 4096

CUDA_CLIENT = """
import contextlib, ctypes, vramp
cuda, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
cache = vramp.Cache("cuda", "2MiB", host_budget="8MiB")
# As a framework does: the primary context, and a stream of its own in it.
assert not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
assert not cuda.cuCtxPushCurrent_v2(context)
assert not cuda.cuStreamCreate(ctypes.byref(stream), 1)

def control(name, gives=None):
    table = (ctypes.c_void_p * len(CONTROLS)).in_dll(cuda, "fake_cuda_control")
    return ctypes.CFUNCTYPE(gives, ctypes.c_void_p)(table[CONTROLS.index(name)])

@contextlib.contextmanager
def capturing():
    control("begin_capture")(stream)
    yield
    assert control("end_capture", ctypes.c_bool)(stream), "the capture was ruined"
"""


def content(number: int) -> bytes:
    return random.Random(number).randbytes(PAGE)


def run(code: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command, environment = [sys.executable, "-c", code], os.environ | environment
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result


def python(code: str, **environment: str) -> str:
    result = run(code, **environment)
    # Whether the machine refuses io_uring or O_DIRECT is none of these tests' business.
    # Nor is what PyTorch says of torchao, which transformers imports.
    lines = (line for line in result.stderr.splitlines() if "register_constant()" not in line)
    assert all(" is refused " in line for line in lines), result.stderr
    return result.stdout


def fake_cuda(**environment: str) -> dict[str, str]:
    driver = Path(os.environ.get("VRAMP_BUILD", "build"), "tests/fake-cuda/.libs").resolve()
    if not (driver / "libcuda.so.1").exists():
        pytest.skip(f"there is no fake CUDA driver in {driver}")
    return {"LD_LIBRARY_PATH": str(driver), **environment}


def on_fake_cuda(code: str, **environment: str) -> None:
    """The code finds a `cache`, a `stream`, and `with capturing()` for that stream."""
    environment = fake_cuda(**environment)
    header = (Path(__file__).parents[1] / "fake-cuda/control.h").read_text()
    controls = re.findall(r"\(\*(\w+)\)\(", header.partition("struct fake_cuda {")[2])
    python(f"CONTROLS = {controls}\n{CUDA_CLIENT}{code}", **environment)
