#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Writes lib/python/vramp/_abi.py: the constants, structs and calls of the public headers.

VRAMP_NO_WAIT becomes NO_WAIT, `struct vramp_pool_info` PoolInfo, and vramp_pin() pin(). The C
compiler gives every value, and a struct that ctypes would lay out otherwise is an error.

usage: bindings.py [FOLDER-OF-HEADERS [OUTPUT]]
"""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

# The enums that the package offers as classes, and the structs that it offers as dataclasses.
FLAGS = {
    "fallback": ("Flag", "The slower paths that stand in for what a system refuses."),
    "where": ("IntFlag", "What `Cache.lookup()` says of a key. No flag: it is only in its source."),
}
RECORDS = ("stats", "order_info")

SCALARS = {
    **{f"{u}int{bits}_t": f"c_{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: f"c_{name}" for name in ("char", "int", "size_t", "float", "double")},
}
INCLUDE = "#include <vramp/vramp.h>\n"
HEAD = '''\
# SPDX-License-Identifier: MIT
"""Written by scripts/bindings.py from the public headers. Do not edit."""

import ctypes as _c
import dataclasses as _dataclasses
import enum as _enum

from . import _binding
'''


class Headers:
    def __init__(self, folder: Path) -> None:
        self.compiler = [*shlex.split(os.environ.get("CC", "cc")), f"-I{folder}", "-xc", "-"]
        text = run([*self.compiler, "-E", "-P", "-dD"], INCLUDE)
        self.macros = re.findall(r'^#define (VRAMP_(?!API\b)\w+) [^"\n]+$', text, re.MULTILINE)
        text = " ".join(re.sub(r"(?m)^#.*", "", text).split())
        self.enums = {
            name: re.findall(r"(?:^|,) ?(VRAMP_\w+)", body)
            for name, body in re.findall(r"enum vramp_(\w+) \{(.*?)\}", text)
        }
        self.structs = {
            name: [member.strip() for member in body.split(";")[:-1]]
            for name, body in re.findall(r"struct vramp_(\w+) \{(.*?)\}", text)
        }
        self.callbacks = re.findall(r"typedef [^;]*\(\*(vramp_\w+)\)", text)
        self.calls = re.findall(r'"default"\)\)\) ([^(;]*)\bvramp_(\w+) ?\((.*?)\);', text)

    def evaluate(self, expressions: list[str]) -> dict[str, int]:
        prints = "".join(
            f'printf(({e}) < 0 ? "%lld\\n" : "%llu\\n", (long long)({e}));\n' for e in expressions
        )
        source = f"{INCLUDE}#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
        with tempfile.TemporaryDirectory() as folder:
            run([*self.compiler, "-w", "-o", f"{folder}/values"], source)
            return dict(zip(expressions, map(int, run([f"{folder}/values"]).split()), strict=True))

    def ctype(self, kind: str, pointees: bool = False) -> str:
        """Without `pointees`, a pointer to anything but text takes any buffer or address."""
        words, stars = re.sub(r"\bconst\b|\*", " ", kind).split(), kind.count("*")
        base = " ".join(words)
        if base in SCALARS:
            name = f"_c.{SCALARS[base]}"
        elif words[0] == "enum":
            name = "_c.c_int"
        elif (struct := base.removeprefix("struct vramp_")) in self.structs:
            name = class_name(struct)
        elif stars or base in self.callbacks:
            return "_c.c_void_p"
        elif base == "void":
            return "None"
        else:
            raise SystemExit(f"bindings.py: '{kind.strip()}' has no type in ctypes")
        if stars == 1 and base == "char" and "const" in kind:
            return "_c.c_char_p"
        if stars == 1 and pointees:
            return f"_c.POINTER({name})"
        return "_c.c_void_p" if stars else name

    def declaration(self, text: str, pointees: bool = False) -> tuple[str, str]:
        """The name and the type of a field or a parameter."""
        if function := re.match(r"[^(]*\(\*(\w+)\)", text):
            return function[1], "_c.c_void_p"
        if not (parts := re.fullmatch(r"([\w *]+[ *])(\w+)(?:\[([\d +*()]+)\])?", text.strip())):
            raise SystemExit(f"bindings.py: the declaration '{text}' is not understood")
        kind, name, length = parts.groups()
        return name, self.ctype(kind, pointees) + (f" * ({length})" if length else "")

    def fields(self, struct: str) -> list[tuple[str, str]]:
        return [self.declaration(member, pointees=True) for member in self.structs[struct]]


def run(command: list[str], source: str = "") -> str:
    try:
        return subprocess.check_output(command, input=source, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"bindings.py: {error}") from error


def class_name(name: str) -> str:
    return name.title().replace("_", "")


def write_constants(headers: Headers) -> list[str]:
    values = headers.evaluate(headers.macros + [n for e in headers.enums.values() for n in e])
    parts = ["\n".join(f"{name.removeprefix('VRAMP_')} = {n}" for name, n in values.items())]
    for enum, (base, summary) in FLAGS.items():
        members = "".join(
            f"\n    {re.sub(f'^VRAMP_({enum.upper()}_)?', '', name)} = {values[name]}"
            for name in headers.enums[enum]
        )
        parts.append(f'class {class_name(enum)}(_enum.{base}):\n    """{summary}"""\n{members}')
    return parts


def write_struct(headers: Headers, struct: str) -> str:
    fields = headers.fields(struct)
    base = "_binding.Sized" if fields[0][0] == "size" else "_c.Structure"
    rows = "".join(f'        ("{name}", {kind}),\n' for name, kind in fields)
    # With no __dict__, a field that the header lacks is an error, not a new attribute.
    return f"class {class_name(struct)}({base}):\n    __slots__ = ()\n    _fields_ = (\n{rows}    )"


def write_record(headers: Headers, struct: str) -> str:
    rows = "".join(
        f"\n    {name}: {'Fallback = Fallback(0)' if name == 'fallbacks' else 'int = 0'}"
        for name, _ in headers.fields(struct)[1:]
        if not name.startswith("reserved")
    )
    return f"@_dataclasses.dataclass(frozen=True)\nclass {class_name(struct)}Record:{rows}"


def write_call(headers: Headers, gives: str, name: str, parameters: str) -> str:
    declarations = re.findall(r"(?:[^,(]|\([^)]*\))+", "" if parameters == "void" else parameters)
    kinds = [headers.ctype(gives), *(headers.declaration(text)[1] for text in declarations)]
    return f'{name} = _binding.bind("vramp_{name}", {", ".join(kinds)})'


def check_layouts(headers: Headers) -> None:
    scope: dict[str, Any] = {"_c": ctypes}
    ours = {}
    for struct in headers.structs:
        fields = [(name, eval(kind, scope)) for name, kind in headers.fields(struct)]
        scope[class_name(struct)] = made = type(struct, (ctypes.Structure,), {"_fields_": fields})
        ours[f"sizeof(struct vramp_{struct})"] = ctypes.sizeof(made)
        for name, kind in fields:
            ours[f"offsetof(struct vramp_{struct}, {name})"] = getattr(made, name).offset
            ours[f"sizeof(((struct vramp_{struct} *)0)->{name})"] = ctypes.sizeof(kind)
    for expression, value in headers.evaluate(list(ours)).items():
        if value != ours[expression]:
            raise SystemExit(f"bindings.py: {expression} is {value}, not {ours[expression]}")


def main(
    folder: str | Path = ROOT / "lib/include",
    output: str | Path = ROOT / "lib/python/vramp/_abi.py",
) -> None:
    headers = Headers(Path(folder))
    check_layouts(headers)
    parts = [
        *write_constants(headers),
        *(write_struct(headers, struct) for struct in headers.structs),
        *(write_record(headers, struct) for struct in RECORDS),
        "\n".join(write_call(headers, *call) for call in headers.calls),
    ]
    Path(output).write_text(HEAD + "\n" + "\n\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
