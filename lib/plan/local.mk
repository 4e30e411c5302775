# SPDX-License-Identifier: MIT

include lib/plan/pack/local.mk

pkginclude_HEADERS += \
	lib/include/vramp/graph.h \
	lib/include/vramp/peak.h \
	lib/include/vramp/plan.h

library_sources += \
	lib/plan/build.c \
	lib/plan/graph.c lib/plan/graph.h \
	lib/plan/heap.c lib/plan/heap.h \
	lib/plan/heap_packing.c \
	lib/plan/holds.c \
	lib/plan/layout.c \
	lib/plan/levels.c lib/plan/levels.h \
	lib/plan/lifetimes.c \
	lib/plan/names.c lib/plan/names.h \
	lib/plan/order.c lib/plan/order.h \
	lib/plan/pass.c \
	lib/plan/peak.c \
	lib/plan/plan.c lib/plan/plan.h \
	lib/plan/schedule.c \
	lib/plan/slots.c \
	lib/plan/sources.c
