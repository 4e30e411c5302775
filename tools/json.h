/* SPDX-License-Identifier: MIT */
/* The one object that --json prints. jansson's allocations cannot fail here: they exit. */
#ifndef TOOLS_JSON_H
#define TOOLS_JSON_H

#include <jansson.h>
#include <stdint.h>

void json_setup(void);

/* Any bytes as a string: valid UTF-8 as it is, anything else as text_escape() gives it. */
json_t *json_text(const char *text);

/* json_object_set_new() for a key of any bytes. */
void json_put(json_t *object, const char *key, json_t *value);

/* An exact integer. jansson's end at INT64_MAX, so a larger one is null and never a wrong one. */
json_t *json_u64(uint64_t value);

/* Why jansson refused a text, with the limit if one was passed. It lasts as long as `error`. */
const char *json_fault(const json_error_t *error);

/* Prints the report on stdout, frees it, and returns the exit status. */
int json_report(json_t *report);

#endif
