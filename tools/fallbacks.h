/* SPDX-License-Identifier: MIT */
/* The names that reports give to the library's tiers, fallbacks and ways of reading. */
#ifndef TOOLS_FALLBACKS_H
#define TOOLS_FALLBACKS_H

#include <jansson.h>
#include <stdint.h>

/* "no_uring", for one bit. */
const char *fallback_name(uint64_t fallback);

/* A list such as ["no_uring"], from bits of enum vramp_fallback. */
json_t *fallbacks_json(uint32_t fallbacks);

/* A line for each, or "none", with `label` in a margin of `margin` columns. */
void fallbacks_print(const char *label, int margin, uint32_t fallbacks);

/* "auto", "uring" or "threads"; NULL past the last of enum vramp_io. */
const char *io_name(uint32_t io);

const char *tier_name(uint32_t tier);

#endif
