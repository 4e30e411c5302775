/* SPDX-License-Identifier: MIT */
/*
 * Every benchmark, in the order in which they run. BENCHMARK(NAME, summary) stands for a function
 * void bench_NAME(struct bench *) in this folder. This file is included more than once.
 */

/* Moving bytes */
BENCHMARK(link, "a copy from ordinary memory, beside one from pinned memory")

/* The cache's own costs */

/* Choosing a policy */

/* Planning memory */

/* Explaining a run */
