vramp_program_prepare(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_program_prepare, vramp_program_lookup, vramp_program_close, vramp_program_plan,
vramp_programs_set_limit, vramp_programs_clear, vramp_programs_stats, vramp_run_begin,
vramp_run_step, vramp_run_address, vramp_run_end - run a plan on a cache

# SYNOPSIS

```
#include <vramp/program.h>

int vramp_program_prepare(struct vramp_cache *cache,
    struct vramp_program_key key, const struct vramp_graph *forward,
    const struct vramp_graph *backward,
    const struct vramp_program_options *options,
    struct vramp_program **program);
int vramp_program_lookup(struct vramp_cache *cache,
    struct vramp_program_key key, struct vramp_program **program);
void vramp_program_close(struct vramp_program *program);
const struct vramp_plan *vramp_program_plan(
    const struct vramp_program *program);
int vramp_programs_set_limit(struct vramp_cache *cache, size_t limit);
int vramp_programs_clear(struct vramp_cache *cache);
int vramp_programs_stats(struct vramp_cache *cache,
    struct vramp_programs_stats *stats);
int vramp_run_begin(struct vramp_program *program,
    const struct vramp_run_options *options, struct vramp_run **run);
int vramp_run_step(struct vramp_run *run, uint32_t step,
    uint64_t *addresses, size_t capacity);
int vramp_run_address(const struct vramp_run *run, uint32_t value,
    uint64_t *address);
int vramp_run_end(struct vramp_run *run);
```

# DESCRIPTION

*vramp_program_prepare*() gives the program that a key has, or plans one if that does
not serve the graphs. *vramp_program_lookup*() never plans. Each gives a hold, for
*vramp_program_close*() to drop; while it lasts, every pass has the same addresses.
*vramp_program_plan*() gives the plan, which numbers the steps and values.

*vramp_programs_set_limit*() sets how many programs the cache keeps, 64 by default.
*vramp_programs_clear*() drops them, and *vramp_programs_stats*() gives the counts.

*vramp_run_begin*() starts a pass on a stream. Call *vramp_run_step*() before queueing
each operator: it starts the loads that are due, orders the stream after the step's
weights, and gives the addresses of its inputs and outputs. *vramp_run_address*() gives
any other value's. *vramp_run_end*() ends the pass at any step, without waiting for its
work.

# ERRORS

*-ENOSPC*, *-EINVAL*
	Under *VRAMP_PROGRAM_NO_REPLAN*, a value outgrows its slot, or something else differs.

*-ENOENT*, *-EINVAL*
	The key has no program, a weight's page is not defined as the graph declares it, or a
	colour has no base.

*-EBUSY*
	The program is running.

*-ERANGE*
	The step has more addresses than _capacity_.

*-EPERM*
	The stream is being captured while weights must move.

*-ETIMEDOUT*, *-EAGAIN*
	A load was not queued in time. After these last four errors, the step may be tried
	again.

*-ESTALE*, *-EIO*
	A read or the device failed. End the run.

Preparing also fails as *vramp_plan_create*(3) does, and beginning as *vramp_pin*(3).

# SEE ALSO

*vramp*(7), _programs.md_, _examples/network.c_
