# SPDX-License-Identifier: MIT
"""Writes a small trace with every kind of event on standard output, as traces.c takes it.

usage: vramp_trace.py whole|ring [PAGE_BYTES]
"""

import struct
import sys

HIT, MISS, PLACE, EVICT, MOVE, READ = range(1, 7)
LEASE, RELEASE, PIN, UNPIN, WAIT, STALL, FAILURE, BUDGET, FALLBACK, FORGET = range(13, 23)
PAGE, OWNER, RESIDENT = 128, 129, 130
NO_PAGE = 0xFFFFFFFF
HOST, EARLIER = 1, 4
FOR_ROOM = 1
RECORD_BYTES = 32


def record(
    kind: int, page: int = NO_PAGE, a: int = 0, b: int = 0, bits: int = 0, reason: int = 0
) -> bytes:
    return struct.pack("<BBBBIQQQ", kind, bits, reason, 1, page, 1000 * (kind % PAGE), a, b)


def note(kind: int, page: int, text: bytes) -> bytes:
    return record(kind, page, len(text)) + text + bytes(-len(text) % RECORD_BYTES)


def names(size: int) -> bytes:
    facts = [struct.pack("<6Q", 1, page, size, 1024, 4096, 0) for page in (0, 1)]
    return note(OWNER, 0, b"me") + note(PAGE, 0, facts[0] + b"w.0") + note(PAGE, 1, facts[1])


def first_events() -> list[bytes]:
    return [
        record(BUDGET, a=2048),
        record(FALLBACK, a=1),
        record(PLACE, 0, 4096, 1024),
        record(MISS, 0, 4096),
        record(PLACE, 0, 0, 4096, HOST),
        *[record(kind, 0, 1000, 50) for kind in range(READ, LEASE)],
        record(LEASE, a=7, b=1024),
        record(PIN, 0, 4096),
    ]


def later_events() -> list[bytes]:
    return [
        record(BUDGET, a=2048, b=1024, bits=EARLIER),
        record(RESIDENT, 0, 4096),
        record(HIT, 0, 4096),
        record(WAIT, 1, reason=FOR_ROOM),
        record(UNPIN, 0, 4096),
        record(RELEASE, a=7, b=50),
        record(MOVE, 0, 5120, 4096),
        record(PLACE, 1, 4096, 2048),
        record(STALL, 1, b=50, reason=FOR_ROOM),
        record(MISS, 1, 4096),
        record(FAILURE, a=28),
        record(EVICT, 0, 5120, 1024, reason=FOR_ROOM),
        record(FORGET, 0),
    ]


def main(form: str, size: str = "1000") -> None:
    """The ring has one block, so it has lost the first."""
    bodies = [names(int(size)) + b"".join(each) for each in (first_events(), later_events())]
    blocks = [
        struct.pack("<4Q", number + 1, RECORD_BYTES + len(body), 14 * number, 0) + body
        for number, body in enumerate(bodies)
    ]
    ring = form == "ring"
    fixed = struct.pack("<8sIIQQQQI", b"\x89VRAMPT\n", 1, 42, len(blocks[0]), ring, 0, 0, 1)
    changing = struct.pack("<IQQII", 2, len(blocks), 0, 0, 1)
    titles = struct.pack("64s64s32s", b"seed", b"host", b"lru")
    sys.stdout.buffer.write(fixed + changing + titles + b"".join(blocks[ring:]))


main(*sys.argv[1:])
