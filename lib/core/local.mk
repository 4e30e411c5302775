# SPDX-License-Identifier: MIT

library_sources += \
	lib/core/admit.c \
	lib/core/at_once.h \
	lib/core/placement.h \
	lib/core/repack.c \
	lib/core/search.c \
	lib/core/sections.c lib/core/sections.h \
	lib/core/space.c lib/core/space.h \
	lib/core/tier.c lib/core/tier.h \
	lib/core/vacate.c \
	lib/core/walk.c \
	lib/core/window.c \
	lib/core/zone.c
