/* SPDX-License-Identifier: MIT */
/*
 * Python's pickle, protocols 2 to 5, as plain data. An opcode that would import or call anything is
 * refused. A value is one word and nothing recurses, so the data takes about the file's size.
 */
#ifndef TOOLS_PEAK_PICKLE_H
#define TOOLS_PEAK_PICKLE_H

#include "tools/input.h"

/* Stands for None, a missing item, and what nothing here needs: floats, bytes and long strings. */
#define PICKLE_NOTHING 0

struct words {
	uint32_t *at;
	size_t count, capacity;
};

struct pickle {
	struct words data;
	uint32_t root;
};

/* Goes by input_peek(). */
bool pickle_recognised(const struct input *input);

/* Returns 0, or EXIT_FAILURE after naming the byte at fault. Call pickle_free() either way. */
int pickle_read(struct input *input, struct pickle *pickle);
void pickle_free(struct pickle *pickle);

/* The items of a list, a tuple or a set. NULL, and a count of 0, for any other value. */
const uint32_t *pickle_items(const struct pickle *pickle, uint32_t value, size_t *count);

/* A dict's item. PICKLE_NOTHING if it has none, is no dict, or has over 256 keys. */
uint32_t pickle_get(const struct pickle *pickle, uint32_t dict, const char *key);

/* Ends at its first NUL. NULL for any other value. */
const char *pickle_text(const struct pickle *pickle, uint32_t value);

/* A negative number comes in two's complement. False for any other value. */
bool pickle_integer(const struct pickle *pickle, uint32_t value, uint64_t *number);

#endif
