# SPDX-License-Identifier: MIT

pkginclude_HEADERS += lib/include/vramp/program.h

library_sources += \
	lib/program/prepare.c \
	lib/program/program.h \
	lib/program/run.c \
	lib/program/table.c
