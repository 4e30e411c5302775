/* SPDX-License-Identifier: MIT */
/* Numbers and sizes as people type them, read exactly and in any locale. No call sets a message. */
#ifndef BASE_DECIMAL_H
#define BASE_DECIMAL_H

#include <stdint.h>

/* whole + fraction / scale, kept apart so that 1.1GB is exact. */
struct decimal {
	unsigned __int128 whole; /* stops growing once it is too large */
	uint64_t fraction;
	uint64_t scale;
};

/* Returns what follows the number, or NULL if there is none. */
const char *decimal_read(const char *text, struct decimal *number);
/* Rounds down. -ERANGE above INT64_MAX. */
int decimal_times(const struct decimal *number, uint64_t unit, uint64_t *result);

/* 512, 64K, 1.5GiB or 8GB, in any letter case. K and KiB are 1024; KB is 1000. -EINVAL, -ERANGE. */
int decimal_size(const char *text, uint64_t *bytes);

#endif
