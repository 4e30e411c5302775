vramp_program_prepare(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_program_prepare, vramp_program_lookup, vramp_program_close, vramp_program_plan,
vramp_programs_set_limit, vramp_programs_clear, vramp_programs_stats, vramp_program_pin,
vramp_program_check, vramp_program_launched, vramp_run_begin, vramp_run_step,
vramp_run_address, vramp_run_captured, vramp_run_end - run a plan on a cache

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
int vramp_program_pin(struct vramp_program *program,
    const struct vramp_program_pin_options *options);
int vramp_program_check(const struct vramp_program *program);
int vramp_program_launched(struct vramp_program *program,
    uint64_t stream, uint64_t bytes);
int vramp_run_begin(struct vramp_program *program,
    const struct vramp_run_options *options, struct vramp_run **run);
int vramp_run_step(struct vramp_run *run, uint32_t step,
    uint64_t *addresses, size_t capacity);
int vramp_run_address(const struct vramp_run *run, uint32_t value,
    uint64_t *address);
int vramp_run_captured(const struct vramp_run *run, uint64_t *bytes);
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

*vramp_program_pin*() takes the program's memory and pins all that streams in the host
tier, until its last hold is dropped. Beginning a run during a capture does the same. A
pinned program's uploads join a capture, which may begin or end between any two steps,
and its graphs can be launched with no further call. No change of budget takes their
memory away, and *vramp_program_check*() tells whether there has been one. If the program
has no memory yet, _spare_bytes_ of the device are left to others in one piece.

*vramp_run_captured*() gives the bytes that a run has put into captures. After a launch,
*vramp_program_launched*() counts them, and has the next pass and the closing of the
program follow the stream. Without it, the caller sees to that order.

# ERRORS

*-ENOSPC*
	The device cannot hold the program, or the host tier cannot hold what a pinned one
	streams. A capture stays valid.

*-ENOSPC*, *-EINVAL*
	Under *VRAMP_PROGRAM_NO_REPLAN*, a value outgrows its slot, or something else differs.

*-ENOENT*, *-EINVAL*
	The key has no program, a weight's page is not defined as the graph declares it, or a
	colour has no base. A program that is checked or launched is not pinned.

*-EBUSY*
	The program is running, or an earlier pass is in another capture that has not ended.

*-ERANGE*
	The step has more addresses than _capacity_.

*-EPERM*
	The stream is being captured while weights must move, and the program is not pinned.

*-ETIMEDOUT*, *-EAGAIN*
	A load was not queued in time. After these last four errors, the step may be tried
	again.

*-ESTALE*, *-EIO*
	A read or the device failed. End the run. From *vramp_program_check*(), *-ESTALE* means
	that the device budget has changed since the program was pinned.

Preparing also fails as *vramp_plan_create*(3) does, and beginning as *vramp_pin*(3).

# SEE ALSO

*vramp*(7), _programs.md_, _examples/network.c_
