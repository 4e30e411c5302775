/* SPDX-License-Identifier: MIT */
/* Whole numbers as tables hold them. */
#ifndef TOOLS_INTEGER_H
#define TOOLS_INTEGER_H

#include <stdint.h>

#define DIGITS "0123456789"

/*
 * Digits with an optional sign, with the ".0" that data frames add, or with an exponent that loses
 * none. Returns NULL, or what is wrong as the rest of a sentence: "is not a whole number".
 */
const char *parse_integer(const char *text, int64_t *value);

#endif
