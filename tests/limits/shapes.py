# SPDX-License-Identifier: MIT
"""Writes inputs of any size, in usual shapes and in those that tempt a reader to quadratic work.

usage: shapes.py SHAPE COUNT FILE
"""

import json
import pickle
import random
import struct
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Object = dict[str, Any]
SHAPES: dict[str, Callable[[int], bytes]] = {}


def shape(write: Callable[[int], bytes]) -> Callable[[int], bytes]:
    SHAPES[write.__name__] = write
    return write


def lines(header: str, rows: Iterable[object]) -> bytes:
    return "\n".join([header, *map(str, rows), ""]).encode()


@shape
def safetensors(count: int) -> bytes:
    entry = '"model.layers.%d.experts.%d.weight":{"dtype":"U8","shape":[8],"data_offsets":[%d,%d]}'
    entries = ",".join(entry % (*divmod(i, 256), 8 * i, 8 * i + 8) for i in range(count))
    return struct.pack("<Q", len(entries) + 2) + b"{%s}" % entries.encode() + bytes(8 * count)


@shape
def gguf(count: int) -> bytes:
    entry = struct.Struct("<Q16sIQIQ")
    head = b"GGUF" + struct.pack("<IQQ", 3, count, 0)
    head += b"".join(entry.pack(16, b"blk.%010d.w" % i, 1, 8, 0, 32 * i) for i in range(count))
    return head + bytes(-len(head) % 32 + 32 * count)


def node(output: str, *inputs: str, fresh: bool = True) -> Object:
    made = {"op": "f", "inputs": inputs, "outputs": [{"name": output, "bytes": 4096}]}
    return {**made, "aliases": []} if fresh else made


def graph(nodes: list[Object], weights: int = 0) -> bytes:
    inputs = [{"name": "h0", "bytes": 4096}]
    inputs += [{"name": f"w{i}", "bytes": 65536, "page": True} for i in range(weights)]
    outputs = [nodes[-1]["outputs"][0]["name"]]
    return json.dumps({"inputs": inputs, "nodes": nodes, "outputs": outputs}).encode()


@shape
def graph_of_layers(count: int) -> bytes:
    return graph([node(f"h{i + 1}", f"h{i}", f"w{i}") for i in range(count)], count)


@shape
def graph_of_views(count: int) -> bytes:
    return graph([node(f"h{i + 1}", f"h{i}", fresh=not i) for i in range(count)])


@shape
def graph_without_aliases(count: int) -> bytes:
    """Each value may alias every weight before it."""
    return graph([node(f"h{i + 1}", f"h{i}", f"w{i}", fresh=False) for i in range(count)], count)


@shape
def graph_of_training(count: int) -> bytes:
    """The second half reads the weights and values of the first again, backwards."""
    half = count // 2
    nodes = [node(f"h{i + 1}", f"h{i}", f"w{i}") for i in range(half)]
    for i in reversed(range(half)):
        nodes.append(node(f"h{count - i}", f"h{count - i - 1}", f"h{i}", f"w{i}"))
    return graph(nodes, half)


@shape
def graph_all_live(count: int) -> bytes:
    names = [f"v{i}" for i in range(count)]
    return graph([*(node(name, "h0") for name in names), node("sum", *names)])


def table(count: int, life: int, column: str = "", cell: Callable[[int], object] = str) -> bytes:
    pick = random.Random(1).randrange
    rows = (f"b{i},{i},{i + 1 + pick(life)},{1 + pick(4096)}" for i in range(count))
    if not column:
        return lines("id,lower,upper,size", rows)
    return lines(f"id,lower,upper,size,{column}", (f"{r},{cell(i)}" for i, r in enumerate(rows)))


@shape
def table_of_short_lives(count: int) -> bytes:
    return table(count, 50)


@shape
def table_of_long_lives(count: int) -> bytes:
    return table(count, count)


@shape
def table_of_colours(count: int) -> bytes:
    return table(count, 50, "colour")


@shape
def table_with_gaps(count: int) -> bytes:
    return table(count, count, "gaps", lambda i: "" if i % 2 else f"{i}-{i + 1}")


