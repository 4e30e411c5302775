/* SPDX-License-Identifier: MIT */
/*
 * Names and paths come from files that anyone may have written. Here each byte of a control
 * character, or of invalid UTF-8, becomes \xNN, so that it cannot drive a terminal.
 */
#ifndef TOOLS_TEXT_H
#define TOOLS_TEXT_H

#include <stdarg.h>

/* Both return a string to free(), never NULL. */
char *text_escape(const char *text);
char *text_vformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* printf(), escaped, and then a newline. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
