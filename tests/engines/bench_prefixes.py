# SPDX-License-Identifier: MIT
"""How many of a trace's prompt tokens come from a cache with room for 5% of its blocks."""

import json
from collections import OrderedDict

import numpy as np

import vramp

BLOCK_TOKENS = 512
PAGE_BYTES = 4096
SMALL_HOST_PAGES = 128  # the folder has as many fewer, so the two together have the LRU's room


def lru(room, is_tail_first):
    blocks = OrderedDict()

    def serve(ids):
        hits = next((at for at, block in enumerate(ids) if block not in blocks), len(ids))
        for block in reversed(ids) if is_tail_first else ids:
            blocks[block] = blocks.pop(block, None)
            if len(blocks) > room:
                blocks.popitem(last=False)
        return hits

    return serve


def live(cache):
    """As an adapter: gets the prefix that is there, and puts the rest. A page holds its number."""

    def spans(ids, pages):
        addresses = pages.ctypes.data + PAGE_BYTES * np.arange(len(ids))[:, None]
        return vramp.Spans(ids, addresses, PAGE_BYTES, page_bytes=PAGE_BYTES, owner=pages)

    def serve(ids):
        pages = np.repeat(np.array(ids, np.int64)[:, None], PAGE_BYTES // 8, axis=1)
        if hits := cache.prefix_length(ids, hold=True):
            got = np.full_like(pages[:hits], -1)
            hits = cache.get(spans(ids[:hits], got)).wait(check=False).prefix
            assert np.array_equal(got[:hits], pages[:hits]), "a get gave wrong bytes"
        if hits < len(ids):
            rest, parent = spans(ids[hits:], pages[hits:]), ids[hits - 1] if hits else None
            cache.put(rest, discardable=True, chain=True, parent=parent).wait(check=False)
        return hits

    return serve


def open_folder(folder, pages):
    """A folder's budget covers its index too, so this finds the one that leaves those pages."""
    least, most = pages * PAGE_BYTES, 4 * pages * PAGE_BYTES

    def opened(name, budget):
        place = {"store": folder / name, "store_namespace": "trace", "store_budget": budget}
        return vramp.Cache("host", 0, host_budget=SMALL_HOST_PAGES * PAGE_BYTES, **place)

    while most - least > PAGE_BYTES:
        with opened(f"trial-{(middle := (least + most) // 2)}", middle) as cache:
            fits = cache.stats().store_budget_bytes <= pages * PAGE_BYTES
        least, most = (middle, most) if fits else (least, middle)
    return opened("prefixes", least)


def measure(folder, trace):
    requests = [json.loads(line) for line in trace.read_text().splitlines()]
    room = len({block for request in requests for block in request["hash_ids"]}) // 20

    def row(name, serve):
        tokens = (min(serve(r["hash_ids"]) * BLOCK_TOKENS, r["input_length"]) for r in requests)
        return {"cache": name, "tokens": sum(tokens)}

    rows = [row("LRU", lru(room, False)), row("LRU, tails first", lru(room, True))]
    with vramp.Cache("host", 0, host_budget=room * PAGE_BYTES) as cache:
        rows.append(row("vramp, host tier", live(cache)))
    with open_folder(folder, room - SMALL_HOST_PAGES) as cache:
        rows.append(row("vramp, folder", live(cache)))
    return {"room": room, "tokens": sum(r["input_length"] for r in requests), "rows": rows}