@shape
def table_with_offsets(count: int) -> bytes:
    return table(count, 50, "offset", lambda i: "" if i % 2 else i // 2 % 32 * 4096)


def requests(count: int) -> list[int]:
    """Skewed, and over more pages as there are more of them."""
    chance = random.Random(1).random
    return [int(count / 8 * chance() ** 3) for _ in range(count)]


@shape
def ids(count: int) -> bytes:
    return lines("id", requests(count))


@shape
def mixed_sizes(count: int) -> bytes:
    return lines("key,size", (f"k{i},{256 * (1 + i * 7919 % 64)}" for i in requests(count)))


@shape
def routes(count: int) -> bytes:
    return lines("layer,expert", (f"{i % 64},{i // 64}" for i in requests(count)))


@shape
def prefix_chains(count: int) -> bytes:
    """Twenty prompts, which grow longer."""
    length = count // 20
    chains = ([*range(i % 7 * length, (i % 7 + 1) * length)] for i in range(20))
    return lines("", (json.dumps({"hash_ids": chain}) for chain in chains))


def record(kind: int, page: int, time: int, a: int = 0, b: int = 0, reason: int = 0) -> bytes:
    return struct.pack("<BBBBIQQQ", kind, 0, reason, 0, page, time, a, b)


def trace(records: list[bytes], page_ids: int) -> bytes:
    """As vramp-trace(5) describes it. A block takes 1024 of the items, each up to 256 bytes."""
    size = 32 + 1024 * 256
    blocks = [b"".join(records[at : at + 1024]) for at in range(0, len(records), 1024)]
    fields = (1, 1, size, 0, 0, 0, 0, page_ids, len(blocks), 0, 0, 1)
    header = b"\x89VRAMPT\n" + struct.pack("<IIQQQQIIQQII", *fields)
    heads = (struct.pack("<QQ16x", i + 1, 32 + len(block)) for i, block in enumerate(blocks))
    return header.ljust(4096, b"\0") + b"".join(
        (head + block).ljust(size, b"\0") for head, block in zip(heads, blocks)
    )


def loaded(page: int, time: int) -> bytes:
    """A new page with a label of its own, which is placed and missed."""
    label = bytes(97 + time // 26**digit % 26 for digit in range(16))
    note = record(128, page, time, 64, 1) + struct.pack("<6Q", 0, time, 256, 256, 256, 0) + label
    place = record(3, page, time, 256 * time, 256 * (time + 1))
    return note + place + record(2, page, time, 256 * time)


@shape
def trace_of_labels(count: int) -> bytes:
    return trace([loaded(i, i) for i in range(count)], count)


@shape
def trace_of_high_ids(count: int) -> bytes:
    return trace([loaded((1 << 30) - 1 - 4099 * i, i) for i in range(count)], 1 << 30)


@shape
def trace_of_waits(count: int) -> bytes:
    """Every other wait never ends."""
    waits = [record(17, 0xFFFFFFFF, i, reason=1) for i in range(count)]
    stalls = [record(18, 0xFFFFFFFF, count, 0, i + 1, reason=1) for i in range(0, count, 2)]
    return trace(waits + stalls, 0)


def snapshot(events: list[Object], segments: list[Object]) -> bytes:
    return pickle.dumps({"segments": segments, "device_traces": [events]}, 4)


def allocations(count: int, frames: Callable[[int], list[Object]]) -> bytes:
    event = {"action": "alloc", "size": 512}
    return snapshot([{**event, "addr": 512 * i, "frames": frames(i)} for i in range(count)], [])


@shape
def snapshot_of_lines(count: int) -> bytes:
    return allocations(count, lambda i: [{"filename": "train.py", "line": i, "name": "f"}])


@shape
def snapshot_of_one_stack(count: int) -> bytes:
    stack = [{"filename": "x" * count, "line": 1, "name": "f"}] * (count // 25)
    return allocations(count, lambda i: stack)


@shape
def snapshot_of_one_event(count: int) -> bytes:
    event: Object = {"action": "alloc", "addr": 0, "size": 512}
    return snapshot([event | {f"k{i}": 0 for i in range(count)}] * count, [])


@shape
def snapshot_of_one_segment(count: int) -> bytes:
    blocks = [{"state": "inactive", "size": 512}] * count
    return snapshot([], [{"address": 0, "total_size": 512, "blocks": blocks}] * count)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    return varint(tag << 3 | 2) + varint(len(value)) + value


def program(count: int, buffers: int, definition: bytes = b"") -> bytes:
    """An HloProto in which `count` temporaries live one after another."""
    named = [field(1, i) + field(2, 64) + field(3, definition) for i in range(buffers)]
    slices = b"".join(field(9, field(1, i)) for i in range(buffers))
    events = (field(1, kind) + field(2, i % buffers) for i in range(count) for kind in (0, 1))
    assignment = b"".join(field(1, buffer) for buffer in named) + field(3, field(2, 64) + slices)
    return field(3, assignment + field(4, b"".join(field(1, event) for event in events)))


@shape
def hlo_of_buffers(count: int) -> bytes:
    return program(count, count)


@shape
def hlo_of_one_index(count: int) -> bytes:
    return program(count, 1, field(3, bytes(count)))


@shape
def hlo_in_pieces(count: int) -> bytes:
    """Protobuf merges a message that comes twice, and copies all that it had."""
    return field(3, field(1, b"")) * count


if __name__ == "__main__":
    Path(sys.argv[3]).write_bytes(SHAPES[sys.argv[1]](int(sys.argv[2])))
