# SPDX-License-Identifier: MIT

library_sources += \
	lib/base/abi.c lib/base/abi.h \
	lib/base/array.c lib/base/array.h \
	lib/base/available_memory.c \
	lib/base/clock.c lib/base/clock.h \
	lib/base/column.c lib/base/column.h \
	lib/base/error.c lib/base/error.h \
	lib/base/keys.c lib/base/keys.h \
	lib/base/log.c lib/base/log.h \
	lib/base/numbers.h \
	lib/base/shared_file.c lib/base/shared_file.h \
	lib/base/staging.h \
	lib/base/status_file.c lib/base/status_file.h \
	lib/base/thread.c lib/base/thread.h \
	lib/base/trace.c lib/base/trace.h lib/base/trace_format.h \
	lib/base/trace_sink.c lib/base/trace_sink.h

# These keep no state and set no message, so the command links them too.
noinst_LTLIBRARIES += lib/base/libplain.la
lib_base_libplain_la_SOURCES = \
	lib/base/decimal.c lib/base/decimal.h \
	lib/base/exact_io.c lib/base/exact_io.h \
	lib/base/kernel_file.c lib/base/kernel_file.h
