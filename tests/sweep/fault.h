/* SPDX-License-Identifier: MIT */
/*
 * Faults in the library's calls to the system, on any thread. The linker's --wrap puts
 * wrap_memory.c, wrap_handles.c and wrap_disk.c in between, so sanitizers still see every call.
 */
#ifndef SWEEP_FAULT_H
#define SWEEP_FAULT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define FAULT_CODES 64 /* above each errno that a fault gives */

enum fault_kind {
	FAULT_NONE,
	FAULT_MEMORY,	/* the malloc family, mmap(), mremap() and making a mapping writable */
	FAULT_MAPPING,	/* of those, only mmap() and mremap() */
	FAULT_HANDLE,	/* a new thread or descriptor */
	FAULT_IO,	/* a read, write, sync or change of length */
	FAULT_SHORT_IO, /* a read or write that does only a part */
	FAULT_DRIVER,	/* left to the fake driver */
};

/* The `nth` call of a kind from now fails, and with `lasting` every later one until it is healed.
 */
void fault_arm(enum fault_kind kind, uint64_t nth, bool lasting);
void fault_heal(void);

/* The last call that has failed since arming, or NULL. */
const char *fault_victim(void);
/* Whether a call has failed with this errno since arming. */
bool fault_gave(int code);

/* For wrappers. True, with errno set to `code`, if this call is to fail. */
bool fault_strikes(enum fault_kind kind, const char *call, int code);

/* What has been taken through the wrappers and not given back. */
int64_t live_blocks(void);
int64_t live_mapped_bytes(void);
int64_t live_threads(void);

/* Defines wrap_NAME(), which the program's calls of `symbol` reach, and declares real_NAME(). */
#define WRAP_SYMBOL(symbol, type, name, ...)                                                       \
	type real_##name(__VA_ARGS__) __asm__("__real_" symbol);                                   \
	type wrap_##name(__VA_ARGS__) __asm__("__wrap_" symbol);                                   \
	type wrap_##name(__VA_ARGS__)
#define WRAP(type, name, ...) WRAP_SYMBOL(#name, type, name, __VA_ARGS__)
#ifdef __USE_FILE_OFFSET64
#define WRAP64(type, name, ...) WRAP_SYMBOL(#name "64", type, name, __VA_ARGS__)
#else
#define WRAP64 WRAP
#endif

#endif
