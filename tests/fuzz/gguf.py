# SPDX-License-Identifier: MIT
"""Writes a small GGUF file on standard output.

usage: gguf.py [PART_OF_TWO]
"""

import struct
import sys

U16, U32, I32, STRING, ARRAY = 2, 4, 5, 8, 9
F32, Q4_0 = 0, 2
ALIGNMENT = 8


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def key(name: str, kind: int, layout: str, *values: int) -> bytes:
    return string(name) + struct.pack("<I" + layout, kind, *values)


def tensor(name: str, kind: int, offset: int, *shape: int) -> bytes:
    return string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


def main(part: str = "") -> None:
    keys = [
        key("general.alignment", U32, "I", ALIGNMENT),
        key("tokens", ARRAY, "IQ", STRING, 2) + string("a") + string("b"),
        key("nested", ARRAY, "IQIQH", ARRAY, 1, U16, 1, 7),
    ]
    if part:
        keys += [
            key("split.no", U16, "H", int(part) - 1),
            key("split.count", U16, "H", 2),
            key("split.tensors.count", I32, "i", 4),
        ]
    tensors = [tensor(f"blk.{part}0.w", Q4_0, 0, 32, 2), tensor(f"blk.{part}1.w", F32, 40, 2)]
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)) + b"".join(keys + tensors)
    sys.stdout.buffer.write(header + bytes(-len(header) % ALIGNMENT + 48))


main(*sys.argv[1:])
