/* SPDX-License-Identifier: MIT */
/* Numbers as people type and read them. */
#ifndef TOOLS_UNITS_H
#define TOOLS_UNITS_H

#include <stdbool.h>
#include <stdint.h>
#include <vramp/common.h>

/* In nanoseconds. */
#define MICROSECOND UINT64_C(1000)
#define SECOND UINT64_C(1000000000)

/*
 * Each parser returns 0, or prints a usage error that names `option` and returns EXIT_USAGE.
 * No result is above INT64_MAX, so it is exact in JSON and never one of the API's named values.
 */

/* 512, 64K, 1.5GiB or 8GB, in any letter case. K and KiB are 1024; KB is 1000. */
int parse_size(const char *option, const char *text, uint64_t *bytes);

/* 2.5, which is seconds; 2.5s, 300ms, 40us or 80ns. */
int parse_duration(const char *option, const char *text, uint64_t *nanoseconds);

int parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
		uint64_t *count);

/* A size, or a share such as 12.5% of a whole that is known later. */
struct amount {
	bool is_share;
	uint64_t value; /* bytes, or parts of AMOUNT_WHOLE */
};

#define AMOUNT_WHOLE UINT64_C(100000000)

int parse_amount(const char *option, const char *text, struct amount *amount);
/* Rounds down. */
uint64_t amount_of(struct amount amount, uint64_t whole);

/* Returned by value, so `printf("%s", format_size(n).text)` needs no buffer. */
struct figure {
	char text[24];
};

struct figure format_size(uint64_t bytes);	    /* "512 B", "4.00 KiB", "523 MiB" */
struct figure format_rate(double bytes_per_second); /* "12.3 GB/s", as links are rated */
struct figure format_seconds(double seconds);	    /* "85.0 ns", "1.25 ms", "3.20 s" */

struct key_text {
	char text[33];
};

/* 32 hex digits: `high`, then `low`. */
struct key_text format_key(struct vramp_key key);

/* On the monotonic clock. */
double seconds_now(void);

#endif
