/* SPDX-License-Identifier: MIT */
/*
 * The subcommands, in the order of `vramp --help`. COMMAND(x) stands for the
 * `const struct command x_command` that tools/x.c defines. main.c includes this list twice.
 */

/* Paging models */
COMMAND(stream)
COMMAND(info)
COMMAND(sample)

/* Storing written pages */
COMMAND(store)

/* Measuring */
COMMAND(bench)

/* Choosing a policy */
COMMAND(replay)

/* Planning memory */
COMMAND(plan)

/* Explaining a run */
COMMAND(top)
COMMAND(metrics)
COMMAND(trace)
COMMAND(peak)
COMMAND(report)
