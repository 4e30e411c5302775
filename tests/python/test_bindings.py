# SPDX-License-Identifier: MIT
"""The package's structs, constants and calls follow the headers."""

import dataclasses
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vramp
from vramp import _library as c
from vramp import _native, spans

ROOT = Path(__file__).resolve().parents[2]


def generate(tmp_path, declarations):
    shutil.copytree(ROOT / "lib/include", tmp_path / "include")
    with open(tmp_path / "include/vramp/vramp.h", "a") as header:
        header.write(declarations)
    command = [sys.executable, ROOT / "scripts/bindings.py", "include", "out.py"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_every_exported_call_is_bound():
    names = re.findall(r"^\s*vramp_(\w+);$", (ROOT / "lib/libvramp.map").read_text(), re.MULTILINE)
    assert len(names) > 100
    assert [name for name in names if not hasattr(c, name)] == []


def test_every_counter_is_in_the_stats():
    header = (ROOT / "lib/include/vramp/cache.h").read_text()
    counters = re.findall(r"uint64_t (\w+);", header.split("struct vramp_stats {")[1].split("}")[0])
    with vramp.Cache("host", "2MiB") as cache:
        stats = dataclasses.asdict(cache.stats())
    assert set(counters) <= set(stats)
    assert stats["device_budget_bytes"] == stats["budget_bytes"] == 2 << 20


def test_a_field_that_the_header_lacks_is_an_error():
    with pytest.raises(AttributeError, match="timeout"):
        c.PinOptions(timeout=1)


@pytest.mark.parametrize(("versioned", "writable"), [(False, True), (True, False), (True, True)])
def test_dlpack_is_read_in_python_as_the_extension_writes_it(versioned, writable):
    """Both declare its structs. No two fields have the same value here."""
    address = 0x1234_5678_9ABC
    capsule = _native.capsule(
        None, address, (2, 7), (5, 64), (3, 9, 4), (99, 11, 6), versioned, writable
    )
    tensor, may_write = spans._opened(capsule)
    assert (tensor.data, tuple(tensor.device), tensor.rank) == (address, (2, 7), 3)
    assert (tensor.code, tensor.bits, tensor.lanes, tensor.byte_offset) == (5, 64, 1, 0)
    assert (tensor.shape[:3], tensor.strides[:3], may_write) == ([3, 9, 4], [99, 11, 6], writable)


def test_new_declarations_need_no_copy(tmp_path):
    done = generate(
        tmp_path,
        """#define VRAMP_NEW_MOST (UINT64_MAX - sizeof(struct vramp_key))
        enum vramp_new_kind { VRAMP_NEW_LOW = -2, VRAMP_NEW_NEXT };
        struct vramp_new { uint32_t size; char name[VRAMP_OWNER_MAX + 1]; const uint8_t *data; };
        VRAMP_API int vramp_new(struct vramp_key key, void (*then)(int a, int b), const char *x);
        """,
    )
    assert not done.returncode, done.stderr
    text = (tmp_path / "out.py").read_text()
    assert f"NEW_MOST = {2**64 - 17}\n" in text
    assert "NEW_NEXT = -1\n" in text
    assert '("name", _c.c_char * (47 + 1)),\n        ("data", _c.POINTER(_c.c_uint8))' in text
    assert '"vramp_new", _c.c_int, Key, _c.c_void_p, _c.c_char_p)' in text


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ("uint8_t a; uint64_t b; } __attribute__((packed))", "sizeof(struct vramp_odd) is 9, not"),
        ("uint32_t a : 3; }", "not understood"),
        ("long double a; }", "has no type"),
    ],
)
def test_what_ctypes_would_get_wrong_stops_the_build(tmp_path, members, complaint):
    done = generate(tmp_path, f"struct vramp_odd {{ {members};\n")
    assert done.returncode
    assert complaint in done.stderr
    assert not (tmp_path / "out.py").exists()
