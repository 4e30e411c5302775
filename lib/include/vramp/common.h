/* SPDX-License-Identifier: MIT */
/*
 * What every part of the API shares.
 *
 * Errors: a call returns 0 or a negative errno, and vramp_error_message() gives the cause. Any may
 *   give -ENOMEM, -EINVAL for a NULL pointer or a bad index, and -E2BIG past a limit. A damaged or
 *   foreign file gives -EBADMSG, and a newer version of anything -ENOTSUP.
 * Structs: one that starts with `size` must have it set to the struct's sizeof, whether the
 *   library reads it or fills it. Options may be NULL, and a field left at zero takes its default.
 *   An array of structs travels with its element size. Unknown flags and fields are refused.
 *   The few small structs that have neither size never change.
 * Ownership: strings and arrays are copied unless a call says otherwise. A handle that is a pointer
 *   ends with its `close`. A failed opening leaves it NULL, and closing NULL does nothing.
 * Timeouts: a call on a cache with no `timeout_ms`, or one of 0, has the cache's.
 * Threads: a call is safe from any thread, and does not block, unless it says otherwise. Nothing
 *   may use a handle while it is being closed.
 * C++: write `struct vramp_stats`, as with `struct stat`, since some share a function's name.
 * Fork: devices and caches stay with the parent. In a child their calls fail with -ECHILD.
 */
#ifndef VRAMP_COMMON_H
#define VRAMP_COMMON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define VRAMP_API extern "C" __attribute__((visibility("default")))
#else
#define VRAMP_API __attribute__((visibility("default")))
#endif

/* For a `timeout_ms` field: fail with -EAGAIN where the call would wait. */
#define VRAMP_NO_WAIT UINT32_MAX

/* For any budget or capacity: no limit at all; and no bytes, where 0 would mean the default. */
#define VRAMP_NO_LIMIT UINT64_MAX
#define VRAMP_NO_BUDGET (UINT64_MAX - 1)

/* The release, such as "0.1.0". */
VRAMP_API const char *vramp_version(void);

/* Why this thread's last failed call failed. Valid until the thread's next call. */
VRAMP_API const char *vramp_error_message(void);

/*
 * The host memory that this process could take now: the least of the system's, of what each cgroup
 * around it has left, and of its room under RLIMIT_DATA and RLIMIT_AS. The page cache counts as
 * free. VRAMP_NO_LIMIT if nothing says.
 */
VRAMP_API uint64_t vramp_available_memory(void);

/* Names a page or a group. Any value will do; it is compared whole. */
struct vramp_key {
	uint64_t high;
	uint64_t low;
};

/* The XXH3-128 hash of the bytes, with seed 0. It will never change, so keys may be stored. */
VRAMP_API struct vramp_key vramp_key_from(const void *data, size_t bytes);

enum vramp_log_level {
	VRAMP_LOG_ERROR = 1,
	VRAMP_LOG_WARNING,
	VRAMP_LOG_INFO,
};

/* May run on any thread, with the library's locks held: it must not call the library. */
typedef void (*vramp_log_fn)(void *context, enum vramp_log_level level, const char *message);

/* The slower paths that stand in for what a system refuses. Each gives the same bytes. */
enum vramp_fallback {
	VRAMP_FALLBACK_NO_URING = 1 << 0,	   /* threads read files */
	VRAMP_FALLBACK_NO_DIRECT = 1 << 1,	   /* cold reads pass through the page cache */
	VRAMP_FALLBACK_NO_FIXED_BUFFERS = 1 << 2,  /* io_uring pins its buffer for every read */
	VRAMP_FALLBACK_NO_VMM = 1 << 3,		   /* the arena is made of plain allocations */
	VRAMP_FALLBACK_NO_BATCH_COPY = 1 << 4,	   /* one driver call for each copy */
	VRAMP_FALLBACK_PAGEABLE = 1 << 5,	   /* uploads come from memory that is not pinned */
	VRAMP_FALLBACK_NO_UDMABUF = 1 << 6,	   /* a drm arena is made of dumb buffers */
	VRAMP_FALLBACK_NO_SCATTER_KERNEL = 1 << 7, /* small scattered pieces go as plain copies */
};

#endif
