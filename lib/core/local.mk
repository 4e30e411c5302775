# SPDX-License-Identifier: MIT

library_sources += \
	lib/core/admit.c \
	lib/core/at_once.h \
	lib/core/repack.c \
	lib/core/room.h \
	lib/core/search.c \
	lib/core/space.c lib/core/space.h \
	lib/core/tier.c lib/core/tier.h \
	lib/core/window.c \
	lib/core/zone.c
