/* SPDX-License-Identifier: MIT */
/* The person at the terminal: a progress bar for them, and their Ctrl-C. */
#ifndef TOOLS_STREAM_PROGRESS_H
#define TOOLS_STREAM_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Starts a bar on stderr, if that is a terminal. */
void progress_start(uint64_t total_bytes, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void progress_advance(uint64_t bytes);

/* Clears the line for a message, from any thread. The next advance draws it again. */
void progress_erase(void);

/* library_failure(), while a bar may be on the screen. */
#define pass_failure() (progress_erase(), library_failure())

/* From now on a first SIGINT or SIGTERM only makes interrupted() true. A second one kills. */
void interrupt_catch(void);
bool interrupted(void);

/* Dies of the signal that was caught, if any, so that a calling shell stops too. */
void interrupt_pass_on(void);

#endif
