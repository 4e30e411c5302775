# SPDX-License-Identifier: MIT
"""Writes an HloProto on standard output, encoded apart from the schema that vramp reads it with.

Arguments: "temp:BYTES:COLOUR" or "constant:BYTES:COLOUR" starts an allocation; "ID=BYTES@OFFSET"
puts a buffer in it; "trace" starts a heap trace; "+ID", "-ID" and "ID>SHARED" are its events.
"sources" first makes buffers 1 and 2 come from instructions, with a stack and with a source line.
"""

import re
import sys


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(**fields: int | bytes) -> bytes:
    """Fields are named f1, f2 and so on. Zeroes stay off the wire, as XLA leaves them."""
    wire = b""
    for name, value in fields.items():
        tag = int(name[1:]) << 3
        if isinstance(value, bytes):
            wire += varint(tag | 2) + varint(len(value)) + value
        elif value:
            wire += varint(tag) + varint(value)
    return wire


def sources() -> bytes:
    """Fields of a module."""
    places = [message(f2=b"jit/f", f15=2), message(f3=b"a.py", f4=7)]
    instructions = b"".join(
        message(f2=message(f1=b"dot", f2=b"dot", f7=place, f35=index + 1))
        for index, place in enumerate(places)
    )
    frames = message(f1=b"b.py", f2=b"f", f3=message(f1=1, f2=1, f3=5), f4=message(f1=1))
    frames += message(f1=b"site-packages/j.py", f3=message(f1=2, f2=1), f4=message(f1=2, f2=1))
    return message(f3=instructions, f17=frames)


def main(words: list[str]) -> None:
    has_sources = words[:1] == ["sources"]
    module = message(f1=b"test") + sources() * has_sources
    buffers = b""
    allocations: list[bytes] = []
    traces: list[bytes] = []
    for word in words[has_sources:]:
        first, second, third, *_ = [int(number) for number in re.findall(r"\d+", word)] + [0] * 3
        if ":" in word:
            allocations.append(message(f2=first, f8=second, f12=word.startswith("constant")))
        elif "=" in word:
            definition = message(f2=b"b%d" % first, f4=first * has_sources)
            buffers += message(f1=message(f1=first, f2=second, f3=definition))
            allocations[-1] += message(f9=message(f1=first, f2=third, f3=second))
        elif word == "trace":
            traces.append(b"")
        else:
            kind = {"+": 0, "-": 1}.get(word[0], 2)
            traces[-1] += message(f1=message(f1=kind, f2=first, f5=second))
    rest = [message(f3=each) for each in allocations] + [message(f4=each) for each in traces]
    sys.stdout.buffer.write(message(f1=module, f3=buffers + b"".join(rest)))


main(sys.argv[1:])
