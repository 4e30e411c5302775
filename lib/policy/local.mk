# SPDX-License-Identifier: MIT

library_sources += \
	lib/policy/adaptive.c \
	lib/policy/fifo.c lib/policy/fifo.h \
	lib/policy/guard.c lib/policy/guard.h \
	lib/policy/lru.c \
	lib/policy/optimal.c \
	lib/policy/pinned_recent_fifo.c \
	lib/policy/policy.c lib/policy/policy.h \
	lib/policy/queue.h \
	lib/policy/residents.c lib/policy/residents.h \
	lib/policy/reuse.c lib/policy/reuse.h \
	lib/policy/s3fifo.c \
	lib/policy/schedule.c lib/policy/schedule.h \
	lib/policy/timeline.h \
	lib/policy/usage.h
