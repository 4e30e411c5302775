# SPDX-License-Identifier: MIT

pkginclude_HEADERS += lib/include/vramp/status.h lib/include/vramp/trace.h

library_sources += \
	lib/trace/blocks.c lib/trace/blocks.h \
	lib/trace/names.c \
	lib/trace/reader.c \
	lib/trace/status.c
