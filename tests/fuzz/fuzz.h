/* SPDX-License-Identifier: MIT */
/* What the fuzz targets share. A target runs in a scratch folder, which is the current one. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/numbers.h"

struct bytes {
	const uint8_t *data;
	size_t size;
};

/* A target returns whether the input was accepted, and aborts if an invariant is broken. */
#define TARGET(name) bool fuzz_##name(struct bytes input);
#include "tests/fuzz/targets.h"
#undef TARGET

#define require(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))
_Noreturn void broken(const char *file, int line, const char *condition);

/* Takes the bytes up to the next line of "--next file--", or all that are left. */
struct bytes next_file(struct bytes *input);
void write_file(const char *path, struct bytes content);

/* The name under which most targets write their input. */
#define INPUT "input"

/* Takes each element in turn as an input's size changes, so that every option gets its share. */
#define pick(input, array) ((array)[(input).size % ARRAY_SIZE(array)])

/* Whether a library call succeeded. If it did not, it must have left a message of its own. */
#define succeeds(call) (forget_message(), is_success(call))
void forget_message(void);
bool is_success(int ret);

#endif
