# SPDX-License-Identifier: MIT
"""Writes a PyTorch memory snapshot from the events on standard input, with Python's own pickle.

usage: snapshot.py OUT [PROTOCOL [EVENTS_TO_DROP]]
A line is "ACTION ADDRESS BYTES [FILE:LINE...]", innermost frame first.
"""

import pickle
import sys
from typing import Any


def frames(places: list[str]) -> list[dict[str, Any]]:
    pairs = (place.rsplit(":", 1) for place in places)
    return [{"filename": file, "line": int(line), "name": "f"} for file, line in pairs]


def main(path: str, protocol: str = "4", dropped: str = "0") -> None:
    events: list[dict[str, Any]] = []
    blocks: dict[int, dict[str, Any]] = {}
    reserved = 0
    for time, line in enumerate(sys.stdin):
        action, where, amount, *places = line.split()
        address, size = int(where), int(amount)
        event = {"action": action, "size": size, "time_us": time, "frames": frames(places)}
        events.append({**event, "device_free" if action == "oom" else "addr": address})
        if action == "alloc":
            blocks[address] = {
                "address": address,
                "size": -(-size // 512) * 512,
                "requested_size": size,
                "state": "active_allocated",
                "frames": event["frames"],
            }
        elif action == "free_requested":
            blocks[address]["state"] = "active_pending_free"
        elif action in ("segment_alloc", "segment_map"):
            reserved += size
        elif action in ("segment_free", "segment_unmap"):
            reserved -= size
    segment = {"device": 1, "address": 0, "total_size": reserved, "blocks": [*blocks.values()]}
    with open(path, "wb") as file:
        snapshot = {"segments": [segment], "device_traces": [[], events[int(dropped) :]]}
        pickle.dump(snapshot, file, int(protocol))


main(*sys.argv[1:])
