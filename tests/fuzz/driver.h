/* SPDX-License-Identifier: MIT */
/* What the two programs share that feed the targets. */
#ifndef TESTS_FUZZ_DRIVER_H
#define TESTS_FUZZ_DRIVER_H

#include "tests/fuzz/fuzz.h"

/* They are linked with all of the command's objects, so the linker renames both main(). */
int driver_main(int argc, char **argv) __asm__("__wrap_main");
int command_main(int argc, char **argv) __asm__("__real_main");

/* Exits, listing the targets, if there is none of that name. */
void select_target(const char *name);
/* Runs the target, which must leave no descriptor open. */
bool run_target(struct bytes input);

#endif
