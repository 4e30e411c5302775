/* SPDX-License-Identifier: MIT */
/* Many short strings in one block, known by their offsets. */
#ifndef PLAN_NAMES_H
#define PLAN_NAMES_H

#include <stddef.h>
#include <stdint.h>

#define NO_NAME UINT32_MAX

struct names {
	char *text;
	size_t bytes, capacity;
};

/* NULL is stored as NO_NAME. */
int names_add(struct names *names, const char *name, uint32_t *offset);

/* Valid until the next names_add(). */
static inline const char *names_get(const struct names *names, uint32_t offset)
{
	return offset == NO_NAME ? NULL : names->text + offset;
}

#endif
