/* SPDX-License-Identifier: MIT */
/*
 * Every benchmark, in the order in which they run. BENCHMARK(NAME, summary) stands for a function
 * void bench_NAME(struct bench *) in this folder. This file is included more than once.
 */

/* Moving bytes */
BENCHMARK(link, "a copy from ordinary memory, beside one from pinned memory")
BENCHMARK(scatter, "scattered pinned pages to the device, beside one large copy")
BENCHMARK(cold, "a cold file to the device, beside fio")
BENCHMARK(overtake, "how long a miss waits behind prefetches, and how fast those go")
BENCHMARK(steady, "bytes uploaded by a pass over 128 layers at a 50% budget")

/* Written pages */
BENCHMARK(kv, "KV blocks through every tier; put and get beside the link, fio and Redis")

/* The cache's own costs */
BENCHMARK(hit, "the time and the allocations of a hit")
BENCHMARK(scale, "a hit, a miss and a definition among 10^6 pages, beside 10^4")
BENCHMARK(bookkeeping, "bytes a page, for pages in both tiers")
BENCHMARK(memory, "the process's peak beyond its budgets")

/* Choosing a policy */
BENCHMARK(replay, "requests a second through a replay, parsing aside")

/* Planning memory */
BENCHMARK(packing, "how low and how fast buffers are packed")
BENCHMARK(prepare, "preparing a program again, beside planning it")

/* Explaining a run */
BENCHMARK(trace, "what a hit pays for a trace, on and off, and for a status file")
BENCHMARK(snapshot, "the time and memory of `vramp peak` on PyTorch snapshots")
