# SPDX-License-Identifier: MIT

pkginclude_HEADERS += lib/include/vramp/program.h

checked_sources += \
	lib/program/prepare.c \
	lib/program/program.h \
	lib/program/run.c \
	lib/program/table.c
