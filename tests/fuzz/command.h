/* SPDX-License-Identifier: MIT */
/* The vramp command, run in this process. */
#ifndef TESTS_FUZZ_COMMAND_H
#define TESTS_FUZZ_COMMAND_H

#include <jansson.h>

#include "tests/fuzz/fuzz.h"

/*
 * Spaces separate the arguments. Returns whether it succeeded. It must say why not, and print no
 * control character; with --json, it must print one valid object.
 */
bool vramp(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Of the last run: its standard output, its standard error, and its JSON. */
const char *vramp_output(void);
const char *vramp_messages(void);
const json_t *vramp_report(void);

/* A count in a report. Null, which stands for one that is too large or unknown, is UINT64_MAX. */
uint64_t number_at(const json_t *object, const char *name);

/* Each runs a subcommand on INPUT, checks its report, and returns whether there was one. */
bool check_peak(const char *options);
bool check_replay(struct bytes input);

#endif
